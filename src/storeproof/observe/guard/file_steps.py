"""Sees each file that this process creates, and each older one that it is about to harm.

Python raises an audit event before any such step, however the function was imported, and an
exception in the hook stops the step. Every child imports this as it starts, so it imports little.
"""

import os
import sys
from _thread import RLock
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial

# Bound now, since a test may replace the module's functions.
from os import close, fsdecode, lstat, read
from os import open as open_file
from os.path import join, realpath, split
from stat import S_ISDIR, S_ISREG
from typing import Any, NamedTuple

from storeproof.observe.guard.shared_files import Lines
from storeproof.systems import BINARY, path_of_descriptor, path_of_uri

SQLITE_HEADER = b"SQLite format 3\0"
JOURNALS = ("-journal", "-wal", "-shm")
REMOVE, MOVE, OVERWRITE, APPEND, LINK = (
    "Removing",
    "Moving",
    "Overwriting",
    "Appending to",
    "Linking",
)

CHANGES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class MadeFiles:
    """The real paths that the run's processes were seen to create. A folder covers all in it."""

    def __init__(self, folder: str) -> None:
        self._lines = Lines(join(folder, "made"))
        self.paths = {realpath(folder)}
        self._reading = RLock()

    def add(self, path: str) -> None:
        if not self._covers(path):
            self.paths.add(path)
            self._lines.append(path.encode("unicode_escape"))

    def update(self) -> None:
        with self._reading:
            self.paths.update(line.decode("unicode_escape") for line in self._lines.news())

    def __contains__(self, path: str) -> bool:
        if not self._covers(path):
            self.update()
        return self._covers(path)

    def _covers(self, path: str) -> bool:
        name = "."
        while name and path not in self.paths:
            path, name = split(path)
        return bool(name)


class Watcher(NamedTuple):
    made: MadeFiles
    check: Callable[[str, str], None]
    """Is given a verb, and a path that exists and was not seen created. It raises to refuse."""


_watchers: list[Watcher] = []


def watch(watcher: Watcher) -> None:
    """Adds a watcher of steps on files.

    The newest watcher decides. All of them are told what is created.
    """
    _install()
    _watchers.append(watcher)


def unwatch(watcher: Watcher) -> None:
    _watchers.remove(watcher)


def step(verb: str, path: Any, folder: int | None = None, *, creates: bool = False) -> None:
    """Notes the path as made if it is new, and otherwise has the step checked."""
    __tracebackhide__ = True
    follows_link = verb in (OVERWRITE, APPEND, LINK)
    if not _watchers or (real := _resolved(path, folder, follows_link)) is None:
        return
    mode = _mode(real)
    if mode is None:
        for watcher in _watchers if creates else ():
            watcher.made.add(real)
    elif verb and (S_ISREG(mode) or not follows_link) and real not in _watchers[-1].made:
        _watchers[-1].check(verb, real)


def databases_at(path: str) -> Iterator[str]:
    """Yields the SQLite file that the path is or is a journal of, or each one in the folder."""
    if S_ISDIR(_mode(path) or 0):
        files = [join(parent, name) for parent, _, names in os.walk(path) for name in names]
    else:
        files = [path, *(path.removesuffix(end) for end in JOURNALS if path.endswith(end))]
    return filter(is_database, files)


def sqlite_path(name: str) -> str:
    """The file that SQLite opens for a name or a URI. Blank for a database in memory."""
    if name.startswith("file:"):
        name = "" if "mode=memory" in name else path_of_uri(name)
    return "" if name == ":memory:" else name


def is_database(path: str) -> bool:
    try:
        if not S_ISREG(lstat(path).st_mode):
            return False
        file = open_file(path, os.O_RDONLY | BINARY)
    except OSError:
        return False
    try:
        return read(file, len(SQLITE_HEADER)) == SQLITE_HEADER
    finally:
        close(file)


def _mode(path: str) -> int | None:
    try:
        return lstat(path).st_mode
    except OSError:
        return None


def _resolved(path: Any, folder: int | None, follows_link: bool) -> str | None:
    """Gives a step's real path.

    It gives None for a descriptor or a bad path, and for the compiled modules that imports write.
    """
    try:
        name = fsdecode(path)
        if "__pycache__" in name or not name:
            return None
        if folder is not None and folder >= 0 and not os.path.isabs(name):
            name = join(path_of_descriptor(folder), name)
        parent, last = split(name.rstrip(os.sep))
        if follows_link or last in ("", ".", ".."):
            return realpath(name)
        return join(realpath(parent), last) if "\0" not in last else None
    except (OSError, TypeError, ValueError):
        return None


def _open(path: Any, mode: object, flags: int) -> None:
    __tracebackhide__ = True
    if flags & CHANGES:
        verb = APPEND if flags & os.O_APPEND and not flags & os.O_TRUNC else OVERWRITE
        is_harmless = flags & os.O_EXCL or not flags & CHANGES & ~os.O_CREAT
        step("" if is_harmless else verb, path, creates=bool(flags & os.O_CREAT))


def _rename(source: Any, target: Any, source_folder: int, target_folder: int) -> None:
    __tracebackhide__ = True
    step(MOVE, source, source_folder)
    real = _resolved(source, source_folder, follows_link=False)
    is_ours = real is not None and real in _watchers[-1].made
    step(REMOVE, target, target_folder, creates=is_ours)


def _link(source: Any, target: Any, source_folder: int, target_folder: int) -> None:
    """Checks a new hard link, since a write through the new name would change the old file."""
    __tracebackhide__ = True
    step(LINK, source, source_folder)
    step("", target, target_folder, creates=True)


def _connect(database: Any) -> None:
    name = fsdecode(database) if isinstance(database, str | bytes | os.PathLike) else ""
    if "mode=ro" not in name and ("mode=rw" not in name or "mode=rwc" in name):
        step("", sqlite_path(name), creates=True)


_HANDLERS: dict[str, Callable[..., None]] = {
    "open": _open,
    "os.remove": lambda path, folder: step(REMOVE, path, folder),
    "os.rmdir": lambda path, folder: step(REMOVE, path, folder),
    "shutil.rmtree": lambda path, folder=None: step(REMOVE, path, folder),
    "os.rename": _rename,
    "os.link": _link,
    "os.truncate": lambda path, size: step(OVERWRITE, path),
    "os.mkdir": lambda path, mode, folder: step("", path, folder, creates=True),
    "os.symlink": lambda source, path, folder: step("", path, folder, creates=True),
    "_winapi.CopyFile2": lambda source, path, flags: step(OVERWRITE, path, creates=True),
    "sqlite3.connect": _connect,
}


@contextmanager
def listening(listeners: dict[str, Callable[..., None]]) -> Iterator[None]:
    """Has each of these audit events call a function too, while there is a watcher.

    A hook of the caller's own would slow the process down for good.
    """
    usual = {event: _HANDLERS.get(event) for event in listeners}

    def both(event: str, *arguments: Any) -> None:
        __tracebackhide__ = True
        if first := usual[event]:
            first(*arguments)
        listeners[event](*arguments)

    _HANDLERS.update({event: partial(both, event) for event in listeners})
    try:
        yield
    finally:
        for event, handler in usual.items():
            del _HANDLERS[event]
            _HANDLERS.update({event: handler} if handler else {})


@cache
def _install() -> None:
    """Adds the audit hook, for good, since Python cannot remove one."""
    handlers = _HANDLERS

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in handlers and _watchers:
            __tracebackhide__ = True
            handlers[event](*arguments)

    sys.addaudithook(audit)
