"""`storeproof run`"""

import os
from pathlib import Path

import click
from msgspec.structs import replace

from storeproof.commands.running.options import is_verbose
from storeproof.commands.running.output import Output
from storeproof.commands.running.parts import NO_TESTS_COLLECTED
from storeproof.commands.running.reversed_rows import add_column, find_causes
from storeproof.commands.running.schedule import Schedule
from storeproof.commands.show import say, show
from storeproof.config import Project, load_project
from storeproof.coverage_gate.accepting import FILE_NAME
from storeproof.coverage_gate.merge import Part, join
from storeproof.coverage_gate.record import NO_SCHEMA, Record
from storeproof.coverage_gate.rules import SCHEMA_FAILED, judge, uncovered
from storeproof.findings.accepted import read_accepted
from storeproof.launch.launcher import launching_in
from storeproof.observe.guard.journal import Refused
from storeproof.problems import Problem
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
@click.option("--in-turn", is_flag=True, help="Run one provider at a time.")
@click.option("--reverse-rows", is_flag=True, help="Also run on SQLite with rows reversed.")
def run(
    arguments: tuple[str, ...],
    only: tuple[str, ...],
    require: tuple[str, ...],
    out: Path | None,
    in_turn: bool,
    reverse_rows: bool,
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
        if reverse_rows:
            add_column(launcher.servers)
        output = Output(launcher.servers, out, is_verbose(arguments))
        parts = Schedule(launcher, project, arguments, output).run(
            in_turn=in_turn or project.config.app.in_turn
        )
        late = [refused.problem for refused in launcher.journal.read(Refused)]
        late += find_causes(launcher, project, arguments, parts)
    record = _judge(parts, late, project, split_names(require))
    report = files.publish(out, record, os.environ.get("GITHUB_STEP_SUMMARY"))
    record = report.record
    show(report, out, project.root, verbose=output.is_verbose, last=output.where_kept())
    if record.green and all(
        r.outcome in ("not_run", "unavailable") and not r.skip for r in record.results
    ):
        raise SystemExit(NO_TESTS_COLLECTED)
    raise SystemExit(0 if record.green else 1)


def split_names(given: tuple[str, ...]) -> list[str]:
    return [name.strip() for names in given for name in names.split(",")]


def _judge(parts: list[Part], late: list[Problem], project: Project, require: list[str]) -> Record:
    """Joins the providers' records and judges them.

    `late` has what the guard refused after a process had written its record, and the queries
    behind the failures of `--reverse-rows`.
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
