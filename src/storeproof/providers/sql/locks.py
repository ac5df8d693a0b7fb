"""Asks a SQL server about waits, on a connection of Storeproof's own."""

from collections.abc import Callable, Collection
from typing import Any

from storeproof.providers.locks import Locks, Waits
from storeproof.providers.sql.admin import AdminConnection


class ServerLocks(Locks):
    waits_query = ""
    """Gives each waiter among `{sessions}`, and the session that it waits for or NULL."""

    def __init__(
        self, connect: Callable[[], AdminConnection], enter: Callable[[], AdminConnection]
    ) -> None:
        """`enter` connects to the namespace, as a test would."""
        self._enter = enter
        self._connect = connect
        self._admin: AdminConnection | None = None

    def waits(self, sessions: Collection[int]) -> Waits:
        waits: Waits = {}
        listed = ", ".join(f"{session:d}" for session in sessions)
        for waiter, holder in self.query(self.waits_query.format(sessions=listed)):
            holders = waits.get(int(waiter)) or set()
            waits[int(waiter)] = {*holders, int(holder)} if holder else None
        return waits

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        if self._admin is not None:
            try:
                return self._admin.run(sql)
            except self._admin.Error:  # A test may have ended the connection.
                self.close()
        self._admin = self._connect()
        return self._admin.run(sql)

    def close(self) -> None:
        admin, self._admin = self._admin, None
        if admin:
            admin.close()
