"""SQLite: a namespace is a file in a private temporary folder."""

import gc
import os
import shutil
import sqlite3
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import URL

from storeproof import systems
from storeproof.observe.guard.file_steps import JOURNALS, databases_at
from storeproof.observe.locations import Location
from storeproof.problems import StoreproofError
from storeproof.providers.api.base import PREFIX, Leftover, Settings
from storeproof.providers.backends.sqlite.reset import DATA, SqliteRestorer, is_locked, overwrite
from storeproof.providers.locks import Catalog, Locks
from storeproof.providers.sql.provider import SqlProvider
from storeproof.providers.sql.reset import Copy
from storeproof.providers.sql.strategy import MARK, MARK_OBJECT

_DROPPED = "dropped"


class SqliteLocks(Locks):
    """One lock covers the whole database, and so its triggers, views and cascades."""

    def catalog(self) -> Catalog:
        return Catalog(hides_uncommitted=True, is_one_table=True)


class Sqlite(SqlProvider):
    """A namespace is in use while its worker holds a file lock, which ends with the process."""

    has_copies = True
    restorer = SqliteRestorer

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._root = Path(tempfile.gettempdir()).resolve()
        self._held: dict[str, FileLock] = {}
        self._moved_to: dict[str, str] = {}
        """The folder that a namespace uses for as long as its usual one cannot be emptied."""

    def identify(self) -> str:
        return f"SQLite {sqlite3.sqlite_version}"

    def create(self, namespace: str) -> None:
        if not systems.CAN_REMOVE_OPEN_FILES:
            for note in list(self._root.glob(f"{PREFIX}*/{_DROPPED}")):
                self.drop(note.parent.name)
        folder = self._root / namespace
        folder.mkdir(mode=0o700)
        self._held[namespace] = self._lock(namespace)
        self._held[namespace].acquire()
        (folder / MARK_OBJECT).write_text(MARK + namespace, encoding="utf-8")
        (folder / DATA).mkdir()

    def dsn(self, namespace: str) -> str:
        return os.path.join(self._data(namespace), "test.db")

    def url(self, namespace: str) -> URL:
        return URL.create("sqlite", database=self.dsn(namespace))

    def owns(self, namespace: str, location: Location) -> bool:
        """Says whether a file is in the namespace's folder, where a store may keep several."""
        folder = os.path.join(self._root, namespace, "")
        is_file = location.family == "sqlite" and bool(location.database)
        path = os.path.realpath(location.database) if is_file else ""
        is_data = path.startswith(folder + DATA)
        return path.startswith(os.path.join(self._data(namespace), "") if is_data else folder)

    def locks(self, namespace: str) -> SqliteLocks:
        return SqliteLocks()

    def wipe(self, namespace: str) -> None:
        """Empties the namespace's folder.

        Windows removes no file that is open. An idle database is emptied through SQLite. While one
        is locked, the namespace moves to another folder.
        """
        if not self._is_ours(namespace):
            return
        for number in count():
            data = self._root / namespace / f"{DATA}{number or ''}"
            is_empty = _empty(data)
            if not is_empty and str(data) == self._data(namespace):
                gc.collect()  # The connection may be one that the test has dropped.
                is_empty = _empty(data)
            if is_empty:
                self._moved_to[namespace] = data.name
                return
            if self.has_fixed_address:
                raise StoreproofError(
                    "cleanup-failed",
                    f"A file in {data} is still in use, so this system cannot replace it.",
                    "End the thread or the process that an earlier test left in a transaction.",
                )

    def save_copy(self, namespace: str) -> Copy:
        restorer = SqliteRestorer(self, namespace, self.connector(namespace))
        restorer.remember()
        return Copy(files=restorer.files())

    def load_copy(self, namespace: str, copy: Copy) -> None:
        self.wipe(namespace)
        for name, content in copy.files.items():
            file = Path(self._data(namespace), name)
            if file.exists():
                overwrite(file, content)
            else:
                file.write_bytes(content)

    def drop(self, namespace: str) -> None:
        if self._is_ours(namespace) and (namespace in self._held or self._is_free(namespace)):
            if lock := self._held.pop(namespace, None):
                lock.release()
            folder = self._root / namespace
            for data in folder.glob(f"{DATA}*"):
                shutil.rmtree(data, ignore_errors=True)
            if any(folder.glob(f"{DATA}*")):
                # Windows keeps a file that is open. The mark stays, and a later `create` ends this.
                with suppress(OSError):
                    (folder / _DROPPED).touch()
            else:
                shutil.rmtree(folder, ignore_errors=True)

    def leftovers(self) -> list[str]:
        names = sorted(folder.name for folder in self._root.glob(f"{PREFIX}*"))
        return [name for name in names if self._is_ours(name) and self._is_free(name)]

    def describe(self, namespace: str) -> Leftover:
        return Leftover([f"folder {self._root / namespace}"])

    def _data(self, namespace: str) -> str:
        return os.path.join(self._root, namespace, self._moved_to.get(namespace, DATA))

    def _is_ours(self, namespace: str) -> bool:
        folder = self._root / namespace
        try:
            mark = (folder / MARK_OBJECT).read_bytes()
        except OSError:
            return namespace in self._held
        return mark == (MARK + namespace).encode() and not folder.is_symlink()

    def _is_free(self, namespace: str) -> bool:
        try:
            with self._lock(namespace):
                return True
        except (Timeout, OSError):
            return False

    def _lock(self, namespace: str) -> FileLock:
        return FileLock(self._root / namespace / "lock", timeout=0, thread_local=False)


def _empty(folder: Path) -> bool:
    """Removes or empties all that is in the folder, and says whether it could."""
    if not systems.CAN_REMOVE_OPEN_FILES and any(map(is_locked, databases_at(str(folder)))):
        return False
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(exist_ok=True)
    try:
        for file in list(folder.rglob("*")):
            if file.is_file() and not file.name.endswith(JOURNALS):
                overwrite(file, b"")
    except sqlite3.Error:
        return False
    return True
