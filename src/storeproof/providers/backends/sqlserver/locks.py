"""SQL Server: who waits for whom. It has never run on a real server."""

from storeproof.providers.sql.locks import ServerLocks


class SqlServerLocks(ServerLocks):
    session_query = "SELECT @@SPID"
    # Unlike dm_exec_requests, this view refuses a login that may not see other sessions.
    waits_query = (
        "SELECT session_id, blocking_session_id FROM sys.dm_os_waiting_tasks"
        " WHERE session_id IN ({sessions}) AND wait_type LIKE 'LCK%'"
    )
