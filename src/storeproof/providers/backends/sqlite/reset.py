"""SQLite: compare the file with a copy in memory, and copy that back."""

import hashlib
import shutil
import sqlite3
import tempfile
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from storeproof import systems
from storeproof.observe.dispatch import connections
from storeproof.observe.guard.file_steps import JOURNALS, SQLITE_HEADER
from storeproof.providers.sql.provider import SqlProvider
from storeproof.providers.sql.reset import CLEAN, Copy, NeedsRebuild, Restored, Restorer

DATA = "data"
"""The usual folder of a namespace's files."""
_MOVED = ".storeproof-"


class SqliteRestorer(Restorer):
    """Restores a SQLite file from its image in memory.

    It opens the file only through SQLite, since closing it would free this process's locks on it.
    """

    provider: SqlProvider
    _stuck = False
    _image = b""

    @property
    def _file(self) -> Path:
        return Path(self.provider.dsn(self.namespace))

    def remember(self) -> None:
        if not self._file.exists():
            self._file.touch()
        with closing(self._connect()) as live:
            if not _value(live, "PRAGMA page_count"):
                live.execute("PRAGMA user_version = 0")
            self._image = live.serialize()
            self._catalog = _catalog(live)
        if not all(path.is_file() for path in self._beside()):
            raise NeedsRebuild("the schema made a folder beside the database")
        self._neighbours = {path: _content(path) for path in self._beside()}
        if self._stuck:
            self._replace()

    def files(self) -> dict[str, bytes]:
        """What it remembers, by name."""
        beside = {path.name: content for path, content in self._neighbours.items()}
        return beside | {self._file.name: self._image}

    def end_leaks(self, idle: Sequence[Any]) -> list[str]:
        """Notes whether a transaction was left open.

        SQLite cannot end another's transaction, so `restore` strands it in the old file.
        """
        self._stuck = is_locked(self._file)
        return ["a connection that held a lock on the SQLite file"] if self._stuck else []

    def restore(self) -> Restored:
        self._restore_neighbours()
        # A namespace that had to leave its usual folder goes back as soon as it can.
        if not self._stuck and self._file.parent.name == DATA:
            # A file that is missing, damaged or busy is replaced.
            with suppress(sqlite3.Error), closing(self._connect()) as live:
                if restored := self._restore_in_place(live):
                    return restored
        self._replace()
        return Restored.CATALOG

    def digest(self) -> object | None:
        with closing(self._connect()) as live:
            image = live.serialize()
        if _same_content(image, self._image):
            return CLEAN
        return hashlib.blake2b(_settings(image) + image[100:]).digest()

    def _restore_in_place(self, live: sqlite3.Connection) -> Restored | None:
        """Connections that are still open see the change, as they would any other commit."""
        image = live.serialize()
        if _same_content(image, self._image) and _is_wal(image) == _is_wal(self._image):
            return Restored.ROWS
        restored = Restored.ROWS if _catalog(live) == self._catalog else Restored.CATALOG
        live.execute(f"PRAGMA journal_mode = {'WAL' if _is_wal(self._image) else 'OFF'}")
        _copy_into(live, self._image)
        image = live.serialize()
        exact = _same_content(image, self._image) and _is_wal(image) == _is_wal(self._image)
        return restored if exact else None

    def _replace(self) -> None:
        """Makes the file's name a link to a new file.

        Journals are named after the real path. Under the old one, a stranded connection would take
        the new file's journal for its own, and delete it. Windows can neither remove the old file
        nor, without a privilege, make a link, so there the provider finds a place for the new one.
        """
        self._stuck = False
        if not systems.CAN_REMOVE_OPEN_FILES:
            self.provider.load_copy(self.namespace, Copy(files=self.files()))
            self._neighbours = {
                self._file.with_name(p.name): c for p, c in self._neighbours.items()
            }
            return
        folder = self._file.parent
        folder.mkdir(exist_ok=True)
        for suffix in ("", *JOURNALS):
            Path(f"{self._file}{suffix}").unlink(missing_ok=True)
        for old in folder.glob(f"{_MOVED}*"):
            shutil.rmtree(old)
        real = Path(tempfile.mkdtemp(prefix=_MOVED, dir=folder), self._file.name)
        real.write_bytes(self._image)
        self._file.symlink_to(real)

    def _beside(self) -> list[Path]:
        """Files that a store keeps next to its database, such as those that it attaches."""
        paths = set(self._file.parent.iterdir())
        journals = {Path(f"{path}{suffix}") for path in paths for suffix in JOURNALS}
        return [p for p in paths - journals if p != self._file and not p.name.startswith(_MOVED)]

    def _restore_neighbours(self) -> None:
        """Restores the files beside the database.

        A database that a test made is removed, or emptied if a connection still has it open.
        """
        paths = {*self._beside(), *self._neighbours}
        is_open = _open_files() if paths else set()
        for path in paths:
            _restore_file(path, self._neighbours.get(path), is_open)

    def _connect(self) -> sqlite3.Connection:
        return _connect(self._file)


def _connect(file: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{file.as_uri()}?mode=rw", uri=True, timeout=0.05, isolation_level=None)


def is_locked(file: str | Path) -> bool:
    """Says whether a connection has a transaction open on the database."""
    try:
        with closing(_connect(Path(file))) as live:
            live.execute("BEGIN EXCLUSIVE")
            live.execute("ROLLBACK")
            # With a write-ahead log a reader stops no writer, but it does stop a checkpoint.
            return bool(_value(live, "PRAGMA wal_checkpoint(TRUNCATE)"))
    except sqlite3.Error as error:
        return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY


def overwrite(file: Path, image: bytes) -> None:
    """Gives a database that content through SQLite, so that its open connections see the change."""
    with closing(_connect(file)) as live:
        _copy_into(live, image)
        with suppress(sqlite3.OperationalError):  # Any open connection keeps a write-ahead log.
            live.execute(f"PRAGMA journal_mode = {'WAL' if _is_wal(image) else 'DELETE'}")


def _open_files() -> set[Path]:
    live = [one for one in connections() if one.family == "sqlite" and one.is_located]
    return {Path(at.database) for one in live if not one.is_closed() for at in one.locations}


def _content(file: Path) -> bytes:
    """Reads a database with what its write-ahead log holds, or the bytes of any other file."""
    with suppress(sqlite3.Error), closing(_connect(file)) as live:
        if _value(live, "PRAGMA schema_version"):
            return live.serialize()
    return file.read_bytes()


def _restore_file(path: Path, content: bytes | None, is_open: set[Path]) -> None:
    """Gives it that content, or removes it for None."""
    if path.is_dir() and not path.is_symlink():
        if content is None and any(file.is_relative_to(path) for file in is_open):
            for inner in path.iterdir():
                if not inner.name.endswith(JOURNALS):
                    _restore_file(inner, None, is_open)
            return
        shutil.rmtree(path)
    elif path in is_open or (content or b"").startswith(SQLITE_HEADER):
        # A connection would go on reading a file that is unlinked, but it does see a commit.
        with suppress(sqlite3.Error), closing(_connect(path)) as live:
            if not content or not _same_content(live.serialize(), content):
                _copy_into(live, content or b"")
            return
    for suffix in ("", *JOURNALS):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    if content is not None:
        path.write_bytes(content)


def _copy_into(live: sqlite3.Connection, image: bytes) -> None:
    live.execute("PRAGMA synchronous = OFF")
    with closing(sqlite3.connect(":memory:")) as clean:
        if image:
            # A database in memory cannot be in WAL mode, which bytes 18 and 19 declare.
            clean.deserialize(image[:18] + b"\1\1" + image[20:])
        clean.backup(live, progress=_refuse_to_wait)


def _value(connection: sqlite3.Connection, sql: str) -> Any:
    return connection.execute(sql).fetchone()[0]


def _catalog(connection: sqlite3.Connection) -> list[Any]:
    return connection.execute("SELECT name, sql FROM sqlite_master").fetchall()


def _settings(image: bytes) -> bytes:
    """The header's user_version and application_id. Most of the rest of it counts writes."""
    return image[60:64] + image[68:72]


def _same_content(one: bytes, other: bytes) -> bool:
    return _settings(one) == _settings(other) and one[100:] == other[100:]


def _is_wal(image: bytes) -> bool:
    return image[18:19] == b"\2"


def _refuse_to_wait(status: int, remaining: int, total: int) -> None:
    """Stops a `backup` of a locked database, which would otherwise be retried for ever."""
    if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        raise sqlite3.OperationalError("database is locked")
