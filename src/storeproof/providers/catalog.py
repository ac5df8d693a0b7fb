"""What a backend says of its tables, so that a search can tell which statements commute."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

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
    """Names are in lower case. A statement that names no plain table conflicts with all others."""

    tables: Mapping[str, Table] = field(default_factory=dict)
    opaque: Collection[str] = ()
    """Views, functions, sequences, and tables with triggers: whatever may do more than it says."""
    hides_uncommitted: bool = False
    """Whether a plain read never sees, delays or waits for a write that is not committed."""
    is_one_table: bool = False
    """Whether the database is locked as a whole, so that names do not matter."""
