"""The options of the commands that report findings, and the work that those options share."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
import msgspec

from storeproof.coverage_gate.accepting import FILE_NAME
from storeproof.problems import StoreproofError
from storeproof.report.files import IGNORE_ALL
from storeproof.writing import write

F = TypeVar("F", bound=Callable[..., Any])
MAX_WORKERS = 256
_PATH = click.Path(path_type=Path)
_OPTIONS = (
    click.option("--only", multiple=True, metavar="ID", help="Try only the finding with this id."),
    click.option("--since", metavar="REF", help="Look only at files that differ from this commit."),
    click.option("--accepted", type=_PATH, help=f"Accepted findings (default: {FILE_NAME})."),
    click.option("--fail-on-new", is_flag=True, help="Exit with 1 if a finding is not accepted."),
    click.option("--all", "shows_all", is_flag=True, help="Show every finding."),
    click.option(
        "--storeproof-provider", "providers", multiple=True, help="Only on this provider."
    ),
    click.option("--storeproof-out", "out", type=_PATH, help="The report's folder."),
)


def finding_options(command: F) -> F:
    """Adds `only`, `since`, `accepted`, `fail_on_new`, `shows_all`, `providers` and `out`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def write_result(out: Path, name: str, content: object) -> None:
    """Writes a command's JSON file into the report's folder. git ignores a new folder."""
    if not out.exists():
        write(out / ".gitignore", IGNORE_ALL.encode())
    write(out / name, msgspec.json.format(msgspec.json.encode(content)) + b"\n")


def without_workers(arguments: tuple[str, ...], workers: str) -> tuple[list[str], int]:
    """Takes `-n` out of pytest's arguments, and gives the rest with the number of processes.

    click cannot do it, since it would also find -n in another option's value, as in `-kname`.
    """
    rest, given = [], iter(arguments)
    for argument in given:
        if argument.startswith("-n"):
            workers = argument[2:].lstrip("=") or next(given, "")
        else:
            rest.append(argument)
    if workers in ("auto", "logical"):
        return rest, os.cpu_count() or 1
    if not workers.isdecimal() or int(workers) > MAX_WORKERS:
        raise click.BadParameter(f"give `auto`, or a number up to {MAX_WORKERS}", param_hint="-n")
    return rest, max(1, int(workers))


def changed_files(root: Path, since: str) -> list[str]:
    """Lists the files changed since the branch left that commit, with uncommitted and new ones."""
    names = []
    for command in (
        ["ls-files", "-z", "--others", "--exclude-standard"],  # Says if there is no repository.
        [
            "diff",
            "--name-only",
            "-z",
            "--relative",
            "--merge-base",
            "--end-of-options",
            since,
            "--",
        ],
    ):
        try:
            done = subprocess.run(["git", *command], cwd=root, capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            said = os.fsdecode(getattr(error, "stderr", b"")).partition("\n")[0] or error
            cure = "Name a commit that this clone has. In CI, fetch the whole history."
            raise StoreproofError("bad-config", f"--since {since}: {said}", cure) from None
        names += done.stdout.decode(errors="replace").split("\0")
    # An installed copy of the project is named without this folder.
    return [*names, *(name.removeprefix("src/") for name in names)]
