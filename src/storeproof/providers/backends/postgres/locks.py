"""PostgreSQL: who waits for whom."""

from collections.abc import Callable

from storeproof.observe.operations import TrackedConnection
from storeproof.providers.backends.postgres.catalog import read_catalog
from storeproof.providers.locks import Catalog
from storeproof.providers.sql.admin import AdminConnection
from storeproof.providers.sql.locks import ServerLocks


class PostgresLocks(ServerLocks):
    session_query = "SELECT pg_backend_pid()"
    waits_query = (
        "SELECT pid, unnest(pg_blocking_pids(pid) || pg_safe_snapshot_blocking_pids(pid))"
        " FROM unnest(ARRAY[{sessions}]) AS pid"
    )

    def __init__(
        self,
        connect: Callable[[], AdminConnection],
        enter: Callable[[], AdminConnection],
        behind_proxy: bool,
    ) -> None:
        super().__init__(connect, enter)
        self._behind_proxy = behind_proxy

    def session_from_driver(self, connection: TrackedConnection) -> int | None:
        """Gives the driver's session number, except behind a proxy, which makes up its own."""
        return None if self._behind_proxy else connection.session_from_driver()

    def catalog(self) -> Catalog:
        with self._enter() as inside:
            return read_catalog(inside)

    def cancel(self, connection: TrackedConnection) -> None:
        if connection.session is None:
            connection.interrupt()
        else:
            self.query(f"SELECT pg_cancel_backend({connection.session:d})")
