"""Keeps mutants to databases that are Storeproof's or scratch, and follows what a run changes."""

import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from weakref import WeakKeyDictionary

from storeproof.mutation.events import Event, Lasting, Stopped
from storeproof.observe.access import Access, KnownDatabases
from storeproof.observe.callers import is_connection_set_up, source_line
from storeproof.observe.dispatch import own_work
from storeproof.observe.locations import Location
from storeproof.observe.operations import Operation, TrackedConnection
from storeproof.problems import StoreproofError

_CURE = (
    'Let Storeproof lend the database: env = { DATABASE_URL = "{url}" } or django = '
    '"mysite.settings" in [tool.storeproof.app]. Or have the tests create their own, in memory or '
    "under tmp_path. If an earlier test run left this one, delete it first. One that tests only "
    "read may go under `allow` in [tool.storeproof], and gets no mutants."
)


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
        self, databases: Callable[[], KnownDatabases], folder: Path, post: Callable[[Event], None]
    ) -> None:
        self.changes = Changes()
        self.has_refused = False
        self._databases = databases
        self._folder = folder.resolve()
        self._post = post
        self._lasting: set[Location] = set()
        self._known = WeakKeyDictionary[TrackedConnection, tuple[object, list[Access]]]()

    def admit(self, operation: Operation) -> bool:
        """Whether it may be mutated. Raises if the tests work in a database that is not theirs."""
        __tracebackhide__ = True
        connection, statement = operation.connection, operation.statement
        if operation.kind != "statement" or not statement.uses_tables:
            known = self._known.get(connection)
            return known is not None and all(map(_is_safe, known[1]))
        with own_work():
            accesses = [*self._of(connection), *self._named(operation)]
        if all(map(_is_safe, accesses)):
            if connection not in self.changes.used and connection.has_transaction():
                self.changes.inherited.update([connection] * connection.has_changed)
            self.changes.used[connection] = accesses
            return True
        foreign = [access.location for access in accesses if access.kind == "foreign"]
        # A suite reads the catalog and creates its scratch database from another one.
        reach = statement.reach
        is_server_work = (reach and (reach.created or reach.changes)) or (
            statement.only_reads_catalog
        )
        if foreign and not is_server_work and not is_connection_set_up():
            line = source_line()
            error = StoreproofError(
                "unsafe-to-mutate",
                f"{statement.verb}{f' at {line}' if line else ''} is for {foreign[0]}, which "
                "Storeproof did not hand out and this run did not create. A mutant can be an "
                "UPDATE with no WHERE, so nothing was sent to its tables.",
                _CURE,
            )
            self.has_refused = True
            self._post(Stopped(error.problem))
            raise error
        return False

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
        """Every attached database counts, where the guard needs only the one that matters most."""
        locations, known = connection.locations, self._known.get(connection)
        if known is None or known[0] is not locations:
            known = locations, [self._databases().of(location) for location in locations]
            self._known[connection] = known
            for access in known[1]:
                self._note_if_lasting(access)
        return known[1]

    def _named(self, operation: Operation) -> list[Access]:
        """The other databases that it names, as in `other.users`."""
        reach, databases = operation.statement.reach, self._databases()
        if not reach or not (names := {*reach.databases, *reach.switches}):
            return []
        here = self._of(operation.connection)[0]
        server = databases.server_of(here)
        if server and server.before_run:
            names = {name for name in server.before_run.databases if name.casefold() in names}
        others = [name for name in names if name.casefold() != here.location.database.casefold()]
        return [databases.of(replace(here.location, database=name)) for name in others]

    def _note_if_lasting(self, access: Access) -> None:
        location = access.location
        if access.kind != "scratch" or not location.database or location in self._lasting:
            return
        file, path = location.database * (location.family == "sqlite"), Path(location.database)
        is_temporary = path.is_relative_to(Path(tempfile.gettempdir()).resolve()) and any(
            re.match(r"tmp\w{8}", part) for part in path.parts[-2:]
        )
        if not file or not (is_temporary or path.is_relative_to(self._folder)):
            self._lasting.add(location)
            self._post(Lasting(str(location), file))


def _is_safe(access: Access) -> bool:
    return access.kind in ("handed out", "scratch")
