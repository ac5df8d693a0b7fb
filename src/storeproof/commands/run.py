"""`storeproof run`"""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click
import pytest
from msgspec.structs import replace

from storeproof.commands.processes import Processes
from storeproof.commands.show import say, show
from storeproof.config import Project, load_project
from storeproof.coverage_gate.accepting import FILE_NAME
from storeproof.coverage_gate.merge import Part, join
from storeproof.coverage_gate.record import NO_SCHEMA, Record
from storeproof.coverage_gate.rules import SCHEMA_FAILED, default_mode, judge, uncovered
from storeproof.findings.accepted import read_accepted
from storeproof.observe.guard.journal import Journal, Refused
from storeproof.observe.guard.scratch import KeptScratch
from storeproof.problems import Problem, StoreproofError, problem
from storeproof.report import files
from storeproof.report.judging import judge_in, with_accepted

_ONLY_LISTS = {
    "--collect-only",
    "--co",
    "--fixtures",
    "--fixtures-per-test",
    "--markers",
    "-h",
    "--version",
}


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("arguments", metavar="[PYTEST ARGS]...", nargs=-1, type=click.UNPROCESSED)
@click.option("--storeproof-provider", "only", multiple=True, help="Run only on this provider.")
@click.option("--storeproof-require", "require", multiple=True, help="It must be covered.")
@click.option(
    "--storeproof-out", "out", type=click.Path(path_type=Path), help="The report's folder."
)
def run(
    arguments: tuple[str, ...], only: tuple[str, ...], require: tuple[str, ...], out: Path | None
) -> None:
    """Run the project's own tests once on each SQL provider, and judge them as one run."""
    project = load_project(Path.cwd())
    out = out.expanduser() if out else project.root / files.DEFAULT_OUT
    arguments = (*(f"--storeproof-require={names}" for names in require), *arguments)
    only_lists = not _ONLY_LISTS.isdisjoint(arguments)
    if not only_lists:
        files.write_report(out, Record(verdict="unfinished"))
    read_accepted(project.root / FILE_NAME)  # A mistake in it should not cost a whole run.
    with ExitStack() as cleanup:
        journal = cleanup.enter_context(KeptScratch(project.root).during(Journal.new()))
        processes = Processes(project, split_names(only), journal, cleanup, say)
        require_a_provider(processes, split_names(only))
        if only_lists:
            raise SystemExit(processes.pytest(processes.names[0], arguments))
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="storeproof-run-")))
        parts = _run_each(processes, arguments, folder)
        late = [refused.problem for refused in journal.read(Refused)]
    record = _judge(parts, late, project, split_names(require))
    report = files.publish(out, record, os.environ.get("GITHUB_STEP_SUMMARY"))
    record = report.record
    click.echo()
    show(report, out, verbose=not {"-v", "-vv", "--verbose"}.isdisjoint(arguments))
    if record.green and all(
        r.outcome in ("not_run", "unavailable") and not r.skip for r in record.results
    ):
        raise SystemExit(pytest.ExitCode.NO_TESTS_COLLECTED.value)
    raise SystemExit(0 if record.green else 1)


def split_names(given: tuple[str, ...]) -> list[str]:
    return [name.strip() for names in given for name in names.split(",")]


def require_a_provider(processes: Processes, asked: list[str]) -> None:
    missing = [name for name in asked if name not in processes.names]
    if missing or not processes.names:
        names = missing or processes.registry.sql_names()
        reasons = "; ".join(processes.entries[name].reason.rstrip(".") for name in names)
        cause = f"There is nothing to run on: {reasons or '`providers` names no SQL provider'}."
        cure = "See what each provider needs with `storeproof providers`."
        raise StoreproofError("provider-not-covered", cause, cure)


def _run_each(processes: Processes, arguments: tuple[str, ...], folder: Path) -> list[Part]:
    parts = []
    for index, name in enumerate(processes.names):
        say(f"{name} ({index + 1} of {len(processes.names)}): {processes.entries[name].server}")
        code = processes.pytest(name, [f"--storeproof-out={folder / name}", *arguments])
        record = files.read_record(folder / name)
        if isinstance(record, Problem):
            record = Record(verdict="unfinished", mode=default_mode(os.environ))
        # The process leaves this file when it has stopped for that reason.
        if (failure := folder / name / SCHEMA_FAILED).exists():
            record.errors = [Problem(SCHEMA_FAILED, failure.read_text(encoding="utf-8"))]
        elif record.verdict == "unfinished":
            cause = f"pytest never reached its end on {name}; its exit code was {code}."
            record.errors = [problem("unfinished", cause, "Read its output above.")]
        elif code not in (0, pytest.ExitCode.NO_TESTS_COLLECTED) and record.green:
            cause = f"pytest's exit code was {code} on {name}, though no test of the matrix failed."
            record.errors.append(problem("pytest-failed", cause, "Read its output above."))
        parts.append(Part([name, *([] if index else processes.others)], record))
        # The process leaves this file when -x or --maxfail has stopped it.
        if (folder / name / "stopped").exists():
            break
    return parts


def _judge(parts: list[Part], late: list[Problem], project: Project, require: list[str]) -> Record:
    """`late` has what the guard refused after a process had written its record."""
    record = with_accepted(join(parts), project)
    record.errors += late
    no_schema = [p for p in parts if any(e.code == SCHEMA_FAILED for e in p.record.errors)]
    stopped = {part.providers[0] for part in no_schema if part.record.verdict == "unfinished"}
    for result in record.results:
        if result.provider in stopped and result.outcome == "not_run":
            result.reason = NO_SCHEMA
    # What pytest's options require, wherever they were given, is required in any mode.
    required = {*require, *set(record.require) - set(project.config.require)}
    record.errors += uncovered(judge(record), required)
    record = judge_in(project, record, os.environ)
    is_unfinished = any(p.record.verdict == "unfinished" and p not in no_schema for p in parts)
    return replace(record, verdict="unfinished") if is_unfinished else record
