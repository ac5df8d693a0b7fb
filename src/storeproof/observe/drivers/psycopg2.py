"""psycopg2. A batch stays one step, since nothing may set its cursor's `rowcount`."""

from importlib import import_module
from typing import Any

from storeproof.observe.locations import Location
from storeproof.observe.operations import Operation, TrackedConnection
from storeproof.observe.patching import Patcher

_IDLE, _UNKNOWN = 0, 4
_DRIVER_HAS_BEGUN = 2


class Connection(TrackedConnection):
    driver = "psycopg2"
    family = "postgresql"

    def locate(self) -> list[Location]:
        info = self.raw.info
        return [Location(self.family, info.dbname, info.host, info.port)]

    def is_closed(self) -> bool:
        return bool(self.raw.closed)

    def reports_transaction(self) -> bool:
        return self.raw.info.transaction_status not in (_IDLE, _UNKNOWN)

    def session_from_driver(self) -> int:
        return int(self.raw.info.backend_pid)

    def text_of(self, sql: Any, target: Any) -> str:
        return super().text_of(
            sql.as_string(self.raw) if hasattr(sql, "as_string") else sql, target
        )

    def is_autocommit(self) -> bool:
        """Says no inside `with connection`, where the first statement begins a transaction."""
        return bool(self.raw.autocommit) and self.raw.status != _DRIVER_HAS_BEGUN

    def can_be_asked(self) -> bool:
        return super().can_be_asked() and not self.raw.async_

    def can_hold_commit(self, operation: Operation) -> bool:
        """Says no for a batch, each of whose rows has a commit of its own under autocommit."""
        is_plain = operation.method == "execute" and not operation.target.name
        return is_plain and self.is_autocommit() and not self.raw.async_

    def roll_back(self) -> None:
        self.raw.rollback()
        # Under autocommit the driver sends nothing, although the application has said BEGIN.
        if self.reports_transaction():
            self.raw.cursor().execute("ROLLBACK")

    def reopen(self) -> None:
        raw, extensions = self.raw, import_module("psycopg2.extensions")
        dsn = extensions.make_dsn(**raw.info.dsn_parameters, password=raw.info.password)
        is_autocommit = raw.autocommit
        extensions.connection.__init__(raw, dsn)
        raw.autocommit = is_autocommit

    def interrupt(self) -> None:
        self.raw.cancel()


def install(psycopg2: Any) -> None:
    patcher, connection, cursor = (
        Patcher(Connection),
        psycopg2.extensions.connection,
        psycopg2.extensions.cursor,
    )
    patcher.statements(cursor, "execute", "executemany", "copy_expert")
    patcher.calls(cursor, "callproc", "copy_from")
    patcher.calls(cursor, "copy_to", sql="SELECT * FROM a_table -- copy_to")
    patcher.endings(connection)
    patcher.calls(connection, "lobject")
    patcher.calls(connection, "tpc_commit", kind="commit")
    patcher.calls(connection, "tpc_rollback", "reset", kind="rollback")
    patcher.fetches(cursor)
