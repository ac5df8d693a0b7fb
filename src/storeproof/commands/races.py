"""`storeproof races`"""

from pathlib import Path

import click
import msgspec

from storeproof import realtime
from storeproof.commands.finding_options import (
    changed_files,
    finding_options,
    without_workers,
    write_result,
)
from storeproof.commands.run import split_names
from storeproof.commands.show import INTERRUPTED, progress, say, show_findings
from storeproof.config import Project, load_project
from storeproof.coverage_gate.accepting import FILE_NAME
from storeproof.findings.accepted import SHARED_FILE, read_accepted
from storeproof.findings.file import findings_file
from storeproof.hazards.processes.outside import require_fork
from storeproof.launch.launcher import Child, launching_in
from storeproof.launch.protocol import Stopped, Task
from storeproof.launch.servers import Servers
from storeproof.problems import StoreproofError, abbreviate, change_texts, count_of
from storeproof.providers.redact import Redactor
from storeproof.races.events import AnyEvent, Ended, Search
from storeproof.races.results import RACES_FILE, Results
from storeproof.report.files import DEFAULT_OUT

BUDGET_SECONDS = 1800
_SEARCHABLE = "postgres", "mysql", "mariadb", "sqlite"
"""The kinds of provider, the most telling first. SQLite lets only one caller write at a time."""


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("arguments", metavar="[PYTEST ARGS]...", nargs=-1, type=click.UNPROCESSED)
@finding_options
@click.option("--numprocesses", "workers", default="1", help="Processes for the tests. Also -n.")
@click.option(
    "--budget",
    type=click.FloatRange(min=0, min_open=True),
    default=BUDGET_SECONDS,
    metavar="SECONDS",
    help=f"Start no test after this long (default: {BUDGET_SECONDS}).",
)
def races(
    arguments: tuple[str, ...],
    only: tuple[str, ...],
    since: str | None,
    workers: str,
    budget: float,
    accepted: Path | None,
    fail_on_new: bool,
    shows_all: bool,
    providers: tuple[str, ...],
    out: Path | None,
) -> None:
    """Run the calls that the tests make against themselves, and show where they race."""
    require_fork("storeproof races")
    project, results = load_project(Path.cwd()), Results()
    for_pytest, count = without_workers(arguments, workers)
    out = out.expanduser() if out else project.root / DEFAULT_OUT
    write_result(out, RACES_FILE, findings_file())
    reasons = read_accepted(accepted or project.root / FILE_NAME, accepted is not None)
    changed = changed_files(project.root, since) if since else None
    search = Search(realtime.timestamp() + budget, changed)
    is_interrupted = False
    try:
        _run(project, search, for_pytest, split_names(providers), count, results)
    except KeyboardInterrupt:
        is_interrupted = True
    ids = {name.lower() for name in split_names(only)}
    found = [one for one in results.findings if not ids or one.id in ids]
    is_finished = not (is_interrupted or results.is_out_of_time)
    write_result(out, RACES_FILE, findings_file(found, is_finished, reasons.reason_for))
    new = [one for one in found if not reasons.reason_for(one)]
    lines = results.render(new, len(found) - len(new), shows_all)
    show_findings("races", lines, out / RACES_FILE, project.root)
    if is_interrupted:
        say("Interrupted.")
        raise SystemExit(INTERRUPTED)
    if results.ended == results.failed and is_finished:
        cause = f"No test passed, so nothing was searched: {results.failed} failed or were skipped."
        raise StoreproofError("nothing-ran", cause, "See why with `storeproof run`.")
    if unknown := ids - {one.id for one in found}:
        say(f"Not found in this run: {abbreviate(sorted(unknown))}.")
    is_whole = is_finished and not (since or only or results.narrowed_by)
    if is_whole and (stale := reasons.unmatched(found)):
        say(f"Accepted, but no finding of this run: {abbreviate(sorted(stale))}. {SHARED_FILE}")
    if fail_on_new and (why := _why_it_fails(results, any(not one.advice for one in new), since)):
        say(f"Failed by --fail-on-new, since {why.format(file=accepted or FILE_NAME)}.")
        raise SystemExit(1)


def _why_it_fails(results: Results, has_new: bool, since: str | None) -> str:
    if has_new:
        return 'a finding is new. To accept it, add ID = "why" to {file}'
    if results.is_out_of_time:
        return "the time ran out"
    return (
        "no call was searched"
        if not results.searched and (results.not_searched or not since)
        else ""
    )


def _run(
    project: Project,
    search: Search,
    arguments: list[str],
    only: list[str],
    workers: int,
    results: Results,
) -> None:
    with launching_in(project, only, say) as launcher:
        assert launcher.servers
        servers, redact = launcher.servers, Redactor(launcher.servers.entries.values())

        def note(child: Child, event: AnyEvent) -> None:
            event = msgspec.convert(change_texts(msgspec.to_builtins(event), redact), type(event))
            if isinstance(event, Stopped):
                raise StoreproofError(event.problem.code, event.problem.cause, event.problem.cure)
            results.add(event)

        def run(name: str, jobs: list[Search], label: str) -> None:
            advice = project.config.app.on(name).advice
            for job in jobs:
                task = Task(
                    "storeproof.plugin.tasks.racing:Racing",
                    msgspec.to_builtins(job),
                    advice,
                    may_skip_migrations=True,
                    forks=True,
                )
                launcher.start(arguments, name, task=task, events=AnyEvent)
            with progress(label) as bar:
                for child in launcher.as_they_end(lambda: bar(results.ended, results.tests)):
                    if not any(isinstance(event, Ended) for event in child.events):
                        note(child, Stopped(child.unfinished().problem))

        launcher.on_event = note
        for name in _chosen(servers, only):
            results.providers.append(name)
            count = 1 if servers.entries[name].settings.disposable else workers
            shares = [msgspec.structs.replace(search, share=(n, count)) for n in range(count)]
            run(name, shares, f"Searching on {name}")
            again, results.not_reached = results.not_reached, {}
            if again:
                job = msgspec.structs.replace(search, again=again)
                run(name, [job], f"Searching {count_of(len(again), 'test')} that cannot run twice")


def _chosen(servers: Servers, only: list[str]) -> list[str]:
    """Gives the providers that were named, or else the one that tells most."""
    kinds = {name: servers.entries[name].kind for name in servers.names}
    usable = sorted(
        (n for n in kinds if kinds[n] in _SEARCHABLE), key=lambda n: _SEARCHABLE.index(kinds[n])
    )
    if others := [name for name in (only or kinds) if name not in usable and (only or not usable)]:
        cause = f"`storeproof races` cannot search on {abbreviate(others)}."
        raise StoreproofError("bad-config", cause, "Use PostgreSQL, MySQL, MariaDB or SQLite.")
    for entry in servers.entries.values():
        if entry.problem and not only:
            say(f"{entry.name} cannot be used: {entry.problem.cause}")
    return usable if only else usable[:1]
