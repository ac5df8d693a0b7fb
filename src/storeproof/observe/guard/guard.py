"""Refuses, before it is taken, a step that could reach what the run did not create."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache, partial
from typing import Any, Literal, NoReturn

from storeproof.observe.callers import CALLER, is_connection_set_up, is_other_tool
from storeproof.observe.dispatch import Send, intercepting, is_own_work, own_work
from storeproof.observe.drivers import install
from storeproof.observe.guard import children, file_steps, refusals
from storeproof.observe.guard.access import Access, HandedOut, KnownDatabases
from storeproof.observe.guard.clients import ClientCall
from storeproof.observe.guard.confinement import Confinement
from storeproof.observe.guard.journal import Configured, Refused, Stopped, Used
from storeproof.observe.guard.reports import Reports
from storeproof.observe.guard.scratch import unwatched
from storeproof.observe.guard.server_objects import Asking, Review, answered, leaves_tables_alone
from storeproof.observe.guard.shared_files import VARIABLE, Parent
from storeproof.observe.locations import Location
from storeproof.observe.operations import Operation, Sending, TrackedConnection
from storeproof.observe.sql.classify import Statement, classify
from storeproof.problems import Problem, StoreproofError

Level = Literal["off", "lenient", "on"]
"""`lenient` is for a suite that makes its own databases, which it must do from a foreign one."""

_MAY_CREATE_FILE = ("ATTACH", "VACUUM")
_FOR_MAINTENANCE = {
    "postgresql": ("", "postgres", "template1"),
    "mysql": ("", "mysql", "information_schema"),
    "mssql": ("master",),
}
"""The databases from which a server's other databases are created and dropped."""
_installed: list["Guard"] = []


def current_guard() -> "Guard | None":
    return _installed[-1] if _installed and not is_own_work() else None


class Guard:
    def __init__(
        self, databases: KnownDatabases, advice: str = refusals.USE_THE_TESTS, root: str = ""
    ) -> None:
        self.databases = databases
        self.advice = advice
        self.root = root
        self.test: str | None = None
        """The test that is running. Threads that any other started may no longer write."""
        self.late_writes: list[tuple[str, StoreproofError]] = []
        """Each with the test that started the thread."""
        self.on_refusal: Callable[[Problem], object] = lambda _: None
        self.reports = Reports(databases)
        self.confinement = Confinement(databases, self.reports)
        self.children = children.Children(databases, root, self.check_command)
        self.level: Level = "off"
        self.before_database_work: Callable[[], None] = lambda: None
        """Is called before a statement or a client creates or drops a database."""
        self._building: HandedOut | None = None
        self._refusals: list[StoreproofError] = []
        self._uses: list[Used] = []
        self._inherited = os.environ.get(VARIABLE)
        if not databases.is_child:
            databases.journal.append(Configured(databases.parent, databases.allowed, advice, root))

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Installs the guard until the block ends.

        It learns what is created, and refuses only while it is on.
        """
        if _installed[-1:] == [self]:
            yield
            return
        _patch()
        watcher = file_steps.Watcher(self.databases.journal.made, self.check_file)
        file_steps.watch(watcher)
        _installed.append(self)
        try:
            with intercepting("guard", self):
                yield
        finally:
            _installed.remove(self)
            file_steps.unwatch(watcher)

    def set_level(self, level: Level) -> None:
        """Switches the guard, also for the children that start from now on."""
        if level != self.level:
            self.level = level
            if value := self.variable or self._inherited:
                os.environ[VARIABLE] = value
            else:
                os.environ.pop(VARIABLE, None)

    @property
    def variable(self) -> str:
        """What tells a child of this guard. Blank while it is off."""
        if self.level == "off":
            return ""
        folder, name = self.databases.journal.folder, self.databases.parent
        return str(Parent(folder, name, self.level, self.confinement.is_prepared))

    @contextmanager
    def guarding(self, building: HandedOut | None = None) -> Iterator[None]:
        """Raises the block's first refusal, even if the application or a child swallowed it.

        While a schema is `building` a namespace, the others are refused too.
        """
        __tracebackhide__ = True
        level, earlier = self.level, (self._building, self._refusals)
        found: list[StoreproofError] = []
        self._building, self._refusals = building, found
        self.set_level("on")
        try:
            with self.installed():
                try:
                    yield
                finally:
                    self.read_reports()
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            if found and error not in found:
                raise found[0] from error
            raise
        finally:
            self._building, self._refusals = earlier
            self.set_level(level)
        if found:
            raise found[0]

    @contextmanager
    def at_level(self, level: Level) -> Iterator[None]:
        earlier = self.level
        self.set_level(level)
        try:
            yield
        finally:
            self.set_level(earlier)

    def read_reports(self) -> None:
        for report in self.reports.news():
            if isinstance(report, Refused):
                problem = report.problem
                self._note(StoreproofError(problem.code, problem.cause, problem.cure))
            elif isinstance(report, Stopped):
                self.confinement.steps.append(report.step)
            else:
                self._uses.append(report)

    def take_uses(self) -> list[Used]:
        """Gives what children have sent since the last call.

        They then report each statement anew.
        """
        self.read_reports()
        uses, self._uses = self._uses, []
        self.reports.ask_again()
        return uses

    def take_refusals(self) -> list[Problem]:
        """Gives the refusals that came outside any `guarding` block, and have failed nothing."""
        self.read_reports()
        found = [error.problem for error in self._refusals]
        self._refusals.clear()
        return list(dict.fromkeys(found))

    def pass_on_refusals(self) -> None:
        """Leaves the refusals that came after the last test to the process that began the run."""
        for problem in self.take_refusals():
            self.databases.journal.append(Refused(problem))

    def refuse(self, error: StoreproofError) -> NoReturn:
        __tracebackhide__ = True
        if self.databases.is_child:
            message = f"In a child process: {error.problem.message}"
            self.reports.send(Refused(Problem(error.problem.code, message)))
        self._note(error)
        raise error

    def _note(self, error: StoreproofError) -> None:
        self._refusals.append(error)
        self.on_refusal(error.problem)

    def __call__(self, send: Send, operation: Operation) -> Sending:
        __tracebackhide__ = True
        starter, statement = CALLER.get().test, operation.statement
        if starter and starter != self.test and is_background_thread():
            return self._send_checked(send, operation, starter)
        if operation.kind != "statement" and operation.kind != "prepare":
            return send(operation)
        if not statement.reach and statement.verb not in _MAY_CREATE_FILE:
            access = operation.connection.access
            if self.level == "off" or (access and access.kind != "foreign" and not self._building):
                return send(operation)
        return self._send_checked(send, operation)

    def _send_checked(self, send: Send, operation: Operation, late_for: str = "") -> Sending:
        """Sends the operation unless it must be refused.

        `late_for` is the test that started this thread, if that has ended.
        """
        __tracebackhide__ = True
        connection, statement = operation.connection, operation.statement
        refusal, review, new = None, None, []
        if operation.kind in ("statement", "prepare"):
            access = self.databases.of_connection(connection)
            if statement.reach:
                review = Review(self.databases, access, statement.reach, partial(_ask, connection))
            if self.level != "off" or late_for:
                is_lenient = self.level == "lenient" or self._is_for_maintenance(access)
                refusal = yield from self._refusal(access, statement, review, is_lenient)
        if late_for and (refusal or self._writes_to_namespace(operation)):
            self.late_writes.append((late_for, refusals.late_write(late_for, statement.verb)))
            raise self.late_writes[-1][1]
        if refusal:
            self.refuse(refusal)
        if review and operation.kind == "statement":
            new = yield from review.new_objects(statement)
            self._prepare_for(statement)
        may_create_file = statement.verb in _MAY_CREATE_FILE and connection.family == "sqlite"
        with unwatched(self.databases.journal) if may_create_file else nullcontext():
            yield from send(operation)
        if review and operation.kind == "statement":
            review.note_success(statement, new)

    def _refusal(
        self,
        access: Access,
        statement: Statement,
        review: Review | None,
        is_lenient: bool,
        what: str = "",
    ) -> Asking[StoreproofError | None]:
        what = what or statement.verb or "A statement"
        # These two are how a connection leaves a database.
        is_leaving = statement.verb == "DETACH" or (
            statement.verb == "USE" and statement.is_control
        )
        is_spared = is_lenient and (leaves_tables_alone(statement) or is_connection_set_up())
        if self._is_off_limits(access) and not is_leaving and not is_spared:
            return self._foreign(access.location, what)
        if review and (other := (yield from review.other_database(self._is_off_limits))):
            return refusals.foreign_database(other.location, what, refusals.LEAVE_THE_NAME_OUT)
        if review and (protected := (yield from review.protected_object())):
            return refusals.server_wide(protected, access.location, what)
        return None

    def _writes_to_namespace(self, operation: Operation) -> bool:
        connection, statement = operation.connection, operation.statement
        if operation.kind in ("statement", "prepare"):
            writes = statement.may_write and statement.uses_tables and statement.verb != "SELECT"
            writes = writes or statement.effect == "write"
        else:
            writes = operation.kind == "commit" and connection.has_changed
        return writes and self.databases.of_connection(connection).namespace is not None

    def check_connection(self, location: Location, what: str = "A connection") -> None:
        """Refuses a connection to a foreign database, on a driver that is not intercepted."""
        __tracebackhide__ = True
        with own_work():
            access = self.databases.of(location)
        if self.level != "off" and self._is_off_limits(access):
            self.refuse(self._foreign(location, what))

    def check_schemas_connection(self, location: Location) -> None:
        """Refuses a schema's connection to any other database, even a scratch one."""
        __tracebackhide__ = True
        with own_work():
            access = self.databases.of(location)
        if access.kind == "scratch" or self._is_off_limits(access):
            self.refuse(self._foreign(location, "A connection"))

    def check_command(self, call: ClientCall) -> None:
        """Judges a database's command-line client as it would a connection and its statements."""
        __tracebackhide__ = True
        if call.location.family == "redis":
            return self.confinement.check_server(call.location.host, call.location.port)
        statement = classify(call.sql, call.location.family)
        with own_work():
            access = self.databases.of(call.location)
            others = [self.databases.of(location) for location in call.others]
        reach = statement.reach
        review = Review(self.databases, access, reach, call.ask) if reach else None
        if self.level != "off":
            is_beside_ours = self._is_for_maintenance(access)
            is_lenient = call.sends_only_sql and (self.level == "lenient" or is_beside_ours)
            if foreign := next(filter(self._is_off_limits, others), None):
                self.refuse(self._foreign(foreign.location, call.program))
            asking = self._refusal(access, statement, review, is_lenient, call.program)
            if refusal := answered(asking):
                self.refuse(refusal)
        if review:
            self._prepare_for(statement)
            review.note_success(statement, answered(review.new_objects(statement)))

    def check_file(self, verb: str, path: str) -> None:
        """Checks a step on a path that exists, and that the run was not seen to create."""
        __tracebackhide__ = True
        if self.level == "off" or is_own_work() or self.databases.may_change_file(path):
            return
        if is_other_tool():
            return
        self.confinement.check_file(verb, path)
        for database in file_steps.databases_at(path):
            if not self.databases.may_change_file(database):
                self.refuse(refusals.foreign_file(verb, path, database))

    def _is_for_maintenance(self, access: Access) -> bool:
        """Says whether it is where one works from to create a database on a provider's server."""
        location = access.location
        is_the_servers = location.database in _FOR_MAINTENANCE.get(location.family, ())
        return is_the_servers and not self._building and bool(self.databases.server_of(access))

    def _prepare_for(self, statement: Statement) -> None:
        reach = statement.reach
        if reach and any(one.kind == "database" for one in (*reach.created, *reach.dropped)):
            with own_work():
                self.before_database_work()

    def _is_off_limits(self, access: Access) -> bool:
        if self._building and access.namespace:
            return access.namespace is not self._building
        return access.kind == "foreign"

    def _foreign(self, location: Location, what: str) -> StoreproofError:
        cure = refusals.USE_THE_SCHEMAS if self._building else self.advice
        return refusals.foreign_database(location, what, cure)


def is_background_thread() -> bool:
    """Says whether this is not the main thread.

    A plugin may run several tests in one task of the main thread, and so in one context.
    """
    return threading.current_thread() is not threading.main_thread()


def _ask(connection: TrackedConnection, sql: str) -> Any:
    if not connection.can_be_asked():
        raise LookupError("the connection is busy")
    return connection.run(sql)


_in_forked_child = ExitStack()


def _after_fork() -> None:
    if _installed and (guard := _installed[-1]).level != "off":
        guard.databases.is_child = True
        guard.on_refusal = lambda _: None
        _in_forked_child.enter_context(intercepting("evidence", guard.reports.report_use))


def _launcher() -> tuple[children.Children, str] | None:
    guard = current_guard()
    return (guard.children, guard.variable) if guard else None


@cache
def _patch() -> None:
    install()
    children.patch(_launcher)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)
