"""How a command prints its progress and its report."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from storeproof.report.model import Report
from storeproof.report.text import COLOURS, render_text, verdict_line
from storeproof.systems import relative_path

INTERRUPTED = 2
"""The exit code after Ctrl-C, as in pytest."""


def show(report: Report, out: Path, *, verbose: bool = False) -> None:
    for line in render_text(report, verbose=verbose):
        click.echo(line)
    colour = COLOURS[report.record.verdict]
    click.secho(verdict_line(report, relative_path(out)), bold=True, fg=colour)


def say(line: str) -> None:
    click.secho(f"storeproof: {line}", bold=True)


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Shows a bar on stderr, and gives a function of how much is done, out of how much."""
    with click.progressbar(length=100, label=label, show_eta=False, file=sys.stderr) as bar:
        yield lambda done, total: bar.update(100 * done // max(total, 1) - bar.pos)
