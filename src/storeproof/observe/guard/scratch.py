"""Which files are the run's own, and which SQLite files an earlier run left unchanged."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from storeproof import realtime
from storeproof.observe.dispatch import own_work
from storeproof.observe.guard.file_steps import is_database
from storeproof.observe.guard.journal import Journal, Unwatched, UsedScratch
from storeproof.systems import birth_time

CLOCK_TICK_SECONDS = 0.02
"""A file system's clock lags the real one by up to this much."""
_OF_PYTEST = re.compile(r"pytest-of-[^/\\]+([/\\]pytest-\d+)?$|popen-gw\d+$")


def is_made(journal: Journal, path: str) -> bool:
    """Whether the run was seen to create it, or it appeared while the run could do so unseen."""
    if path in journal.made:
        return True
    ends = {one.start: one.end for one in journal.read(Unwatched)}
    if not ends:
        return False
    born = birth_time(path)
    if born is None:
        is_new = os.path.isfile(path) and not os.path.getsize(path)
    else:
        is_new = any(s - CLOCK_TICK_SECONDS <= born <= (end or born) for s, end in ends.items())
    if is_new:
        journal.made.add(path)
    return is_new


def begin_unwatched(journal: Journal) -> Callable[[], None]:
    """Notes the start of work that may create files unseen. Call the result when it has ended."""
    start = realtime.timestamp()
    journal.append(Unwatched(start))
    return lambda: journal.append(Unwatched(start, realtime.timestamp()))


@contextmanager
def unwatched(journal: Journal) -> Iterator[None]:
    note_end = begin_unwatched(journal)
    try:
        yield
    finally:
        note_end()


class KeptScratch:
    """The SQLite files that a project's runs made, such as a cache, and how each was left.

    The list is in the user's cache folder. Without it such a file is only refused.
    """

    def __init__(self, root: Path) -> None:
        from platformdirs import user_cache_path

        name = hashlib.sha256(os.fsencode(root.resolve())).hexdigest()[:32]
        self._file = user_cache_path("storeproof", appauthor=False) / "scratch" / f"{name}.json"
        self._unchanged = self._read()

    @contextmanager
    def during(self, journal: Journal) -> Iterator[Journal]:
        """Counts the unchanged files as the run's during the block, then removes the journal."""
        try:
            for path in self._unchanged:
                journal.made.add(path)
            yield journal
        finally:
            self._save(journal)
            journal.remove()

    def _save(self, journal: Journal) -> None:
        journal.made.update()
        used = {one.path for one in journal.read(UsedScratch)}
        # pytest removes its own folders, and never gives one to a second run.
        temporary = tuple(path + os.sep for path in journal.made.paths if _OF_PYTEST.search(path))
        ours = [path for path in used | journal.made.paths if not path.startswith(temporary)]
        databases = [path for path in ours if is_database(path)]
        for path in used.intersection(databases):
            _checkpoint(path)
        # Another run of the project may have ended meanwhile.
        kept = self._read()
        if (now := kept | {path: _state(path) for path in databases}) != kept or not now:
            self._write(now)

    def _read(self) -> dict[str, list[int]]:
        try:
            stored = dict(json.loads(self._file.read_bytes()))
            return {path: state for path, state in stored.items() if _state(path) == state != []}
        except (OSError, ValueError, TypeError):
            return {}

    def _write(self, states: dict[str, list[int]]) -> None:
        with suppress(OSError):
            if states:
                self._file.parent.mkdir(parents=True, exist_ok=True)
                self._file.write_text(json.dumps(states), encoding="ascii")
            else:
                self._file.unlink()


def _state(path: str) -> list[int]:
    """Changes with any write, also one that is still in the write-ahead log."""
    state = []
    with suppress(OSError):
        file = os.stat(path)
        state += [file.st_ino, file.st_size, file.st_mtime_ns]
        log = os.stat(f"{path}-wal")
        state += [log.st_size, log.st_mtime_ns] if log.st_size else []
    return state


@own_work()
def _checkpoint(path: str) -> None:
    """Empties the write-ahead log.

    Otherwise a connection that closes as Python exits would still change the file.
    """
    import sqlite3

    if os.path.exists(f"{path}-wal"):
        with suppress(sqlite3.Error), closing(sqlite3.connect(path, timeout=0.1)) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
