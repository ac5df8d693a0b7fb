"""PostgreSQL: the statements that undo what a test did."""

from collections import defaultdict
from dataclasses import dataclass

from storeproof.providers.backends.postgres.reset.seeds import Difference, Seeds
from storeproof.providers.backends.postgres.reset.state import (
    EMPTY,
    USER_SCHEMAS,
    CountsByTable,
    Layout,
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
    delete: str
    """All there is to do if `before` is empty. $1 is the last transaction whose rows are seeds."""
    before: list[str]
    refill: str
    """Gives the table, ctid and text of each seed that it puts back."""
    after: list[str]
    differences: dict[int, Difference]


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
        self.seeds = {oid: Seeds(session, oid, layout.tables[oid]) for oid in seeded}

        in_scope = f"IN (SELECT oid FROM pg_class WHERE relnamespace IN {USER_SCHEMAS})"
        firing = "('A', 'R')" if replica else "('A', 'O')"
        self._triggers: dict[int, list[tuple[str, int, str]]] = defaultdict(list)
        for oid, *trigger in session.run(
            "SELECT tgrelid, quote_ident(tgname), tgtype, tgenabled FROM pg_trigger"
            f" WHERE NOT tgisinternal AND tgenabled IN {firing} AND tgrelid {in_scope}"
        ):
            self._triggers[oid].append(tuple(trigger))
        self.has_rules = session.value(
            "SELECT EXISTS (SELECT FROM pg_rewrite WHERE ev_type <> '1'"
            f" AND ev_enabled IN {firing} AND ev_class {in_scope})"
        )
        self.has_side_effects = self.has_rules or bool(self._triggers)
        self._objects = session.value(f"SELECT array_agg(classid || ' ' || objid) FROM {_OBJECTS}")
        self._children: dict[int, set[int]] = defaultdict(set)
        self._has_delete_action: set[int] = set()
        """The tables from which even a delete that is undone at once would reach other seeds."""
        keys = "SELECT confrelid, conrelid, confdeltype <> 'a' FROM pg_constraint WHERE confrelid"
        for parent, child, has_action in [] if replica else session.run(f"{keys} {in_scope}"):
            if child in self.seeds:
                self._children[parent].add(child)
                if has_action:
                    self._has_delete_action.add(parent)

    def plan(
        self, changed: list[int], differences: dict[int, Difference], built: int
    ) -> UndoStatements:
        """Plans the statements that undo the changes.

        A changed table that is not in `differences` has only gained rows.
        """
        tables, sequences = self._layout.tables, self._layout.sequences
        if any(oid < 0 or oid in self._layout.views for oid in changed):
            raise NeedsRebuild("the catalog, a large object or a materialised view changed")
        refilled = [oid for oid, difference in differences.items() if difference.missing]
        deletes_first = not self._has_delete_action.isdisjoint(refilled)
        # The list grows as it is read: seeds that refer to deleted seeds must go with them.
        for oid in refilled if deletes_first else ():
            differences = differences | {c: self.seeds[c].everything() for c in self._children[oid]}
            refilled += self._children[oid] - set(refilled)
        emptied = sorted({*differences, *(oid for oid in changed if oid in tables)})

        def deletes(last_seed: str) -> list[str]:
            only_new = f" WHERE age(xmin) < age({last_seed})"
            return [
                self.seeds[oid].delete(differences[oid])
                if oid in differences
                else f"DELETE FROM ONLY {tables[oid]}{only_new if oid in self.seeds else ''}"
                for oid in emptied
            ]

        setvals = ", ".join(
            f"setval({oid}::oid, {self._counts[oid].old}, {bool(self._counts[oid].new)})"
            for oid in changed
            if oid in sequences
        )
        setvals = f"SELECT cardinality(ARRAY[{setvals}]::int8[])"
        triggers = [
            (f"ALTER TABLE ONLY {tables[oid]}", name, _ENABLE[enabled])
            for oid in emptied
            for name, events, enabled in self._triggers.get(oid, ())
            if events & _ON_DELETE or (events & _ON_INSERT and oid in refilled)
        ]
        before = [f"{alter} DISABLE TRIGGER {name}" for alter, name, _ in triggers]
        after = [f"{alter} {enable} TRIGGER {name}" for alter, name, enable in triggers]
        if not differences and not triggers:
            return UndoStatements(_together(deletes("$1"), setvals), [], "", [], {})
        writes = deletes(f"'{built}'::xid")
        if deletes_first:
            before.append(_together(writes, "SELECT 1"))
            writes = []
        else:
            writes = [
                f"{delete} RETURNING 1" if oid in refilled else delete
                for oid, delete in zip(emptied, writes, strict=True)
            ]
        results = []
        for oid in refilled:
            # Reading the delete's result makes it run first, which frees the unique keys.
            deleted = f"(SELECT count(*) FROM step{emptied.index(oid)}) >= 0"
            results.append(f"SELECT {oid}::int8, * FROM step{len(writes)}")
            writes.append(
                self.seeds[oid].insert(differences[oid], "true" if deletes_first else deleted)
            )
        refill = _together(writes, " UNION ALL ".join(results) or "SELECT WHERE false")
        after.insert(0, "SET CONSTRAINTS ALL IMMEDIATE")
        return UndoStatements("", [*before, setvals], refill, after, differences)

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


def _together(writes: list[str], select: str) -> str:
    """Joins the writes into one statement.

    Foreign keys are checked at its end, so cycles need no order.
    """
    steps = ", ".join(f"step{number} AS ({write})" for number, write in enumerate(writes))
    return f"WITH {steps} {select}" if writes else select
