"""Names the transactions that a test left open on a driver, and ends those that it safely can."""

import threading

from storeproof.observe.dispatch import connections, run
from storeproof.providers.api.namespace import Namespace


def end_leaks_on_drivers(namespace: Namespace) -> list[str]:
    """Ends and names the transactions that a test left open.

    The server ends the rest: those of an event loop, or of a thread that is still running.
    """
    leaks = []
    for connection in connections():
        thread = connection.began_on if connection.has_transaction() else None
        # Asking a connection where it leads may send a query, which only its own thread may do.
        can_ask = connection.is_located or thread is threading.current_thread()
        if thread and can_ask and namespace.is_reached_by(connection):
            place = f", begun at {connection.began_at}" if connection.began_at else ""
            leaks.append(f"on a connection of {connection.driver}{place}")
            is_free = thread is threading.current_thread() or not thread.is_alive()
            if is_free and not connection.is_async and not connection.in_flight:
                run(connection, connection.abort())
            connection.forget_transaction()
    return leaks
