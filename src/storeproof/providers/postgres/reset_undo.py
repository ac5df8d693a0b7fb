"""PostgreSQL: the statements that undo what a test did."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from storeproof.providers.postgres.reset_state import (
    EMPTY,
    USER_SCHEMAS,
    CountsByTable,
    Layout,
    checksum,
)
from storeproof.providers.sql.admin import AdminConnection
from storeproof.providers.sql.reset import NeedsRebuild

_ON_INSERT, _ON_DELETE = 4, 8
_ENABLE = {"O": "ENABLE", "A": "ENABLE ALWAYS", "R": "ENABLE REPLICA"}
# In an order that needs no CASCADE, which could reach outside the namespace.
_DROPPABLE = ("view", "materialized view", "table", "sequence", "procedure", "function", "type")
_OBJECTS = (
    "(SELECT classid, objid FROM pg_depend"
    f" WHERE refclassid = 'pg_namespace'::regclass AND refobjid IN {USER_SCHEMAS}"
    f" UNION SELECT tableoid, oid FROM pg_namespace WHERE oid IN {USER_SCHEMAS}) AS objects"
)


@dataclass(frozen=True)
class UndoStatements:
    silence: list[str]
    """Turns triggers off."""
    delete: str
    """Also sets sequences. $1 is the last transaction whose rows are seeds."""
    refill: list[str]
    """Puts seeds back, and turns the triggers on again."""
    refilled: list[int]


class Undo:
    """Remembers the seeds, and what would get in the way of putting them back."""

    def __init__(
        self, session: AdminConnection, layout: Layout, counts: CountsByTable, replica: bool
    ) -> None:
        if any(counts.get(oid, EMPTY).new for oid in layout.tables):
            raise NeedsRebuild("a table has rows so old that they would pass for a test's")
        self._layout = layout
        self._counts = counts
        seeded = [oid for oid in layout.tables if oid in counts and oid not in layout.views]
        self._inserts = {oid: self._insert(session, oid) for oid in seeded}
        self._contents = {oid: self._content(session, oid) for oid in seeded}

        in_scope = f"IN (SELECT oid FROM pg_class WHERE relnamespace IN {USER_SCHEMAS})"
        firing = "('A', 'R')" if replica else "('A', 'O')"
        self._triggers: dict[int, list[tuple[str, int, str]]] = defaultdict(list)
        for oid, *trigger in session.run(
            "SELECT tgrelid, quote_ident(tgname), tgtype, tgenabled FROM pg_trigger"
            f" WHERE NOT tgisinternal AND tgenabled IN {firing} AND tgrelid {in_scope}"
        ):
            self._triggers[oid].append(tuple(trigger))
        self.has_side_effects = bool(self._triggers) or session.value(
            "SELECT EXISTS (SELECT FROM pg_rewrite WHERE ev_type <> '1'"
            f" AND ev_enabled IN {firing} AND ev_class {in_scope})"
        )
        self._objects = session.value(f"SELECT array_agg(classid || ' ' || objid) FROM {_OBJECTS}")
        self._children: dict[int, set[int]] = defaultdict(set)
        keys = f"SELECT confrelid, conrelid FROM pg_constraint WHERE confrelid {in_scope}"
        for parent, child in [] if replica else session.run(keys):
            self._children[parent].add(child)

    def plan(self, changed: list[int], counts: CountsByTable) -> UndoStatements:
        tables, sequences = self._layout.tables, self._layout.sequences
        if any(oid < 0 or oid in self._layout.views for oid in changed):
            raise NeedsRebuild("the catalog, a large object or a materialised view changed")
        refilled = [
            oid
            for oid in changed
            if oid in self._inserts and counts.get(oid, EMPTY).old != self._counts[oid].old
        ]
        # The list grows as it is read: seeds that refer to rewritten seeds must go with them.
        for oid in refilled:
            refilled += self._children[oid] & self._inserts.keys() - set(refilled)
        emptied = sorted({*refilled, *(oid for oid in changed if oid in tables)})

        only_new = " WHERE age(xmin) < age($1)"
        deletes = [
            f"DELETE FROM ONLY {tables[oid]}"
            + (only_new if oid in self._inserts and oid not in refilled else "")
            for oid in emptied
        ]
        setvals = [
            f"setval({oid}::oid, {self._counts[oid].old}, {bool(self._counts[oid].new)})"
            for oid in changed
            if oid in sequences
        ]
        triggers = [
            (tables[oid], name, enabled)
            for oid in emptied
            for name, events, enabled in self._triggers.get(oid, ())
            if events & _ON_DELETE or (events & _ON_INSERT and oid in refilled)
        ]
        silence = [
            f"ALTER TABLE ONLY {table} DISABLE TRIGGER {name}" for table, name, _ in triggers
        ]
        refill = [_together([self._inserts[oid] for oid in refilled], "")] if refilled else []
        refill.append("SET CONSTRAINTS ALL IMMEDIATE")
        refill += [
            f"ALTER TABLE ONLY {table} {_ENABLE[enabled]} TRIGGER {name}"
            for table, name, enabled in triggers
        ]
        return UndoStatements(
            silence,
            _together(deletes, f"cardinality(ARRAY[{', '.join(setvals)}]::int8[])"),
            refill,
            refilled,
        )

    def drop_additions(self, session: AdminConnection) -> list[str]:
        """Drops what the build did not have, such as the tables that a store made for itself.

        Not by its transaction id, which looks new again after 2^31 transactions.
        """
        found = dict(
            session.run(
                "SELECT type, string_agg(identity, ', ')"
                f" FROM (SELECT * FROM {_OBJECTS} WHERE classid || ' ' || objid"
                " NOT IN (SELECT unnest(%s::text[])) OFFSET 0) AS new,"
                " pg_identify_object(classid, objid, 0) GROUP BY type",
                self._objects,
            )
        )
        if not found or found.keys() - {*_DROPPABLE, "schema"}:
            raise NeedsRebuild("the test added more than tables, views, types or functions")
        kinds = [kind for kind in (*_DROPPABLE, "schema") if kind in found]
        return [f"DROP {kind} IF EXISTS {found[kind]}" for kind in kinds]

    def check_seeds(self, session: AdminConnection, tables: Collection[int]) -> None:
        for oid in tables:
            if self._content(session, oid) != self._contents[oid]:
                raise NeedsRebuild(f"the seeds of {self._layout.tables[oid]} came back different")

    def _insert(self, session: AdminConnection, oid: int) -> str:
        table = self._layout.tables[oid]
        columns, rows = session.run(
            "SELECT (SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute"
            f" WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped AND attgenerated = ''),"
            f" quote_literal(array_agg(ROW(t.*))::text) FROM ONLY {table} AS t"
        )[0]
        return (
            f"INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE"
            f" SELECT {columns} FROM unnest({rows}::{table}[])"
        )

    def _content(self, session: AdminConnection, oid: int) -> object:
        return session.run(checksum(self._layout.tables[oid]))


def _together(writes: list[str], values: str) -> str:
    """One statement, at whose end foreign keys are checked: cycles need no order."""
    steps = ", ".join(f"step{number} AS ({write})" for number, write in enumerate(writes))
    return f"WITH {steps} SELECT {values}" if writes else f"SELECT {values}"
