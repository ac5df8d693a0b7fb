"""What a backend can say about its sessions' waits for locks."""

from collections.abc import Collection

from storeproof.observe.operations import TrackedConnection
from storeproof.providers.catalog import Catalog

Waits = dict[int, set[int] | None]
"""For each waiting session, those that it waits for; None where the server does not say."""


class Locks:
    """Knows nothing. A provider subclasses it, and gives an instance from `Provider.locks`."""

    session_query: str | None = None
    """Gives a connection's session number, where `session_from_driver` does not."""

    def session_from_driver(self, connection: TrackedConnection) -> int | None:
        return connection.session_from_driver()

    def waits(self, sessions: Collection[int]) -> Waits | None:
        """Those of the sessions that wait for a lock now. None, or an error, if it cannot say."""
        return None

    def may_be_waiting(self, session: int) -> bool:
        """Whether a session that `waits` leaves out shows some weaker sign of a wait."""
        return False

    def catalog(self) -> Catalog:
        """The namespace's tables, as they are now."""
        return Catalog()

    def cancel(self, connection: TrackedConnection) -> None:
        """Ends the statement that is running. It is called from another thread."""
        connection.interrupt()

    def close(self) -> None:
        """Closes any connection of its own. It opens another when it needs one."""
