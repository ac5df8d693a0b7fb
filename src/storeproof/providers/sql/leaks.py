"""Names the transactions that a test left open on a driver, and ends those that it safely can."""

import threading

from storeproof.observe.dispatch import connections, run
from storeproof.providers.namespace import Namespace


def end_leaks_on_drivers(namespace: Namespace) -> list[str]:
    """The server ends the rest: those of an event loop, or of a thread that is still running."""
    leaks = []
    for connection in connections():
        if (
            connection.has_transaction()
            and connection.began_on
            and namespace.is_reached_by(connection)
        ):
            place = f", begun at {connection.began_at}" if connection.began_at else ""
            leaks.append(f"on a connection of {connection.driver}{place}")
            thread = connection.began_on
            is_free = thread is threading.current_thread() or not thread.is_alive()
            if is_free and not connection.is_async and not connection.in_flight:
                run(connection, connection.abort())
            connection.forget_transaction()
    return leaks
