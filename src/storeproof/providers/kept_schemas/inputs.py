"""What a build read, and the digest of its present state."""

import hashlib
import os
import site
import stat
import sysconfig
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path

import msgspec

import storeproof

MAX_HASHED_BYTES = 8 << 20
"""A larger file counts as changed whenever it was written."""
EVERY_VARIABLE = "="
"""Stands for the list of all variables' names. No variable can have this name."""
_OF_THE_SESSION = {
    *("_", "COLUMNS", "LINES", "OLDPWD", "PWD", "SHLVL", "TERM", "COVERAGE_FILE"),
    *("PYTEST_CURRENT_TEST", "PYTEST_XDIST_TESTRUNUID", "PYTHONIOENCODING"),
}
"""Variables that a shell, pytest or Storeproof sets, and that differ from run to run."""


class Inputs(msgspec.Struct):
    files: set[str] = set()
    """Files whose content was read, or that a read did not find."""
    paths: set[str] = set()
    """Paths that were only looked for."""
    folders: set[str] = set()
    """Folders that were listed."""
    variables: set[str] = set()
    settings: set[str] = set()

    def add(self, other: "Inputs") -> None:
        for name in self.__struct_fields__:
            getattr(self, name).update(getattr(other, name))


class State(msgspec.Struct):
    """Where the inputs that are not on the disk have their values."""

    environs: list[Mapping[str, str]]
    """The variables as the process began and as the build begins, since either may be read."""
    setting: Callable[[str], object]
    mask: Callable[[str], str]
    """Takes the lent address out of a text, since it is another in each run."""

    def digest(self, inputs: Inputs) -> str:
        values = [
            *((name, self._variable(name)) for name in sorted(inputs.variables)),
            *((name, self.setting(name)) for name in sorted(inputs.settings)),
        ]
        return hashed(
            self.mask(ascii(values)),
            [(path, _content(path)) for path in sorted(inputs.files)],
            [(path, kind(path)) for path in sorted(inputs.paths)],
            [(path, listing(path)) for path in sorted(inputs.folders)],
        )

    def _variable(self, name: str) -> object:
        if name == EVERY_VARIABLE:
            return [sorted(filter(is_input, environ)) for environ in self.environs]
        return [environ.get(name) for environ in self.environs]


def hashed(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:32]


def is_input(variable: str) -> bool:
    return variable not in _OF_THE_SESSION and not variable.startswith(("_STOREPROOF", "COV_CORE"))


def is_library(path: str) -> bool:
    """Says whether a file is part of Python, of an installed package or of Storeproof."""
    return path.startswith(_library_folders())


def installed_packages(search_path: Iterable[str]) -> list[str]:
    """Lists the folders of metadata on the import path, whose names hold each one's version."""
    names = (name for folder in search_path for name in listing(folder) or ())
    return [name for name in names if name.endswith((".dist-info", ".egg-info"))]


def has_changed_since(path: str, timestamp: float) -> bool:
    found = _status(path)
    if found is None or not stat.S_ISREG(found.st_mode):
        return False
    # An installer that links to a package's file from another environment changes its ctime.
    return timestamp <= max(found.st_mtime, 0 if is_library(path) else found.st_ctime)


def kind(path: str) -> int | None:
    """Gives a file's size, -1 for anything else that exists, and otherwise None."""
    found = _status(path)
    return found and (found.st_size if stat.S_ISREG(found.st_mode) else -1)


def listing(folder: str) -> list[str] | None:
    try:
        return sorted(set(os.listdir(folder or ".")) - {"__pycache__"})
    except OSError:
        return None


def _content(path: str) -> object:
    found = _status(path)
    if found is None or not stat.S_ISREG(found.st_mode):
        return found is None
    if is_library(path) or found.st_size > MAX_HASHED_BYTES:
        return found.st_size, found.st_mtime_ns, found.st_ino
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError as error:
        return error.errno


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (OSError, ValueError):
        return None


@cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages(), *storeproof.__path__]
    return tuple(
        os.path.join(folder, "") for folder in folders if Path(folder) != Path(site.PREFIXES[0])
    )
