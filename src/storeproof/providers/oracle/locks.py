"""Oracle: who waits for whom. It has never run on a real server."""

from storeproof.providers.sql.locks import ServerLocks


class OracleLocks(ServerLocks):
    session_query = "SELECT SYS_CONTEXT('USERENV', 'SID') FROM dual"
    waits_query = (
        "SELECT sid, blocking_session FROM v$session"
        " WHERE sid IN ({sessions}) AND state = 'WAITING' AND event LIKE 'enq:%'"
    )
