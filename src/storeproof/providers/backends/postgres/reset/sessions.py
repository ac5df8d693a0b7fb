"""PostgreSQL: the sessions that a test leaves behind."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from storeproof.concurrency.threads import poll_while
from storeproof.providers.backends.postgres.reset.state import USER_SCHEMAS
from storeproof.providers.sql.admin import AdminConnection
from storeproof.providers.sql.reset import DISCONNECT_SECONDS, NeedsRebuild

# DISCARD ALL, but for the statements that psycopg has prepared and would go on using.
_DISCARD = (
    b"CLOSE ALL; SET SESSION AUTHORIZATION DEFAULT; RESET ROLE; RESET ALL; UNLISTEN *;"
    b" DISCARD TEMP; DISCARD SEQUENCES; SELECT pg_advisory_unlock_all()"
)
_IDLE, _ROWS = 0, 2
_PREPARE_THRESHOLD = 5


def discard(connection: Any) -> bool:
    """Puts a connection back as it was opened."""
    import psycopg

    if not isinstance(connection, psycopg.Connection):
        # psycopg2 has a method for it.
        with suppress(connection.Error):
            connection.reset()
            return connection.cursor_factory is None and not connection.autocommit
        return False
    try:
        if connection.pgconn.transaction_status != _IDLE:
            return False
        if connection.autocommit or connection.isolation_level is not None:
            connection.autocommit, connection.isolation_level = False, None
        if (connection.read_only, connection.deferrable) != (None, None):
            connection.read_only = connection.deferrable = None
        return bool(
            connection.pgconn.exec_(_DISCARD).status == _ROWS
            and connection.row_factory is psycopg.rows.tuple_row
            and connection.cursor_factory is psycopg.Cursor
            and connection.prepare_threshold == _PREPARE_THRESHOLD
        )
    except psycopg.Error:
        return False


def other_sessions(own_database: bool, namespace: str) -> str:
    """The sessions that might be using the namespace."""
    sql = (
        "FROM pg_stat_get_activity(NULL) a WHERE pid <> pg_backend_pid() AND usesysid IS NOT NULL"
        " AND datid = (SELECT oid FROM pg_database WHERE datname = current_database())"
        " AND coalesce(backend_type, 'client backend') = 'client backend'"
    )
    if own_database:
        return f"{sql} AND application_name IS DISTINCT FROM 'storeproof-holder'"
    return (
        f"{sql} AND (application_name = '{namespace}' OR application_name !~ '^storeproof'"
        " AND usesysid = (SELECT oid FROM pg_roles WHERE rolname = session_user))"
    )


def end_busy(
    session: AdminConnection, own_database: bool, namespace: str, idle: Sequence[int]
) -> list[str]:
    """Ends the sessions that are in a transaction or hold a lock, and leaves the idle alone."""
    # In a disposable database, a session with another name is ours only if it writes to our tables.
    ours = "true" if own_database else f"application_name = '{namespace}'"
    busy = (
        f"SELECT pid, state {other_sessions(own_database, namespace)}"
        f" AND pid <> ALL (ARRAY{list(idle)}::int[]) AND CASE WHEN {ours}"
        " THEN state ~ '^(active|idle in|fastpath)' OR pid IN (SELECT pid FROM pg_locks"
        # The state of another role's session is hidden.
        " WHERE locktype = 'advisory' OR state IS DISTINCT FROM 'idle' AND locktype = 'relation')"
        " ELSE pid IN (SELECT pid FROM pg_locks l JOIN pg_class c ON c.oid = l.relation"
        f" WHERE mode <> 'AccessShareLock' AND relnamespace IN {USER_SCHEMAS}) END"
    )
    leaked = poll_while(lambda: session.run(busy), DISCONNECT_SECONDS)
    if not leaked:
        return []
    theirs = f"FROM pg_stat_activity WHERE pid = ANY (ARRAY{[pid for pid, _ in leaked]})"
    session.run(f"SELECT pg_terminate_backend(pid) {theirs}")
    if poll_while(lambda: session.run(f"SELECT pid {theirs}"), 5):
        raise NeedsRebuild("a session did not end when it was told to")
    states = {"idle": "idle with an advisory lock", None: "of another role"}
    return [f"PostgreSQL session {pid}, {states.get(state, state)}" for pid, state in leaked]
