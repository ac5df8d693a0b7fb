"""`storeproof check`"""

import os
from collections.abc import Iterable
from pathlib import Path

import click
from msgspec.structs import replace

from storeproof.commands.show import show
from storeproof.config import Project, load_project
from storeproof.coverage_gate.merge import merge
from storeproof.coverage_gate.record import ProviderState, Record
from storeproof.problems import problem
from storeproof.report import files
from storeproof.report.commit import head_of
from storeproof.report.judging import judge_in, with_accepted


@click.command()
@click.argument(
    "folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option("--out", type=click.Path(path_type=Path), help="Where the merged report goes.")
def check(folders: tuple[Path, ...], out: Path | None) -> None:
    """Merge the records of several CI jobs, and apply the strict gate."""
    project = load_project(Path.cwd())
    merged = read_merged(folders, project)
    head = head_of(project.root) if project.configured else ""
    if head and merged.commit and head != merged.commit:
        cause = f"The records are from {merged.commit[:12]}, and this checkout is at {head[:12]}."
        merged.errors.append(problem("mismatched-records", cause, "Run the tests on this commit."))
    record = judge_in(project, merged, os.environ)
    out = out or Path(files.DEFAULT_OUT)
    # A job's record is the only copy of what that job saw.
    if (out / "record.json").resolve() in [files.record_in(f).resolve() for f in folders]:
        out /= "merged"
    report = files.publish(out, record, os.environ.get("GITHUB_STEP_SUMMARY"))
    show(report, out, project.root)
    raise SystemExit(0 if report.record.verdict == "pass" else 1)


def read_merged(folders: Iterable[Path], project: Project) -> Record:
    merged = merge((str(folder), files.read_record(folder)) for folder in folders)
    require = sorted({*merged.require, *project.config.require})
    unheard = set(require) - {provider.name for provider in merged.providers}
    absent = [ProviderState(name, "unset", reason="no job had it") for name in sorted(unheard)]
    return with_accepted(
        replace(merged, require=require, providers=merged.providers + absent), project
    )
