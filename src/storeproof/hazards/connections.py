"""One connection that an actor has used, and the state of its transaction."""

import asyncio
import sqlite3
from contextlib import closing, suppress
from typing import Any
from weakref import WeakSet

from sqlalchemy import Connection, Dialect
from sqlalchemy.util import greenlet_spawn

from storeproof.concurrency.awaitables import running_loop
from storeproof.concurrency.loop import STOP_SECONDS


def family_of(dialect: Dialect) -> str:
    return "mysql" if dialect.name == "mariadb" else dialect.name


class TrackedConnection:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.family = family_of(connection.dialect)
        self.dbapi: Any = connection.connection.dbapi_connection
        self.driver: Any = connection.connection.driver_connection
        self.session: int | None = None
        """The server's number for this connection, where that is known."""
        self.cursor: Any = None
        """Of the statement that is running."""
        self.readers: WeakSet[sqlite3.Cursor] = WeakSet()
        """With rows unread, one keeps SQLite's lock even after its connection is closed."""
        self._loop = running_loop() if connection.dialect.is_async else None
        self.forget()

    def forget(self) -> None:
        """The transaction is over."""
        self.open = False
        self.has_read = False
        self.has_locked = False
        self.has_changed = False
        self.has_failed = False
        self.may_have_written = False
        """By a statement that was seen, even one that failed."""

    @property
    def is_begun(self) -> bool:
        """Whether the driver knows of an open transaction. Not all can tell."""
        driver = self.driver
        if self.family == "sqlite":
            return bool(driver.in_transaction)
        if self.family == "mysql":
            return bool(getattr(driver, "server_status", 0) & 1)
        if hasattr(driver, "is_in_transaction"):
            return bool(driver.is_in_transaction())
        return bool(getattr(getattr(driver, "info", None), "transaction_status", None))

    @property
    def awaits_commit(self) -> bool:
        """Of a statement that has just been sent."""
        if self.is_begun or self.family == "sqlite":
            return self.is_begun
        if hasattr(self.driver, "get_autocommit"):
            return not self.driver.get_autocommit()
        return getattr(self.dbapi, "autocommit", False) is not True

    def ask(self, sql: str) -> Any:
        """One value, by a statement that no listener sees."""
        with closing(self.dbapi.cursor()) as cursor:
            cursor.execute(sql)
            return cursor.fetchall()[0][0]

    def rows_written(self) -> int | None:
        """A count that grows with each write in the open transaction, where asking is harmless."""
        with suppress(Exception):
            if self.family == "sqlite" and self.is_begun:
                return int(self.driver.total_changes)
            if self.family == "postgresql" and self.is_begun and not self.has_failed:
                written = "coalesce(sum(n_tup_ins + n_tup_upd + n_tup_del), 0)"
                return int(self.ask(f"SELECT {written} FROM pg_stat_xact_user_tables"))
        return None

    def roll_back(self) -> None:
        """For the thread that is using the connection."""
        self._close_readers()
        if self.open:
            self.forget()
            with suppress(Exception):
                self.dbapi.rollback()

    def kill(self) -> None:
        """Does what the death of its process would, if the actor still has this connection."""
        self._close_readers()
        with suppress(Exception):
            if self._loop is None:
                self._close()
            elif self._loop.is_running():
                asyncio.run_coroutine_threadsafe(self.kill_here(), self._loop).result(STOP_SECONDS)

    async def kill_here(self) -> None:
        """The same, for a connection of the running loop."""
        if self._loop is running_loop():
            with suppress(Exception):
                await greenlet_spawn(self._close)

    def _close(self) -> None:
        if not (self.connection.closed or self.connection.invalidated):
            # Closing alone would leave the server to free the locks at some later time.
            self.roll_back()
            self.connection.invalidate()

    def _close_readers(self) -> None:
        for cursor in list(self.readers):
            with suppress(sqlite3.Error):
                cursor.close()
