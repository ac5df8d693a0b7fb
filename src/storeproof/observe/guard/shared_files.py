"""How the processes of a run reach each other: a variable, and files that they append to.

Every child imports this as it starts, so it imports almost nothing.
"""

import os
from contextlib import suppress

# Bound now, since a test may replace the module's functions.
from os import access, close, lseek, read, stat
from os import open as open_file
from typing import NamedTuple

from storeproof.systems import BINARY, append

VARIABLE = "_STOREPROOF_GUARD"


class Parent(NamedTuple):
    """The pytest process that a child reports to."""

    folder: str
    """The run's own, which all its processes share."""
    name: str
    level: str
    may_confine: bool

    def __str__(self) -> str:
        return f"{self.name},{self.level},{self.may_confine:d},{self.folder}"

    @classmethod
    def from_environment(cls) -> "Parent | None":
        parts = os.environ.get(VARIABLE, "").split(",", 3)
        return cls(parts[3], parts[0], parts[1], parts[2] == "1") if len(parts) == 4 else None


class Lines:
    """A file to which any process may add a line. Each reader keeps its own place in it.

    It holds no descriptor, which a test or a daemon could close.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._offset = 0

    def append(self, line: bytes) -> None:
        """Does nothing once the run has ended and its folder is gone."""
        with suppress(FileNotFoundError):
            append(self.path, line + b"\n")

    @property
    def size(self) -> int:
        try:
            # Most of these files never exist, and an exception costs more than a second call.
            return stat(self.path).st_size if access(self.path, os.F_OK) else 0
        except OSError:
            return 0

    def news(self) -> list[bytes]:
        """The whole lines that came since the last call."""
        offset = self._offset
        if (size := self.size) <= offset:
            return []
        file = open_file(self.path, os.O_RDONLY | BINARY)
        try:
            lseek(file, offset, os.SEEK_SET)
            text = read(file, size - offset)
        finally:
            close(file)
        whole = text.rfind(b"\n") + 1
        self._offset = offset + whole
        return text[:whole].splitlines()
