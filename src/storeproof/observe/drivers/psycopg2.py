"""psycopg2."""

from typing import Any

from storeproof.observe.locations import Location
from storeproof.observe.operations import TrackedConnection
from storeproof.observe.taps import Tap

_IDLE, _UNKNOWN = 0, 4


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
