"""Django: gives each actor what Django gives each request."""

import inspect
import sys
from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Any


def as_request(actor: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Closes the connections of the actor's thread at its end, or each order would leave some."""
    if "django.db" not in sys.modules or not import_module("django.conf").settings.configured:
        return actor
    close_all = sys.modules["django.db"].connections.close_all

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
                await sync.sync_to_async(close_all)()

    def request(handle: Any) -> Any:
        __tracebackhide__ = True
        try:
            result = actor(handle)
        finally:
            close_all()
        return on_own_thread(result) if inspect.isawaitable(result) else result

    return request
