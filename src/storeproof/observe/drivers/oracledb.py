"""oracledb, sync and async. This module has never run against an Oracle server."""

import re
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from storeproof.observe.locations import Location
from storeproof.observe.operations import Operation, TrackedConnection
from storeproof.observe.patching import Patcher

_LEAVE_NO_STATE = ("SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "MERGE", "SAVEPOINT", "ROLLBACK")


class Connection(TrackedConnection):
    driver = "oracledb"
    family = "oracle"

    def locate(self) -> list[Location]:
        raw = self.raw
        # A proxy login is written `proxy[user]`.
        schema = raw.current_schema or (raw.username or "").rpartition("[")[2].strip(']"')
        host, port, service = self._address()
        return [Location(self.family, schema, host or "", port, service or "")]

    def _address(self) -> Sequence[Any]:
        """Gives the host, the port and the service.

        An alias cannot be read again without the `config_dir` that it was opened with, so the
        driver is asked where it led. Thick mode and older versions do not say.
        """
        raw, oracledb = self.raw, import_module("oracledb")
        if re.fullmatch(r"[\w.$#-]+", raw.dsn or "") and raw.thin and hasattr(raw, "host"):
            return raw.host, raw.port, raw.service_name
        found = oracledb.ConnectParams()
        try:
            found.parse_connect_string(raw.dsn or "")
        except oracledb.Error:
            return raw.dsn, None, raw.service_name
        fields = found.host, found.port, found.service_name or found.sid
        return [field[0] if isinstance(field, list) else field for field in fields]

    def is_closed(self) -> bool:
        return self.raw._impl is None

    def reports_transaction(self) -> bool:
        return not self.is_closed() and bool(self.raw.transaction_in_progress)

    def session_from_driver(self) -> int | None:
        """Gives the session's number, which thick mode does not know."""
        return getattr(self.raw, "session_id", None) if self.raw.thin else None

    def text_of(self, sql: Any, target: Any) -> str:
        """Gives the SQL. For None, that is the statement that the cursor has prepared."""
        return str((target.statement or "") if sql is None else sql)

    def record(self, operation: Operation, failed: bool) -> None:
        """Also notes when the connection cannot be reused.

        Oracle has no session reset, and PL/SQL may alter the session or take a lock.
        """
        super().record(operation, failed)
        if operation.kind == "statement":
            is_plain = operation.statement.verb in _LEAVE_NO_STATE
            self.needs_reconnect |= not is_plain or "DBMS_" in operation.sql.upper()

    def interrupt(self) -> None:
        self.raw.cancel()


class AsyncConnection(Connection):
    is_async = True

    async def run(self, sql: str) -> Any:
        return (await self.raw.fetchone(sql))[0]


def install(oracledb: Any) -> None:
    for kind, prefix in (Connection, ""), (AsyncConnection, "Async"):
        connection, cursor = (getattr(oracledb, prefix + name) for name in ("Connection", "Cursor"))
        patcher = Patcher(kind)
        patcher.statements(cursor, "execute", "executemany")
        patcher.calls(cursor, "callproc", "callfunc")
        patcher.endings(connection)
        patcher.calls(connection, "tpc_commit", kind="commit")
        patcher.calls(connection, "tpc_rollback", kind="rollback")
        # Each came with a later version than the oldest that is supported.
        patcher.statements(connection, *[n for n in ["fetch_df_all"] if hasattr(connection, n)])
        later = ("direct_path_load", "run_pipeline")
        patcher.calls(connection, *[name for name in later if hasattr(connection, name)])
        patcher.fetches(cursor)
