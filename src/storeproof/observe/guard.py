"""Refuses, before it is sent, a statement that could reach what Storeproof did not create."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from storeproof.observe.access import Access, HandedOut, KnownDatabases
from storeproof.observe.callers import CALLER, EndsThreadQuietly, source_line
from storeproof.observe.dispatch import Send, intercepting, own_work
from storeproof.observe.drivers import install
from storeproof.observe.locations import Location
from storeproof.observe.operations import Operation, Sending
from storeproof.observe.sql.reach import UNKNOWN, Reach, ServerObject
from storeproof.problems import StoreproofError

_USE_THE_TESTS = "Give the application the test's database: db.engine, db.url or db.dsn."
_USE_THE_SCHEMAS = (
    "Use db.engine or db.url in a `schema` function, and op.get_bind() in a migration."
)


class LateWrite(StoreproofError, EndsThreadQuietly):
    """Raised in a thread that outlived its test."""


class Guard:
    def __init__(self, databases: KnownDatabases) -> None:
        self.databases = databases
        self.test: str | None = None
        """The test that is running. Threads that any other started may no longer write."""
        self.late_writes: list[tuple[str, StoreproofError]] = []
        """Each with the test that started the thread."""
        self.is_on = False
        self.advice = _USE_THE_TESTS
        self._building: HandedOut | None = None
        self._refusals: list[StoreproofError] = []

    @contextmanager
    def guarding(self, building: HandedOut | None = None) -> Iterator[None]:
        """Raises the block's first refusal, even if the application swallowed it.

        While a schema is `building` a namespace, the others are refused too.
        """
        __tracebackhide__ = True
        install()
        earlier = self.is_on, self._building, self._refusals
        self.is_on, self._building, self._refusals = True, building, []
        refusals = self._refusals
        try:
            with intercepting("guard", self):
                yield
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            if refusals and error not in refusals:
                raise refusals[0] from error
            raise
        finally:
            self.is_on, self._building, self._refusals = earlier
        if refusals:
            raise refusals[0]

    @contextmanager
    def suspended(self) -> Iterator[None]:
        was_on, self.is_on = self.is_on, False
        try:
            yield
        finally:
            self.is_on = was_on

    def __call__(self, send: Send, operation: Operation) -> Sending:
        __tracebackhide__ = True
        starter, reach = CALLER.get().test, operation.statement.reach
        access = operation.connection.access
        stays_in_namespace = access and access.namespace and not reach and not self._building
        if starter and starter != self.test and is_background_thread():
            self._check_late(operation, starter)
        elif not stays_in_namespace and self.is_on and operation.kind in ("statement", "prepare"):
            if refusal := self._refusal(operation):
                self._refusals.append(refusal)
                raise refusal
        return (
            self._creating(send, operation, reach) if reach and reach.created else send(operation)
        )

    def refuse_connection(self, location: Location) -> None:
        """For a schema, which has no reason even to connect anywhere else."""
        __tracebackhide__ = True
        with own_work():
            access = self.databases.of(location)
        if access.kind == "scratch" or self._is_off_limits(access):
            self._refusals.append(self._foreign(location, "A connection"))
            raise self._refusals[-1]

    def _creating(self, send: Send, operation: Operation, reach: Reach) -> Sending:
        __tracebackhide__ = True
        yield from send(operation)
        # A block may have caught the error that says that the object was there already.
        if operation.statement.verb == "CREATE":
            location = self.databases.of_connection(operation.connection).location
            self.databases.note_created(location, reach.created)

    def _refusal(self, operation: Operation) -> StoreproofError | None:
        access = self.databases.of_connection(operation.connection)
        statement, reach = operation.statement, operation.statement.reach
        # These two are how a connection leaves a database.
        is_leaving = statement.verb == "DETACH" or (
            statement.verb == "USE" and statement.is_control
        )
        if self._is_off_limits(access) and not is_leaving:
            return self._foreign(access.location, statement.verb)
        if reach is None:
            return None
        server = self.databases.server_of(access)
        existing = server.before_run.databases if server and server.before_run else []
        named = [name for name in existing if name.casefold() in reach.databases]
        for name in [*reach.switches, *named]:
            if name.casefold() != access.location.database.casefold():
                with own_work():
                    other = self.databases.of(replace(access.location, database=name))
                if self._is_off_limits(other):
                    return self._foreign(other.location, statement.verb, is_named=True)
        for objects in [] if server and server.is_dedicated else reach.changes:
            if all(self.databases.predates_run(access, one) for one in objects):
                return _server_wide(objects[0], access.location, statement.verb)
        return None

    def _is_off_limits(self, access: Access) -> bool:
        if self._building and access.namespace:
            return access.namespace is not self._building
        return access.kind == "foreign"

    def _foreign(self, location: Location, verb: str, is_named: bool = False) -> StoreproofError:
        cure = _USE_THE_SCHEMAS if self._building else self.advice
        if is_named:
            cure = "Leave the database's name out of the SQL, and `schema=` out of the table."
        return foreign_database(location, f"{verb or 'A statement'}{_place()}", cure)

    def _check_late(self, operation: Operation, starter: str) -> None:
        __tracebackhide__ = True
        connection, statement = operation.connection, operation.statement
        is_sending = operation.kind in ("statement", "prepare")
        if is_sending:
            writes = statement.may_write and statement.uses_tables and statement.verb != "SELECT"
            writes = writes or statement.effect == "write"
        else:
            writes = operation.kind == "commit" and connection.has_changed
        if (writes and self.databases.of_connection(connection).namespace) or (
            is_sending and self._refusal(operation)
        ):
            error = LateWrite(
                "late-write",
                f"{starter} started the thread {threading.current_thread().name}, which outlived "
                f"it. Its {statement.verb}{_place()} was refused.",
                "Join the thread in the test. One that serves several tests belongs in a fixture "
                "of a wider scope.",
            )
            self.late_writes.append((starter, error))
            raise error


def is_background_thread() -> bool:
    """A plugin may run several tests in one task of the main thread, and so in one context."""
    return threading.current_thread() is not threading.main_thread()


def foreign_database(location: Location, what: str, cure: str) -> StoreproofError:
    return StoreproofError(
        "foreign-database",
        f"{what} was refused: it is for {location}, which Storeproof did not hand out.",
        f"{cure}\nIf tests may use that database, say so in [tool.storeproof]: "
        f'allow = {{ "{location}" = "the reason" }}',
    )


def _server_wide(one: ServerObject, location: Location, verb: str) -> StoreproofError:
    what = f"a {one.kind}" if one.name == UNKNOWN else f"the {one.kind} {one.name}"
    return StoreproofError(
        "foreign-database",
        f"{verb}{_place()} was refused: it would change {what} of the whole server at "
        f"{replace(location, database='')}, which this run is not known to have created.",
        "Use a server that Storeproof starts (`local` or `docker`). If this one is only for tests, "
        "set dedicated = true in its [tool.storeproof.provider.NAME].",
    )


def _place() -> str:
    line = source_line()
    return f" at {line}" if line else ""
