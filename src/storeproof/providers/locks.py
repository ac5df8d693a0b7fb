"""What a backend tells a search: which sessions wait for locks, and which statements commute."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from storeproof.observe.operations import TrackedConnection

Waits = dict[int, set[int] | None]
"""For each waiting session, those that it waits for; None where the server does not say."""


EVERY_TABLE = frozenset("*")
CLOCK = frozenset(["(the clock)"])
"""Among the locks of whatever reads the time, since two readings show which came first."""


class Table(NamedTuple):
    locks: frozenset[str] = EVERY_TABLE
    """What a write to it may lock or check, itself included."""
    changes: frozenset[str] = EVERY_TABLE
    """What a write to it may change, by cascades too."""


@dataclass(frozen=True)
class Catalog:
    """A namespace's tables.

    Names are in lower case. A statement that names no plain table conflicts with all others.
    """

    tables: Mapping[str, Table] = field(default_factory=dict)
    opaque: Collection[str] = ()
    """Views, functions, sequences, and tables with triggers: whatever may do more than it says."""
    hides_uncommitted: bool = False
    """Whether a plain read never sees, delays or waits for a write that is not committed."""
    is_one_table: bool = False
    """Whether the database is locked as a whole, so that names do not matter."""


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
