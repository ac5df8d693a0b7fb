"""MySQL and MariaDB: who waits. Neither says reliably for whom."""

import re
from collections.abc import Collection
from functools import cached_property

from storeproof.observe.operations import TrackedConnection
from storeproof.providers.locks import Catalog, Table, Waits
from storeproof.providers.sql.locks import ServerLocks


class MySqlLocks(ServerLocks):
    session_query = "SELECT CONNECTION_ID()"

    def waits(self, sessions: Collection[int]) -> Waits:
        if self._is_mariadb:
            # information_schema.innodb_trx is a cache, which is not refreshed while it is polled.
            return dict.fromkeys(innodb_waiters(self.query("SHOW ENGINE INNODB STATUS")[0][2]))
        # MySQL's InnoDB status leaves out a transaction that has only read, even one that waits.
        # The thread named for a row lock is whichever last made or moved it, so the waiter is
        # found by its transaction's lock on the table.
        rows = self.query(
            "SELECT processlist_id, EXISTS (SELECT 1 FROM performance_schema.data_lock_waits"
            " JOIN performance_schema.data_locks l"
            " ON engine_transaction_id = requesting_engine_transaction_id"
            " WHERE lock_type = 'TABLE' AND l.thread_id = t.thread_id)"
            " FROM performance_schema.threads t"
            f" WHERE processlist_id IN ({', '.join(map(str, sessions))}, CONNECTION_ID())"
        )
        if not rows:
            raise LookupError("performance_schema is off")
        return {session: None for session, waits in rows if waits}

    def may_be_waiting(self, session: int) -> bool:
        """Looks at the session's state.

        A wait for GET_LOCK or a table shows only as a state, which outlasts the wait.
        """
        rows = self.query(f"SELECT state FROM information_schema.processlist WHERE id = {session}")
        return any(re.fullmatch(r"User lock|Waiting for .* lock", row[0] or "") for row in rows)

    def catalog(self) -> Catalog:
        """Lists the tables.

        A read may lock or see uncommitted rows, so only reads commute, with each other.
        """
        with self._enter() as inside:
            names = inside.run(
                "SELECT LOWER(table_name), table_type = 'BASE TABLE' FROM information_schema.tables"
                " WHERE table_schema = DATABASE() UNION ALL SELECT LOWER(routine_name), 0"
                " FROM information_schema.routines WHERE routine_schema = DATABASE()"
            )
        opaque = {name for name, is_plain in names if not is_plain}
        opaque |= {"information_schema", "performance_schema", "is_free_lock", "is_used_lock"}
        return Catalog({name: Table() for name, is_plain in names if is_plain}, opaque)

    def cancel(self, connection: TrackedConnection) -> None:
        if connection.session is not None:
            self.query(f"KILL QUERY {connection.session:d}")

    @cached_property
    def _is_mariadb(self) -> bool:
        return "mariadb" in self.query("SELECT VERSION()")[0][0].casefold()


def innodb_waiters(status: str) -> list[int]:
    # The report of the latest deadlock, which comes earlier, also says LOCK WAIT.
    transactions = status.partition("\nLIST OF TRANSACTIONS FOR EACH SESSION:")[2]
    found = re.findall(r"^LOCK WAIT .*\n(?:MariaDB|MySQL) thread id (\d+),", transactions, re.M)
    return [int(session) for session in found]
