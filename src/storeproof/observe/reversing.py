"""Makes SQLite give the rows of a query with no ORDER BY backwards."""

from functools import partial
from weakref import WeakKeyDictionary

from storeproof.observe.dispatch import Send
from storeproof.observe.operations import Operation, Sending, TrackedConnection

VARIABLE = "_STOREPROOF_REVERSE_ROWS"
"""Tells a Python process that a test starts to do the same."""


class Reverser:
    """An interceptor. It leaves alone a database that is neither lent nor scratch."""

    def __init__(self) -> None:
        self._states: WeakKeyDictionary[TrackedConnection, bool] = WeakKeyDictionary()

    def __call__(self, send: Send, operation: Operation) -> Sending:
        __tracebackhide__ = True
        if is_reversible(operation):
            yield from self.switch(operation.connection, True)
        yield from send(operation)

    def switch(self, connection: TrackedConnection, is_on: bool) -> Sending:
        if self._states.get(connection, False) != is_on:
            yield partial(connection.query, f"PRAGMA reverse_unordered_selects = {is_on:d}")
            self._states[connection] = is_on


def is_reversible(operation: Operation) -> bool:
    connection, access = operation.connection, operation.connection.access
    is_the_runs = access and (access.namespace or access.kind == "scratch")
    return connection.family == "sqlite" and operation.kind == "statement" and bool(is_the_runs)
