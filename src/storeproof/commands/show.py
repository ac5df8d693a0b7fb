"""How a command prints its progress and its report."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from storeproof.findings.width import fitted, terminal_width
from storeproof.report.files import publish_findings
from storeproof.report.github import annotations, annotations_of_findings
from storeproof.report.model import Report
from storeproof.report.text import COLOURS, render_text, verdict_line
from storeproof.systems import relative_path

INTERRUPTED = 2
"""The exit code after Ctrl-C, as in pytest."""


def show(
    report: Report, out: Path, root: Path, *, verbose: bool = False, last: Iterable[str] = ()
) -> None:
    """`last` has lines to stand just before the verdict."""
    for command in annotations(report, root, os.environ):
        click.echo(command)
    echo([*render_text(report, terminal_width(), verbose=verbose), *last])
    colour = COLOURS[report.record.verdict]
    echo([verdict_line(report, relative_path(out))], bold=True, fg=colour)


def show_findings(command: str, lines: Iterable[str], file: Path, root: Path) -> None:
    """Prints a command's own report, and puts the findings of its `file` into the matrix."""
    echo(["", *lines])
    report = publish_findings(file.parent, command, os.environ.get("GITHUB_STEP_SUMMARY"))
    for found in report.findings:
        if found.command == command:
            for annotation in annotations_of_findings(found, root, os.environ):
                click.echo(annotation)
    echo([f"See {relative_path(file.with_name('matrix.html'))}, or {relative_path(file)}"])


def echo(lines: Iterable[str], **style: Any) -> None:
    for line in fitted(lines):
        click.echo(click.style(line, **style) if style else line)


def say(line: str) -> None:
    echo([f"storeproof: {line}"], bold=True)


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Shows a bar on stderr, and gives a function of how much is done, out of how much."""
    with click.progressbar(length=100, label=label, show_eta=False, file=sys.stderr) as bar:
        yield lambda done, total: bar.update(100 * done // max(total, 1) - bar.pos)
