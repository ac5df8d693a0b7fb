"""Sees whether a test's work reaches its own database."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import CodeType
from typing import Literal

from storeproof.observe.callers import CALLER, dialect, is_cache, is_connection_set_up, source_line
from storeproof.observe.dispatch import Send
from storeproof.observe.guard.access import Access, HandedOut, KnownDatabases
from storeproof.observe.guard.guard import is_background_thread
from storeproof.observe.guard.journal import Used
from storeproof.observe.operations import Operation, Sending

NOTHING, NO_TABLE, TEST, HELPER, APPLICATION = range(5)
"""How close a statement is to the code under test: by who sent it, if it used a table at all."""

_IN_SET_UP: ContextVar[bool | None] = ContextVar("storeproof_in_set_up", default=None)


class Watch:
    """What one test did to its namespace, and what it did elsewhere. It is an interceptor."""

    def __init__(
        self,
        databases: KnownDatabases,
        namespace: HandedOut,
        digest: Callable[[], object | None],
        test: CodeType | None = None,
        also_counts: Callable[[Access], bool] = lambda _: False,
    ) -> None:
        """`also_counts` says which other databases are on the test's provider."""
        self.dialects: set[str] = set()
        self._also_counts = also_counts
        self.drivers: set[str] = set()
        """Those through which it sent statements to its namespace."""
        self.changed = False
        """Whether the content differs, which is how a subprocess or an unknown driver shows."""
        self.before: object | None = None
        self.other_namespaces: set[HandedOut] = set()
        self.elsewhere = ""
        self._databases = databases
        self._namespace = namespace
        self._digest = digest
        self._test = test
        self._node = CALLER.get().test
        self._here = self._on_scratch = NOTHING
        self._conclusive: Access | None = None
        """Access that has already proved database use. Its later statements are skipped."""
        self._pauses: list[None] = []
        """An item for each pause under way: unlike `+= 1`, `append` is safe across threads."""
        self._reading = threading.Lock()
        _IN_SET_UP.set(False)

    def __call__(self, send: Send, operation: Operation) -> Sending:
        __tracebackhide__ = True
        if self._conclusive is not None and operation.connection.access is self._conclusive:
            return send(operation)
        if operation.kind == "statement" and not operation.statement.is_control:
            # While set-up runs, any thread not known to be the test's may be working for it.
            if not self._pauses or _IN_SET_UP.get() is False:
                self._note(operation)
        return send(operation)

    def _note(self, operation: Operation) -> None:
        access = self._databases.of_connection(operation.connection)
        if access.namespace is self._namespace or self._is_also_here(access):
            driver = operation.connection.driver
            if self._here < APPLICATION or driver not in self.drivers:
                rank = self._rank(operation)
                if (rank > self._here or driver not in self.drivers) and self._counts():
                    self._here = max(rank, self._here)
                    if driver not in self.drivers and (name := dialect()):
                        self.dialects.add(name)
                    self.drivers.add(driver)
            else:
                self._conclusive = access
        elif access.namespace:
            self.other_namespaces.add(access.namespace)
        elif access.kind == "scratch" and operation.statement.uses_own_tables:
            if (rank := self._rank(operation)) > self._on_scratch and self._counts():
                if not is_cache(line := source_line()):
                    self._on_scratch, self.elsewhere = rank, f"{access.location} from {line}"

    def _is_also_here(self, access: Access) -> bool:
        return self._also_counts(access) and not is_cache(source_line())

    def note_children(self, uses: list[Used]) -> None:
        """Counts the statements of child processes as the test's own."""
        for used in uses:
            self._note_child(used)

    def _note_child(self, used: Used) -> None:
        rank = self._rank_of_line(used.file, used.function) if used.uses_tables else NO_TABLE
        lent = [one for one in list(self._databases.namespaces) if one.name == used.namespace]
        access = Access("handed out" if lent else "scratch", used.location, next(iter(lent), None))
        if used.namespace == self._namespace.name or self._also_counts(access):
            self._here = max(rank, self._here)
            self.drivers.add(used.driver)
        elif used.namespace:
            self.other_namespaces.update(lent)
        elif used.uses_tables and rank > self._on_scratch:
            self._on_scratch = rank
            self.elsewhere = f"{used.location} from {used.file}:{used.line}, in a child process"

    def _rank(self, operation: Operation) -> int:
        if not operation.statement.uses_own_tables:
            return NO_TABLE
        line = source_line()
        return (
            self._rank_of_line(line.code.co_filename, line.code.co_qualname)
            if line
            else APPLICATION
        )

    def _rank_of_line(self, file: str, function: str) -> int:
        if self._test is None:
            return APPLICATION
        if file == self._test.co_filename:
            # A comprehension or a lambda in the test has code of its own.
            return TEST if function.startswith(self._test.co_qualname) else HELPER
        return HELPER if file.endswith("conftest.py") else APPLICATION

    def _counts(self) -> bool:
        is_earlier_tests = CALLER.get().test not in (None, self._node) and is_background_thread()
        return not is_earlier_tests and not is_connection_set_up()

    @property
    def used_tables(self) -> bool:
        """Whether it did more in its namespace than `SELECT 1`, or a look at the catalog."""
        return self._here > NO_TABLE or self.changed

    @property
    def evidence(self) -> Literal["statement", "change", "none"]:
        if self._on_scratch > self._here and not self.changed:
            return "none"
        return "statement" if self.drivers else "change" if self.changed else "none"

    def check(self) -> None:
        """Looks for a change, unless there is evidence already."""
        if not self.used_tables and self.before is not None:
            after = self.digest()
            self.changed = after is not None and after != self.before

    def digest(self) -> object | None:
        with self._reading:
            return self._digest()

    @contextmanager
    def paused(self) -> Iterator[None]:
        is_nested = bool(_IN_SET_UP.get())
        _IN_SET_UP.set(True)
        self._pauses.append(None)
        try:
            yield
        finally:
            self._pauses.pop()
            _IN_SET_UP.set(is_nested)
