"""psycopg2."""

import ctypes
from typing import Any

from storeproof.observe.locations import Location
from storeproof.observe.operations import Operation, TrackedConnection
from storeproof.observe.patching import Tap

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
        """Inside `with connection`, the first statement begins a transaction even so."""
        return bool(self.raw.autocommit) and self.raw.status != _DRIVER_HAS_BEGUN

    def can_be_asked(self) -> bool:
        return super().can_be_asked() and not self.raw.async_

    def can_hold_commit(self, operation: Operation) -> bool:
        """Under autocommit, each row of a batch has a commit of its own."""
        is_plain = operation.method == "execute" and not operation.target.name
        return is_plain and self.is_autocommit() and not self.raw.async_

    def can_divide(self, operation: Operation) -> bool:
        return not operation.has_options

    def set_rowcount(self, operation: Operation, count: int) -> None:
        """The attribute is read-only, so this finds its place from its PyMemberDef."""
        cursor, pointer = operation.target, ctypes.sizeof(ctypes.c_void_p)
        member = next(
            vars(c)["rowcount"] for c in type(cursor).__mro__[::-1] if "rowcount" in vars(c)
        )
        definition = ctypes.c_size_t.from_address(id(member) + object.__basicsize__ + 3 * pointer)
        offset = ctypes.c_ssize_t.from_address(definition.value + 2 * pointer).value
        assert 0 < offset < type(cursor).__basicsize__
        field = ctypes.c_long.from_address(id(cursor) + offset)
        assert field.value == cursor.rowcount
        field.value = count

    def roll_back(self) -> None:
        self.raw.rollback()
        # Under autocommit the driver sends nothing, although the application has said BEGIN.
        if self.reports_transaction():
            self.raw.cursor().execute("ROLLBACK")

    def interrupt(self) -> None:
        self.raw.cancel()


def install(psycopg2: Any) -> None:
    tap, connection, cursor = (
        Tap(Connection),
        psycopg2.extensions.connection,
        psycopg2.extensions.cursor,
    )
    tap.statements(cursor, "execute", "executemany", "copy_expert")
    tap.calls(cursor, "callproc", "copy_from")
    tap.calls(cursor, "copy_to", sql="SELECT * FROM a_table -- copy_to")
    tap.endings(connection)
    tap.calls(connection, "lobject")
    tap.calls(connection, "tpc_commit", kind="commit")
    tap.calls(connection, "tpc_rollback", "reset", kind="rollback")
    tap.fetches(cursor)
