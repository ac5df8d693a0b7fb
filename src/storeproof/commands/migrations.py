"""`storeproof migrations`"""

import os
from pathlib import Path

import click
import msgspec

from storeproof.commands.finding_options import changed_files, finding_options, write_result
from storeproof.commands.run import split_names
from storeproof.commands.show import INTERRUPTED, progress, say, show_findings
from storeproof.config import Project, load_project
from storeproof.coverage_gate.accepting import FILE_NAME
from storeproof.coverage_gate.rules import default_mode
from storeproof.findings.accepted import SHARED_FILE, read_accepted
from storeproof.findings.file import findings_file
from storeproof.launch.launcher import Child, launching_in
from storeproof.launch.protocol import Stopped, Task
from storeproof.launch.servers import Servers
from storeproof.migrations.events import NOT_CHECKED, AnyEvent, Ended, Selection
from storeproof.migrations.results import MIGRATIONS_FILE, Results
from storeproof.problems import Problem, abbreviate, change_texts, problem
from storeproof.providers.redact import Redactor
from storeproof.report.files import DEFAULT_OUT

_PLUGIN = "storeproof.plugin.tasks.migrating:Migrating"


@click.command()
@click.argument("revisions", metavar="[REVISION]...", nargs=-1)
@finding_options
@click.option("--provider", multiple=True, help="Short for --storeproof-provider.")
def migrations(
    revisions: tuple[str, ...],
    only: tuple[str, ...],
    since: str | None,
    accepted: Path | None,
    fail_on_new: bool,
    shows_all: bool,
    providers: tuple[str, ...],
    provider: tuple[str, ...],
    out: Path | None,
) -> None:
    """Apply each migration when empty, over rows, and after its downgrade, on each backend."""
    if revisions and since:
        raise click.UsageError("Give revisions or --since, and not both.")
    project = load_project(Path.cwd())
    out = out.expanduser() if out else project.root / DEFAULT_OUT
    write_result(out, MIGRATIONS_FILE, findings_file())
    reasons = read_accepted(accepted or project.root / FILE_NAME, accepted is not None)
    selection = Selection(list(revisions), changed_files(project.root, since) if since else None)
    results, is_interrupted = Results(reasons), False
    problems: list[Problem] = []
    try:
        _run(project, selection, split_names(providers + provider), results, problems)
    except KeyboardInterrupt:
        is_interrupted = True
    ids = {name.lower() for name in split_names(only)}
    found = [one for one in results.findings() if not ids or ids & {one.id, one.group}]
    is_finished = not (problems or is_interrupted)
    write_result(out, MIGRATIONS_FILE, findings_file(found, is_finished, reasons.reason_for))
    if results.progress()[1]:
        lines = results.render(found, shows_all)
        show_findings("migrations", lines, out / MIGRATIONS_FILE, project.root)
    if is_interrupted:
        say("Interrupted.")
        raise SystemExit(INTERRUPTED)
    if unknown := ids - {id for one in found for id in (one.id, one.group)}:
        cause = f"No finding of this run has the id {abbreviate(sorted(unknown))}."
        problems.append(problem("bad-config", cause, "Run without --only for today's findings."))
    for one in dict.fromkeys(problems):
        click.echo(str(one), err=True)
    is_whole = not (revisions or since or only or providers or provider or problems)
    if is_whole and (stale := reasons.unmatched(found)):
        say(f"Accepted, but no finding of this run: {abbreviate(sorted(stale))}. {SHARED_FILE}")
    new = [one for one in found if not reasons.reason_for(one)]
    failures = [one for one in new if not one.advice]
    gaps = [one for one in new if one.kind == NOT_CHECKED]
    if failures or (gaps and fail_on_new):
        why = "Failed" if failures else "Failed by --fail-on-new, since something was not checked"
        say(f'{why}. To accept a finding, add ID = "why" to {accepted or FILE_NAME}')
    elif fail_on_new and results.unreached and not problems:
        say("Failed by --fail-on-new, since some migrations were not reached.")
    elif not problems:
        is_partial = gaps or results.unreached
        say(f"No new failure{', but not all was checked' if is_partial else ''}.")
        return
    raise SystemExit(1)


def _run(
    project: Project, selection: Selection, only: list[str], results: Results, stops: list[Problem]
) -> None:
    """Checks each provider, and adds to `stops` whatever kept one from being checked."""
    with launching_in(project, only, say) as launcher:
        assert launcher.servers
        servers, redact = launcher.servers, Redactor(launcher.servers.entries.values())
        results.providers = servers.names

        def note(child: Child, event: AnyEvent) -> None:
            redacted = change_texts(msgspec.to_builtins(event), redact)
            event = msgspec.convert(redacted, type(event))
            results.add(child.provider, event)
            # The other providers would mostly say the same.
            if isinstance(event, Stopped) and all(p.code != event.problem.code for p in stops):
                stops.append(event.problem)

        launcher.on_event = note
        if not only:
            stops += _absent(project, servers, results)
        details = msgspec.to_builtins(selection)
        in_turn = [[name] for name in servers.names] if project.config.app.in_turn else []
        with progress(f"Checking migrations on {', '.join(servers.names)}") as bar:
            for names in in_turn or [servers.names]:
                for name in names:
                    task = Task(_PLUGIN, details, project.config.app.on(name).advice)
                    launcher.start([], name, task=task, events=AnyEvent)
                for child in launcher.as_they_end(lambda: bar(*results.progress())):
                    if not any(isinstance(event, Ended | Stopped) for event in child.events):
                        note(child, Stopped(child.unfinished().problem))


def _absent(project: Project, servers: Servers, results: Results) -> list[Problem]:
    """Notes the providers that cannot be used, and gives those that fail the command, as `run`."""
    problems = []
    required = project.config.require if default_mode(os.environ) == "strict" else []
    for name, entry in servers.entries.items():
        if entry.sql and name not in servers.names and (entry.listed or name in required):
            cause = f"Not checked on {name}: {entry.reason.rstrip('.') or 'it is not listed'}."
            results.notes[cause] = None
            if entry.problem or (name in required and entry.status != "blocked"):
                cure = "See what it needs with `storeproof providers`."
                problems.append(entry.problem or problem("provider-not-covered", cause, cure))
    return problems
