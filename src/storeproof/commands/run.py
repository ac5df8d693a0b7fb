"""`storeproof run`"""

import os
from pathlib import Path

import click
from msgspec.structs import replace

from storeproof.commands.show import say, show
from storeproof.config import Project, load_project
from storeproof.coverage_gate.accepting import FILE_NAME
from storeproof.coverage_gate.merge import Part, join
from storeproof.coverage_gate.record import NO_SCHEMA, Record
from storeproof.coverage_gate.rules import SCHEMA_FAILED, default_mode, judge, uncovered
from storeproof.findings.accepted import read_accepted
from storeproof.launch.launcher import Child, Launcher, launching_in
from storeproof.launch.protocol import ReachedMaxfail, Stopped
from storeproof.launch.servers import Servers
from storeproof.observe.guard.journal import Refused
from storeproof.problems import Problem, problem
from storeproof.report import files
from storeproof.report.judging import judge_in, with_accepted

NO_TESTS_COLLECTED = 5
"""pytest's exit code. This process has no other reason to spend the time to import pytest."""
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
    with launching_in(project, split_names(only), say) as launcher:
        assert launcher.servers and launcher.journal
        if only_lists:
            raise SystemExit(launcher.wait(launcher.start(arguments, launcher.servers.names[0])))
        parts = _run_each(launcher, launcher.servers, arguments)
        late = [refused.problem for refused in launcher.journal.read(Refused)]
    record = _judge(parts, late, project, split_names(require))
    report = files.publish(out, record, os.environ.get("GITHUB_STEP_SUMMARY"))
    record = report.record
    click.echo()
    show(report, out, verbose=not {"-v", "-vv", "--verbose"}.isdisjoint(arguments))
    if record.green and all(
        r.outcome in ("not_run", "unavailable") and not r.skip for r in record.results
    ):
        raise SystemExit(NO_TESTS_COLLECTED)
    raise SystemExit(0 if record.green else 1)


def split_names(given: tuple[str, ...]) -> list[str]:
    return [name.strip() for names in given for name in names.split(",")]


def _run_each(launcher: Launcher, servers: Servers, arguments: tuple[str, ...]) -> list[Part]:
    parts = []
    for number, name in enumerate(servers.names, 1):
        say(f"{name} ({number} of {len(servers.names)}): {servers.entries[name].server}")
        child = launcher.start(arguments, name)
        launcher.wait(child)
        parts.append(Part([name, *child.job.also], _record_of(child)))
        if ReachedMaxfail() in child.events:
            break
    return parts


def _record_of(child: Child) -> Record:
    """Reads a child's record, and adds an error if the child's end does not agree with it."""
    record, code, name = files.read_record(child.out), child.exit.result(), child.provider
    if isinstance(record, Problem):
        record = Record(verdict="unfinished", mode=default_mode(os.environ))
    if stops := [event.problem for event in child.events if isinstance(event, Stopped)]:
        record.errors = stops[:1]
    elif record.verdict == "unfinished":
        cause = f"pytest never reached its end on {name}; its exit code was {code}."
        record.errors = [problem("unfinished", cause, "Read its output above.")]
    elif code not in (0, NO_TESTS_COLLECTED) and record.green:
        cause = f"pytest's exit code was {code} on {name}, though no test of the matrix failed."
        record.errors.append(problem("pytest-failed", cause, "Read its output above."))
    return record


def _judge(parts: list[Part], late: list[Problem], project: Project, require: list[str]) -> Record:
    """Joins the providers' records and judges them.

    `late` has what the guard refused after a process had written its record.
    """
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
