"""`storeproof mutate`"""

import os
from pathlib import Path

import click
import msgspec

from storeproof import pyproject
from storeproof.commands.finding_options import (
    changed_files,
    finding_options,
    without_workers,
    write_result,
)
from storeproof.commands.mutation_runs import MutationRuns
from storeproof.commands.run import split_names
from storeproof.commands.show import INTERRUPTED, say, show_findings
from storeproof.config import AppConfig, Project, load_project
from storeproof.coverage_gate.accepting import FILE_NAME
from storeproof.findings.accepted import SHARED_FILE, read_accepted
from storeproof.launch.launcher import launching_in
from storeproof.mutation.events import Mutations
from storeproof.mutation.ledger import Ledger
from storeproof.mutation.model import MUTANTS_FILE, Mutants
from storeproof.mutation.safety import ADVICE
from storeproof.mutation.text import render
from storeproof.problems import StoreproofError, abbreviate, change_texts
from storeproof.providers.redact import Redactor
from storeproof.providers.registry import resolve
from storeproof.report import files


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("arguments", metavar="[PYTEST ARGS]...", nargs=-1, type=click.UNPROCESSED)
@finding_options
@click.option("--numprocesses", "workers", default="1", help="Processes for mutants. Also -n.")
@click.option("--thorough", is_flag=True, help="Also rerun tests in which no result differed.")
def mutate(
    arguments: tuple[str, ...],
    only: tuple[str, ...],
    since: str | None,
    workers: str,
    accepted: Path | None,
    fail_on_new: bool,
    shows_all: bool,
    thorough: bool,
    providers: tuple[str, ...],
    out: Path | None,
) -> None:
    """Break the SQL that the tests send, and show which breaks no test notices."""
    project, ledger = load_project(Path.cwd()), Ledger(thorough)
    for_pytest, count = without_workers(arguments, workers)
    out = out.expanduser() if out else project.root / files.DEFAULT_OUT
    reasons = read_accepted(accepted or project.root / FILE_NAME, accepted is not None)
    changed = changed_files(project.root, since) if since else None
    ids = [name.lower() for name in split_names(only)]
    job = Mutations(str(project.root), only=ids, files=changed)
    redact = Redactor(resolve(project.config, os.environ).entries.values())
    if providers:
        ledger.partial.append("--storeproof-provider")
    write_result(out, MUTANTS_FILE, Mutants())
    try:
        _run(project, job, for_pytest, split_names(providers), count, ledger, redact)
        is_finished = True
    except StoreproofError as error:
        stop = error.problem
        raise StoreproofError(stop.code, redact(stop.cause), redact(stop.cure)) from None
    except KeyboardInterrupt:
        is_finished = False
    found = msgspec.convert(change_texts(msgspec.to_builtins(ledger.outcome()), redact), Mutants)
    found.finished = is_finished
    found.mutants = [one for one in found.mutants if not ids or one.ids.intersection(ids)]
    for mutant in found.mutants:
        mutant.accepted = reasons.reason_for(mutant.as_finding())
    write_result(out, MUTANTS_FILE, found)
    show_findings("mutate", render(found, shows_all), out / MUTANTS_FILE, project.root)
    if not is_finished:
        say("Interrupted. Only the mutants above have a verdict; run it again for the rest.")
        raise SystemExit(INTERRUPTED)
    if missing := set(job.only) - {id for mutant in found.mutants for id in mutant.ids}:
        cause = f"No test that ran judged the mutant {abbreviate(sorted(missing))}."
        cure = "An id changes with its file, function or SQL. Run without --only for today's ids."
        raise StoreproofError("bad-config", cause, cure)
    is_empty = not found.mutants and not found.untried
    if is_empty:
        say(_why_no_mutants(ledger, since, project.root))
    stale = reasons.unmatched(one.as_finding() for one in found.mutants if one.survived)
    if stale and not (found.partial or since or only or found.untried):
        say(f"Accepted, but no survivor of this run: {abbreviate(sorted(stale))}. {SHARED_FILE}")
    is_blind = is_empty and (not since or found.left_out)
    if fail_on_new and (found.findings or found.untried or is_blind):
        why = "a mutant has no verdict" if found.untried else "nothing was mutated"
        if found.findings:
            why = f'a survivor is new. To accept it, add ID = "why" to {accepted or FILE_NAME}'
        say(f"Failed by --fail-on-new, since {why}.")
        raise SystemExit(1)


def _run(
    project: Project,
    job: Mutations,
    arguments: list[str],
    providers: list[str],
    workers: int,
    ledger: Ledger,
    redact: Redactor,
) -> None:
    table = project.root / "pyproject.toml"
    has_app = project.configured and "app" in pyproject.read_tools(table)["storeproof"]
    advice = project.config.app.advice if project.config.app != AppConfig() else ADVICE
    with launching_in(project, providers if providers or has_app else None, say) as launcher:
        names = [""]
        if servers := launcher.servers:
            names, entries = servers.names, servers.entries.values()
            redact.add(entries)
            ledger.partial += [f"{entry.name} cannot be used" for entry in entries if entry.problem]
        runs = MutationRuns(launcher, job, advice, arguments, ledger)
        for name in names:
            runs.record(name)
        _require_a_passed_test(ledger)
        shared = [*ledger.lasting, *(n for n, p in project.config.provider.items() if p.disposable)]
        if workers > 1 and shared:
            say(f"-n is ignored, since the processes would share {shared[0]}")
        for name in names:
            runs.rerun(name, 1 if shared else workers)


def _require_a_passed_test(ledger: Ledger) -> None:
    if ledger.recorded:
        return
    cause = "No test was selected, so nothing was mutated."
    cure = "Check the paths, -k and -m. pytest collects a tests.py only if you name it."
    if ledger.left_out or ledger.skipped:
        counts = f"{len(ledger.left_out)} failed, {ledger.skipped} skipped or xfailed"
        cause = f"No test passed, so nothing was mutated: {counts}."
        cure = "Run `pytest -ra` with the same arguments to see why."
    raise StoreproofError("nothing-ran", cause, cure)


def _why_no_mutants(ledger: Ledger, since: str | None, root: Path) -> str:
    if since:
        return f"No test reaches SQL in a file that changed since {since}, so nothing was mutated."
    if not any(test.statements for test in ledger.recorded.values()):
        return (
            "The tests sent no SQL, so nothing was mutated. "
            "SQL from a subprocess, or a driver that Storeproof does not know, gets no mutants."
        )
    return (
        "Nothing was mutated: the SQL came from tests, fixtures, migrations, libraries or "
        f"outside {root}, went to a database under `allow`, or had nothing to break."
    )
