"""Asks git about the checkout."""

import shutil
import subprocess
from pathlib import Path

from storeproof.observe.dispatch import own_work


def head_of(folder: Path) -> str:
    """Gives the checkout's commit, or a blank outside git."""
    return (_git(folder, "rev-parse", "--verify", "-q", "HEAD") or b"").decode().strip()


def file_on_branch(file: Path, branch: str) -> bytes | None:
    """The file as it was where this checkout left that branch. None if it was not there.

    Raises LookupError if the clone has no such branch.
    """
    folder = next(parent for parent in file.parents if parent.is_dir())
    for name in f"refs/remotes/origin/{branch}", f"refs/heads/{branch}":
        if tip := _git(folder, "rev-parse", "--verify", "-q", name):
            # A shallow clone may not reach back to the fork.
            commit = (_git(folder, "merge-base", "HEAD", name) or tip).decode().strip()
            return _git(folder, "show", f"{commit}:./{file.relative_to(folder).as_posix()}")
    raise LookupError(branch)


@own_work()
def _git(folder: Path, *arguments: str) -> bytes | None:
    """Runs git and gives its output, or None if it fails or is not installed."""
    if not shutil.which("git"):
        return None
    done = subprocess.run(["git", "-C", str(folder), *arguments], capture_output=True, check=False)
    return None if done.returncode else done.stdout
