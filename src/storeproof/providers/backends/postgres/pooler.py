"""PostgreSQL: tells a connection pooler from a direct connection or a proxy that only forwards."""

from collections.abc import Callable

from storeproof.concurrency.threads import poll_while
from storeproof.providers.sql.admin import AdminConnection

EXIT_SECONDS = 5
"""How long a server process may take to end after its client has left."""
_PROCESS = "SELECT pid FROM pg_stat_activity WHERE pid = pg_backend_pid()"


def is_pooled(connect: Callable[[], AdminConnection]) -> bool:
    """Whether a client's server process changes between statements, or outlives the client.

    It only reads, so it leaves nothing on a pooled session.
    """
    with connect() as first:
        process = first.value(_PROCESS)
        if process is None:
            return False
        if first.value(_PROCESS) != process:
            return True
    with connect() as second:
        if second.value(_PROCESS) == process:
            return True
        alive = "SELECT 1 FROM pg_stat_activity WHERE pid = %s"
        return bool(poll_while(lambda: second.run(alive, process), EXIT_SECONDS))
