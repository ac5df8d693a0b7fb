"""Django: gives each actor what Django gives each request."""

import inspect
import sys
from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Any


def close_connections(*, spare_memory: bool = False) -> None:
    """Closes this thread's connections, also to a file that Django takes for memory.

    With `spare_memory` such a one stays open if it is idle, since a live server may share it.
    """
    for connection in sys.modules["django.db"].connections.all(initialized_only=True):
        connection.close()
        if connection.vendor == "sqlite" and connection.connection is not None:
            is_memory = connection.creation.is_in_memory_db(connection.settings_dict["NAME"])
            if not is_memory and not (spare_memory and _is_idle(connection.connection)):
                sys.modules["django.db.backends.base.base"].BaseDatabaseWrapper.close(connection)


def _is_idle(connection: Any) -> bool:
    try:
        return not connection.in_transaction
    except connection.ProgrammingError:  # It is closed, and Django does not know.
        return False


def as_request(actor: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Closes the connections of the actor's thread at its end, or each order would leave some."""
    if "django.db" not in sys.modules or not import_module("django.conf").settings.configured:
        return actor

    async def on_own_thread(pending: Awaitable[Any]) -> Any:
        """Gives the actor its own thread for the ORM.

        Otherwise all async code shares one thread for the ORM, which a paused actor stops.
        """
        __tracebackhide__ = True
        sync = import_module("asgiref.sync")
        async with sync.ThreadSensitiveContext():
            try:
                return await pending
            finally:
                await sync.sync_to_async(close_connections)()

    def request(handle: Any) -> Any:
        __tracebackhide__ = True
        try:
            result = actor(handle)
        finally:
            close_connections()
        return on_own_thread(result) if inspect.isawaitable(result) else result

    return request
