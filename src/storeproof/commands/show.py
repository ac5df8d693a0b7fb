"""How a command prints its progress and its report."""

import os
from pathlib import Path

import click

from storeproof.coverage_gate.record import Record
from storeproof.report.model import Report
from storeproof.report.text import COLOURS, render_text, verdict_line


def show(record: Record, out: Path, *, verbose: bool = False) -> None:
    report = Report(record)
    for line in render_text(report, verbose=verbose):
        click.echo(line)
    click.secho(verdict_line(report, os.path.relpath(out)), bold=True, fg=COLOURS[record.verdict])


def say(line: str) -> None:
    click.secho(f"storeproof: {line}", bold=True)
