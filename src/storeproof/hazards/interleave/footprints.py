"""What each turn touched in the database, and so which turns commute. In doubt, none do."""

from collections.abc import Iterable
from dataclasses import dataclass

from storeproof.hazards.stepping.model import Step
from storeproof.observe.operations import TrackedConnection
from storeproof.observe.sql import functions
from storeproof.providers.locks import CLOCK, EVERY_TABLE, Catalog, Table


@dataclass(frozen=True)
class Footprint:
    reads: frozenset[str] = frozenset()
    locks: frozenset[str] = frozenset()
    """Taken, waited for or freed."""
    publishes: frozenset[str] = frozenset()
    """The tables in which another actor's read can now find something else."""
    is_opaque: bool = False

    def __or__(self, other: "Footprint") -> "Footprint":
        return Footprint(
            self.reads | other.reads,
            self.locks | other.locks,
            self.publishes | other.publishes,
            self.is_opaque or other.is_opaque,
        )

    def commutes_with(self, other: "Footprint") -> bool:
        return not (
            self.is_opaque
            or other.is_opaque
            or _meet(self.locks, other.locks)
            or _meet(self.reads, other.publishes)
            or _meet(self.publishes, other.reads)
        )


NOTHING, OPAQUE = Footprint(), Footprint(is_opaque=True)


def _meet(one: frozenset[str], other: frozenset[str]) -> bool:
    return bool(one and other and (one & other or EVERY_TABLE & (one | other)))


class Footprints:
    """Works out what each step touches. It must be given the steps of one order, in that order."""

    def __init__(self, catalog: Catalog) -> None:
        self.is_reliable = True
        """False once a step has shown that more than footprints decide what happens."""
        self._catalog = catalog
        self._open: dict[TrackedConnection, tuple[int, Footprint]] = {}
        """Whose transaction each connection is in, and what its commit would do."""

    def of(self, actor: int, step: Step) -> Footprint:
        connection = step.connection
        # `db.step` and proxies mean shared memory, which the code around any step may touch.
        self.is_reliable &= connection is not None
        if connection is None or step.statement is None or step.is_elsewhere:
            return OPAQUE
        owner, held = (self._open.pop(connection, None) if step.was_open else None) or (actor, None)
        # Which of two transactions fails can depend on the order of their reads.
        self.is_reliable &= owner == actor and not step.failed and not step.statement.is_ddl
        now = NOTHING
        if step.kind != "statement":
            now = held or (NOTHING if step.private else OPAQUE)
        elif step.statement.effect != "private":
            now, at_commit = self._of_statement(step)
            if step.leaves_open and held is None:
                now |= Footprint(reads=EVERY_TABLE)  # It may take the transaction's snapshot.
            held = (held or NOTHING) | at_commit
            if not step.leaves_open:
                now |= held
        if step.leaves_open and held:
            self._open[connection] = actor, held
        else:
            self._open.pop(connection, None)
        return now

    def _of_statement(self, step: Step) -> tuple[Footprint, Footprint]:
        """What it does now, and what the end of its transaction will do because of it."""
        catalog, statement = self._catalog, step.statement
        assert statement is not None
        words = step.words
        names = EVERY_TABLE if catalog.is_one_table else frozenset(words & catalog.tables.keys())
        is_known = bool(names) and not any(word in catalog.opaque for word in words)
        is_known &= catalog.is_one_table or step.tables <= names
        if not (is_known and step.is_query) or statement.calls_functions or statement.is_several:
            return OPAQUE, OPAQUE
        clock = frozenset[str]() if statement.words.isdisjoint(functions.CLOCK) else CLOCK
        if statement.effect == "read":
            # Where readers hold locks, the end of their transaction frees those.
            holds = not catalog.hides_uncommitted or (catalog.is_one_table and step.leaves_open)
            return Footprint(names, clock), Footprint(reads=names) if holds else NOTHING
        tables = [catalog.tables.get(name, Table()) for name in names]
        locks = _union(table.locks for table in tables)
        changes = _union(table.changes for table in tables if statement.effect == "write")
        at_once = frozenset[str]() if catalog.hides_uncommitted else EVERY_TABLE
        return Footprint(names, locks | clock, at_once), Footprint(
            frozenset(), locks, changes | at_once
        )


def _union(sets: Iterable[frozenset[str]]) -> frozenset[str]:
    return frozenset[str]().union(*sets)
