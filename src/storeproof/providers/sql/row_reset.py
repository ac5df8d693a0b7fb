"""A reset in plain SQL, for a product whose internals we do not rely on.

It deletes the rows of the tables that changed, children first, and puts back seeds and counters.
It undoes no DDL. A backend gives only the SQL, and any error or difference leads to a rebuild.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any, ClassVar, NamedTuple

from storeproof.concurrency.threads import poll_while
from storeproof.providers.sql.admin import AdminConnection
from storeproof.providers.sql.reset import (
    CLEAN,
    DISCONNECT_SECONDS,
    NeedsRebuild,
    Restored,
    ServerRestorer,
)
from storeproof.providers.sql.server import ServerProvider

END_SECONDS = 5
Rows = list[tuple[Any, ...]]
Counters = dict[str, tuple[object, str]]
"""By name: a counter's state, and the statement that would bring it back to that state."""


class Conversion(NamedTuple):
    """The SQL that carries a column's values exactly, where the driver alone would not."""

    read: str = "{}"
    """Of the column's name."""
    write: str = "{}"
    """Of the marker for a value that `read` gave."""


@dataclass
class _Table:
    columns: dict[str, Conversion] = field(default_factory=dict)
    kinds: set[str] = field(default_factory=set)
    children: set[str] = field(default_factory=set)
    seeds: Rows = field(default_factory=list)


class RowRestorer(ServerRestorer):
    """Resets by deleting rows and inserting the seeds again.

    Its queries give names as SQL takes them: quoted, and with their schema if they need it.
    """

    provider: ServerProvider
    short_waits: ClassVar[str]
    """Makes the session give up soon on a lock."""
    catalog_queries: ClassVar[Sequence[str]]
    """Between them, they show any DDL. No write and no restart of a counter changes their rows."""
    unusual_query: ClassVar[str]
    """Names whatever makes DELETE or INSERT do more or less than it says, such as a trigger."""
    columns_query: ClassVar[str]
    """Table, column and kind: `plain`, `identity`, a key of `conversions`, or else `inexact`.

    The driver may alter an inexact value. The query leaves out computed columns.
    """
    conversions: ClassVar[Mapping[str, Conversion]] = {}
    keys_query: ClassVar[str]
    """The child and the parent of each foreign key."""
    marker: ClassVar[str] = "%s"
    from_dual: ClassVar[str] = ""

    def _lock(self, tables: Collection[str]) -> None:
        """Takes and frees an exclusive lock on each, which fails if it has uncommitted writes."""
        raise NotImplementedError

    def _counters(self) -> Counters:
        raise NotImplementedError

    def _busy(self) -> list[Any]:
        """The sessions with a transaction or a lock that are ours to end."""
        return []

    def _end(self, session: Any) -> None:
        raise NotImplementedError

    def _insert(self, name: str, has_identity: bool, statement: str, rows: Rows) -> None:
        for row in rows:
            self.session.run(statement, *row)

    def remember(self) -> None:
        if unusual := self.session.column(self.unusual_query):
            raise NeedsRebuild(f"{unusual[0]} may change what a DELETE or an INSERT does")
        tables = defaultdict[str, _Table](_Table)
        for name, column, kind in self.session.run(self.columns_query):
            tables[name].columns[column] = self.conversions.get(kind, Conversion())
            is_exact = kind in ("plain", "identity", *self.conversions)
            tables[name].kinds.add(kind if is_exact else "inexact")
        self._tables = dict(tables)
        for child, parent in self.session.run(self.keys_query):
            if child not in tables or parent not in tables:
                raise NeedsRebuild(f"the key from {child} to {parent} leaves the namespace")
            tables[parent].children |= {child} - {parent}
        for name in self._filled():
            if "inexact" in tables[name].kinds:
                raise NeedsRebuild(f"the seeds of {name} may not be copied exactly")
            tables[name].seeds = self._rows(name)
        self._built_catalog, self._built_counters = self._catalog(), self._counters()
        super().remember()

    def end_leaks(self, idle: Sequence[Any]) -> list[str]:
        try:
            busy = poll_while(self._busy, DISCONNECT_SECONDS)
        except self.session.Error as error:
            if self.provider.is_lost(error):
                raise
            return []  # The login may not see other sessions. `_lock` still notices their writes.
        for session in busy:
            with suppress(self.session.Error):  # It may have ended by itself.
                self._end(session)
        if busy and poll_while(self._busy, END_SECONDS):
            raise NeedsRebuild("a connection that the test left could not be ended")
        return [f"on the server's session {session}" for session in busy]

    def restore(self) -> Restored:
        if self._catalog() != self._built_catalog:
            raise NeedsRebuild("the test ran DDL")
        if self._tables:
            self._lock(self._tables)
        filled = self._filled()
        if changed := self._changed(filled):
            self._refill(changed, filled)
            if left := self._changed(self._filled()):
                raise NeedsRebuild(f"{min(left)} still differs")
        now = self._counters()
        moved = [built[1] for name, built in self._built_counters.items() if now[name] != built]
        for statement in moved:
            self.session.run(statement)
        if moved and (self._counters(), self._catalog()) != (
            self._built_counters,
            self._built_catalog,
        ):
            raise NeedsRebuild("a counter did not go back")
        return Restored.ROWS

    def digest(self) -> object | None:
        if self._catalog() == self._built_catalog:
            changed = self._changed(self._filled())
            if not any("inexact" in self._tables[name].kinds for name in changed):
                return {name: _comparable(self._rows(name)) for name in changed} or CLEAN
        return super().digest()

    def _connect(self) -> AdminConnection:
        session = self.provider.enter(self.namespace)
        session.run(self.short_waits)
        return session

    def _catalog(self) -> list[list[str]]:
        return [_comparable(self.session.run(query)) for query in self.catalog_queries]

    def _filled(self) -> set[str]:
        names = list(self._tables)
        probes = " UNION ALL ".join(
            f"SELECT {number}{self.from_dual} WHERE EXISTS (SELECT 1 FROM {name})"
            for number, name in enumerate(names)
        )
        return {names[int(number)] for number in self.session.column(probes)} if names else set()

    def _rows(self, name: str) -> Rows:
        columns = (one.read.format(column) for column, one in self._tables[name].columns.items())
        return self.session.run(f"SELECT {', '.join(columns)} FROM {name}")

    def _changed(self, filled: set[str]) -> set[str]:
        """Seeds are compared here, since the server would compare by its collation."""
        return {
            name
            for name, table in self._tables.items()
            if (
                _comparable(self._rows(name)) != _comparable(table.seeds)
                if table.seeds
                else name in filled
            )
        }

    def _refill(self, changed: set[str], filled: set[str]) -> None:
        """Empties and refills the changed tables.

        It includes every table that refers to them, whose rows would block the DELETE or go with
        it.
        """
        used = filled | changed
        children: dict[str, set[str]] = {}
        waiting = set(changed)
        while waiting:
            name = waiting.pop()
            children[name] = self._tables[name].children & used
            waiting |= children[name] - children.keys()
        try:
            order = list(TopologicalSorter(children).static_order())
        except CycleError:
            raise NeedsRebuild("tables with rows refer to each other") from None
        for name in order:
            self.session.run(f"DELETE FROM {name}")
        for name in reversed(order):
            if (table := self._tables[name]).seeds:
                values = ", ".join(
                    one.write.format(self.marker.format(number))
                    for number, one in enumerate(table.columns.values(), 1)
                )
                statement = f"INSERT INTO {name} ({', '.join(table.columns)}) VALUES ({values})"
                self._insert(name, "identity" in table.kinds, statement, table.seeds)


def _comparable(rows: Rows) -> list[str]:
    return sorted(map(repr, rows))
