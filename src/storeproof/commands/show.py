"""How a command prints its progress and its report."""

import os
from pathlib import Path

import click

from storeproof.report.model import Report
from storeproof.report.text import COLOURS, render_text, verdict_line


def show(report: Report, out: Path, *, verbose: bool = False) -> None:
    for line in render_text(report, verbose=verbose):
        click.echo(line)
    colour = COLOURS[report.record.verdict]
    click.secho(verdict_line(report, os.path.relpath(out)), bold=True, fg=colour)


def say(line: str) -> None:
    click.secho(f"storeproof: {line}", bold=True)
