"""PostgreSQL: tells which large tables nobody has written, without reading them.

The server counts the rows written to each table, by anyone. A session reports its share late: when
it ends, after some idle time, or (from version 15) when told to. So the counters are believed only
if every other session has just reported, or has done nothing since the tables were last verified.
"""

from collections.abc import Callable
from typing import Any

from storeproof.providers.backends.postgres.reset.state import DATABASE_OID

REPORT = "SELECT pg_backend_pid(), pg_stat_force_next_flush()"
# Autovacuum has no user. The state of another role's session is hidden, so it counts as busy.
_SESSIONS = (
    "SELECT pid, CASE state WHEN 'idle' THEN (date_part('epoch', state_change) * 1e6)::int8"
    " ELSE 0 END FROM pg_stat_get_activity(NULL)"
    f" WHERE datid = {DATABASE_OID} AND pid <> pg_backend_pid() AND usesysid IS NOT NULL"
)


class WriteCounters:
    def __init__(self, tables: list[int], is_supported: bool) -> None:
        self.tables = tables
        self.is_used = is_supported and bool(tables)
        self._counters = (
            "SELECT oid, pg_stat_get_tuples_inserted(oid) + pg_stat_get_tuples_updated(oid)"
            " + pg_stat_get_tuples_deleted(oid), current_setting('track_counts')::bool::int,"
            f" coalesce(date_part('epoch', pg_stat_get_db_stat_reset_time({DATABASE_OID})) * 1e6,"
            f" 0)::int8 FROM unnest(ARRAY{tables}::oid[]) AS oid"
        )
        self._verified: dict[int, tuple[int, int]] = {}
        """By table: its counter, and when the counters were last set to zero."""
        self._idle: set[tuple[int, int]] = set()
        self.reported: set[int] = set()
        """The sessions that have reported during this reset."""

    def ask_to_report(self, connection: Any) -> None:
        """Makes an idle connection of psycopg or psycopg2 report its counts of writes."""
        if hasattr(connection, "pgconn"):
            result = connection.pgconn.exec_(REPORT.encode())
            self.reported.update(int(result.get_value(row, 0)) for row in range(result.ntuples))
            return
        with connection, connection.cursor() as cursor:
            cursor.execute(REPORT)
            (process, _) = cursor.fetchone()
        self.reported.add(process)

    def suspects(self, query: Callable[[str], list[list[int]]]) -> list[int]:
        """The tables that may have been written. The caller must verify each of them."""
        if not self.is_used:
            return self.tables
        # Sessions first: one that ends between the two queries has reported by the second.
        sessions = {(pid, idle_since) for pid, idle_since in query(_SESSIONS)}
        if any(pid not in self.reported for pid, _ in sessions - self._idle):
            self.forget()
        self._idle = {(pid, idle_since) for pid, idle_since in sessions if idle_since}
        before, rows = self._verified, query(self._counters)
        self._verified = {oid: (writes, zeroed) for oid, writes, is_on, zeroed in rows if is_on}
        return [
            oid
            for oid in self.tables
            if oid not in before.keys() & self._verified.keys()
            or before[oid] != self._verified[oid]
        ]

    def expect(self, table: int, own_writes: int) -> None:
        if table in self._verified:
            writes, zeroed = self._verified[table]
            self._verified[table] = writes + own_writes, zeroed

    def forget(self, *tables: int) -> None:
        """Marks tables as not verified: all of them, if none is given."""
        for table in tables or self.tables:
            self._verified.pop(table, None)
