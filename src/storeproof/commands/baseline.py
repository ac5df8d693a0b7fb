"""`storeproof baseline`"""

from pathlib import Path

import click

from storeproof.commands.check import read_merged
from storeproof.config import load_project
from storeproof.coverage_gate.baseline import Baseline, changes, encode, pin, regressions
from storeproof.coverage_gate.rules import always_fails, judge
from storeproof.problems import Problem, StoreproofError
from storeproof.report import files
from storeproof.writing import write


@click.command()
@click.argument("folders", metavar="[DIR...]", nargs=-1, type=click.Path(path_type=Path))
def baseline(folders: tuple[Path, ...]) -> None:
    """Accept the coverage in these records (default: the last run's) as the baseline."""
    project = load_project(Path.cwd())
    if project.baseline is None:
        raise StoreproofError(
            "bad-config",
            "pyproject.toml names no baseline, so no run would read one.",
            'Add baseline = "storeproof-baseline.json" to [tool.storeproof].',
        )
    record = judge(read_merged(folders or [project.root / files.DEFAULT_OUT], project))
    incomplete = ("not-run", "unproven", "swallowed-error", "nothing-ran")
    if unfit := [p for p in record.problems if always_fails(p, record) or p.code in incomplete]:
        click.echo("\n".join(map(str, unfit)), err=True)
        raise StoreproofError(
            "incomplete-record",
            "The baseline is unchanged, because the run has the problems above.",
            "Make it from a run, or from several, in which every test ran and held.",
        )
    earlier = files.read_baseline(project.baseline)
    # Overwriting a file that is not understood would lose whatever it pins, or is.
    if isinstance(earlier, Problem) and earlier.code != "missing-baseline":
        raise StoreproofError(earlier.code, earlier.cause, earlier.cure)
    accepted = pin(record, earlier if isinstance(earlier, Baseline) else None)
    write(project.baseline, encode(accepted))
    if isinstance(earlier, Baseline):
        unset = {provider.name for provider in record.providers if provider.status == "unset"}
        for change in regressions(changes(record, earlier, ignored=unset)):
            click.echo(f"accepted {change.code}: {change.cause}")
    cells = sum(len(pinned.providers) for pinned in accepted.enrolments)
    click.echo(f"Wrote {project.config.baseline}, with {cells} cells. Commit it.")
