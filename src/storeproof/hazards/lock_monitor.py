"""Asks a server which of its sessions are waiting for a lock, and cancels statements.

The queries for SQL Server and Oracle have never run on a real server.
"""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import URL, Engine, PoolProxiedConnection

from storeproof.hazards.connections import TrackedConnection, family_of
from storeproof.providers.base import Provider

Query = Callable[[str], Sequence[Any]]
Waits = dict[int, set[int] | None]
"""For each waiting session, those that it waits for; None where the server does not say."""


@dataclass(frozen=True)
class Site:
    """The test's database."""

    provider: Provider
    engine: Engine | None = None
    owns: Callable[[URL], bool] = lambda url: False
    behind_proxy: bool = False
    digest: Callable[[], object | None] = lambda: None


def _postgresql(query: Query, sessions: str) -> Waits:
    rows = query(
        "SELECT pid, pg_blocking_pids(pid) || pg_safe_snapshot_blocking_pids(pid) "
        f"FROM unnest(ARRAY[{sessions}]) AS pid"
    )
    return {pid: set(blockers) for pid, blockers in rows if blockers}


def _mysql(query: Query, sessions: str) -> Waits:
    # Its InnoDB status leaves out a transaction that has only read, even one that waits. The
    # thread named for a row lock is whichever last made or moved it, so the holder is not known,
    # and the waiter is found by its transaction's lock on the table.
    rows = query(
        "SELECT processlist_id, EXISTS (SELECT 1 FROM performance_schema.data_lock_waits "
        "JOIN performance_schema.data_locks l "
        "ON engine_transaction_id = requesting_engine_transaction_id "
        "WHERE lock_type = 'TABLE' AND l.thread_id = t.thread_id) "
        f"FROM performance_schema.threads t WHERE processlist_id IN ({sessions}, CONNECTION_ID())"
    )
    if not rows:
        raise LookupError("performance_schema is off")
    return {session: None for session, waits in rows if waits}


def _mariadb(query: Query, sessions: str) -> Waits:
    # information_schema.innodb_trx is a cache, which is never refreshed while it is being polled.
    return dict.fromkeys(innodb_waiters(query("SHOW ENGINE INNODB STATUS")[0][2]))


def innodb_waiters(status: str) -> list[int]:
    # The report of the latest deadlock, which comes earlier, also says LOCK WAIT.
    transactions = status.partition("\nLIST OF TRANSACTIONS FOR EACH SESSION:")[2]
    found = re.findall(r"^LOCK WAIT .*\n(?:MariaDB|MySQL) thread id (\d+),", transactions, re.M)
    return [int(session) for session in found]


def _mssql(query: Query, sessions: str) -> Waits:
    # Unlike dm_exec_requests, this view refuses a login that may not see other sessions.
    rows = query(
        "SELECT session_id, blocking_session_id FROM sys.dm_os_waiting_tasks "
        f"WHERE session_id IN ({sessions}) AND wait_type LIKE 'LCK%'"
    )
    return _paired(rows)


def _oracle(query: Query, sessions: str) -> Waits:
    rows = query(
        "SELECT sid, blocking_session FROM v$session "
        f"WHERE sid IN ({sessions}) AND state = 'WAITING' AND event LIKE 'enq:%'"
    )
    return _paired(rows)


def _paired(rows: Sequence[Any]) -> Waits:
    return {int(waiter): {int(holder)} if holder else None for waiter, holder in rows}


_WAITS = {
    "postgresql": _postgresql,
    "mysql": _mysql,
    "mariadb": _mariadb,
    "mssql": _mssql,
    "oracle": _oracle,
}
_CANCEL = {"postgresql": "SELECT pg_cancel_backend({})", "mysql": "KILL QUERY {}"}


def session_of(tracked: TrackedConnection) -> int | None:
    """From the driver where it can say: on PostgreSQL, a query would take the snapshot early."""
    driver = tracked.driver
    if tracked.family == "mssql":
        return int(tracked.ask("SELECT @@SPID"))
    if tracked.family == "oracle":
        return int(tracked.ask("SELECT SYS_CONTEXT('USERENV', 'SID') FROM dual"))
    for method in ("get_server_pid", "thread_id"):
        if hasattr(driver, method):
            return int(getattr(driver, method)())
    return getattr(getattr(driver, "info", None), "backend_pid", None)


def _ask_process(tracked: TrackedConnection) -> int | None:
    """For PostgreSQL behind a proxy. The rollback leaves the snapshot to the actor's statement."""
    with suppress(Exception):
        was_begun, process = tracked.is_begun, int(tracked.ask("SELECT pg_backend_pid()"))
        if not was_begun:
            tracked.dbapi.rollback()
        return process
    return None


class LockMonitor:
    """A connection of our own, taken only when there is something to ask."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._family = family_of(site.engine.dialect) if site.engine else None
        self._connection: PoolProxiedConnection | None = None
        self.refusal: Exception | None = None

    def identify(self, tracked: TrackedConnection) -> None:
        """For the thread that is using the link. A session's number means nothing elsewhere."""
        if tracked.session is None and tracked.family == self._family and tracked.family in _WAITS:
            assert self._site.engine is not None
            ours, url = self._site.engine.url, tracked.connection.engine.url
            if self._site.owns(url) or (url.host, url.port) == (ours.host, ours.port):
                tracked.session = (
                    _ask_process(tracked) if self._site.behind_proxy else session_of(tracked)
                )

    def waits(self, sessions: Collection[int]) -> Waits | None:
        """None when the server will not say."""
        if self.refusal is None and self._site.engine and self._family in _WAITS:
            is_mariadb = getattr(self._site.engine.dialect, "is_mariadb", False)
            try:
                return _WAITS["mariadb" if is_mariadb else self._family](
                    self._query, ", ".join(map(str, sessions))
                )
            except Exception as error:
                self.refusal = error
                self.close()
        return None

    def has_named_wait(self, session: int) -> bool:
        """MySQL shows a wait for GET_LOCK or a table only as a state, which outlasts the wait."""
        if self._family != "mysql":
            return False
        rows = self._query(f"SELECT state FROM information_schema.processlist WHERE id = {session}")
        return any(re.fullmatch(r"User lock|Waiting for .* lock", row[0] or "") for row in rows)

    def cancel(self, tracked: TrackedConnection) -> None:
        with suppress(Exception):
            if tracked.session is not None and tracked.family in _CANCEL:
                self._query(_CANCEL[tracked.family].format(tracked.session))
            elif tracked.family == "sqlite":
                # aiosqlite's own `interrupt` is a coroutine.
                getattr(tracked.driver, "_conn", tracked.driver).interrupt()
            elif tracked.family == "oracle":
                tracked.driver.cancel()
            elif tracked.family == "mssql":
                tracked.cursor.cancel()

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _query(self, sql: str) -> Sequence[Any]:
        # On a raw connection, so that it is neither a step nor evidence that the test ran.
        assert self._site.engine is not None
        self._connection = self._connection or self._site.engine.raw_connection()
        with closing(self._connection.cursor()) as cursor:
            cursor.execute(sql)
            return cursor.fetchall() if cursor.description else []
