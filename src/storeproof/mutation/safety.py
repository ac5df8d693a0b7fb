"""Keeps mutants to databases that are Storeproof's or scratch, and follows what a run changes."""

import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from weakref import WeakKeyDictionary

from storeproof.launch.protocol import Event
from storeproof.mutation.events import Lasting
from storeproof.observe.dispatch import own_work
from storeproof.observe.guard.access import Access, KnownDatabases
from storeproof.observe.locations import Location
from storeproof.observe.operations import Operation, TrackedConnection
from storeproof.problems import Problem, problem

ADVICE = (
    'Let Storeproof lend the database: env = { DATABASE_URL = "{url}" } or django = '
    '"mysite.settings" in [tool.storeproof.app]. Or have the tests create their own, in memory or '
    "under tmp_path. If an earlier test run left this one, delete it first. One that tests only "
    "read may go under `allow` in [tool.storeproof], and gets no mutants."
)


def unsafe_to_mutate(refusal: Problem) -> Problem:
    """Words a refusal of the guard for a suite that was lent no database."""
    cause = f"{refusal.cause} A mutant can be an UPDATE with no WHERE, so nothing was sent."
    return problem("unsafe-to-mutate", cause, ADVICE)


@dataclass
class Changes:
    """What one run of a test did."""

    used: dict[TrackedConnection, list[Access]] = field(default_factory=dict)
    committed: set[TrackedConnection] = field(default_factory=set)
    uncommitted: set[TrackedConnection] = field(default_factory=set)
    inherited: set[TrackedConnection] = field(default_factory=set)
    """Those whose transaction was open before the run."""


class Safety:
    def __init__(
        self, databases: KnownDatabases, folder: Path, post: Callable[[Event], None]
    ) -> None:
        self.changes = Changes()
        self._databases = databases
        self._folder = folder.resolve()
        self._post = post
        self._lasting: set[Location] = set()
        self._known = WeakKeyDictionary[TrackedConnection, tuple[object, list[Access]]]()

    def admit(self, operation: Operation) -> bool:
        """Whether it may be mutated. The guard has already refused any foreign database."""
        connection, statement = operation.connection, operation.statement
        if operation.kind != "statement" or not statement.uses_tables:
            known = self._known.get(connection)
            return known is not None and all(map(_is_safe, known[1]))
        with own_work():
            accesses = [*self._of(connection), *self._named(operation)]
        if is_safe := all(map(_is_safe, accesses)):
            is_first_use = connection not in self.changes.used
            if is_first_use and connection.has_transaction() and connection.has_changed:
                self.changes.inherited.add(connection)
            self.changes.used[connection] = accesses
        return is_safe

    def note(self, operation: Operation) -> None:
        connection, changes = operation.connection, self.changes
        if operation.durable:
            changes.committed.add(connection)
            changes.used.setdefault(connection, self._known.get(connection, (None, []))[1])
        if operation.kind != "statement" or operation.statement.verb == "ROLLBACK":
            changes.uncommitted.discard(connection)
        elif operation.changed:
            changes.uncommitted.add(connection)

    def _of(self, connection: TrackedConnection) -> list[Access]:
        """Gives the access to each database of the connection, attached ones too."""
        locations, known = connection.locations, self._known.get(connection)
        if known is None or known[0] is not locations:
            known = locations, [self._databases.of(location) for location in locations]
            self._known[connection] = known
            for access in known[1]:
                self._note_if_lasting(access)
        return known[1]

    def _named(self, operation: Operation) -> list[Access]:
        """The other databases that it names, as in `other.users`."""
        if not (reach := operation.statement.reach):
            return []
        here = self._of(operation.connection)[0].location
        names = {*reach.databases, *reach.switches} - {here.database.casefold()}
        accesses = [self._databases.of(replace(here, database=name)) for name in names]
        # The guard has let the statement through, so a foreign name is no database's.
        return [access for access in accesses if access.kind != "foreign"]

    def _note_if_lasting(self, access: Access) -> None:
        location = access.location
        if access.kind != "scratch" or not location.database or location in self._lasting:
            return
        file = location.database if location.family == "sqlite" else ""
        path = Path(location.database)
        is_temporary = path.is_relative_to(Path(tempfile.gettempdir()).resolve()) and any(
            re.match(r"tmp\w{8}", part) for part in path.parts[-2:]
        )
        if not file or not (is_temporary or path.is_relative_to(self._folder)):
            self._lasting.add(location)
            self._post(Lasting(str(location), file))


def _is_safe(access: Access) -> bool:
    return access.kind in ("handed out", "scratch")
