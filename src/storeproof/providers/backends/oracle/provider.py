"""Oracle, through oracledb in thin mode. Experimental: it has never run against Oracle."""

import hashlib
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sqlalchemy import URL

from storeproof.observe.dispatch import own_work
from storeproof.observe.locations import Location
from storeproof.observe.operations import TrackedConnection
from storeproof.providers.api.base import Address
from storeproof.providers.api.optional_packages import OptionalPackage
from storeproof.providers.backends.oracle.connection_string import parse, place
from storeproof.providers.backends.oracle.namespaces import (
    RIGHTS,
    DisposableSchema,
    OwnUser,
    code,
    end_session,
    with_retries,
    worker_password,
)
from storeproof.providers.backends.oracle.reset import OracleRestorer
from storeproof.providers.connection_strings.options import BadConnectionString
from storeproof.providers.servers.containers import Image
from storeproof.providers.sql.admin import AdminConnection, quoted
from storeproof.providers.sql.locks import ServerLocks
from storeproof.providers.sql.login import CONNECT_SECONDS, LOCK_SECONDS, STATEMENT_SECONDS
from storeproof.providers.sql.server import ServerProvider

_LOST = re.compile(
    r"DPY-(1001|4011|600\d)|DPI-(1010|1080)"
    r"|ORA-(000(18|20|28|31)|010(12|17|33|34|89|90|92)|02396|031(13|14|35)|12(1|5)\d\d|28000)"
)
_HINTS = {
    "DPY-6003": "A URL's path is a SID. For a service, write /?service_name=NAME instead.",
    "DPY-6001": "Check the service's name: the listener does not know it.",
    "ORA-65096": "Connect to a pluggable database, such as FREEPDB1, instead of the root.",
}


class OracleLocks(ServerLocks):
    """Asks Oracle who waits for whom. It has never run on a real server."""

    session_query = "SELECT SYS_CONTEXT('USERENV', 'SID') FROM dual"
    waits_query = (
        "SELECT sid, blocking_session FROM v$session"
        " WHERE sid IN ({sessions}) AND state = 'WAITING' AND event LIKE 'enq:%'"
    )

    def cancel(self, connection: TrackedConnection) -> None:
        """Also ends the session if it waits for a lock, since the driver's cancel may not.

        The server notices that only between waits, unless it takes out-of-band breaks. The user is
        named too, since on a cluster another instance has a session of the same number.
        """
        connection.interrupt()
        if connection.session is not None:
            user = quoted(connection.locations[0].database.upper(), "'")
            for (session,) in self.query(
                "SELECT sid || ',' || serial# FROM v$session WHERE state = 'WAITING'"
                f" AND event LIKE 'enq:%' AND sid = {connection.session:d} AND username = {user}"
            ):
                assert self._admin is not None
                end_session(self._admin, session)


class Oracle(ServerProvider):
    product = "Oracle"
    driver = OptionalPackage("oracledb", "oracledb", "oracle")
    dialect = "oracle+oracledb"
    image = Image(
        "gvenzl/oracle-free:23-slim-faststart",
        1521,
        {"ORACLE_PASSWORD": "{password}"},
        "oracle://system:{password}@{host}:{port}/?service_name=FREEPDB1",
        ready_line="DATABASE IS READY TO USE!",
    )
    databases_query = "SELECT username FROM all_users WHERE oracle_maintained = 'N'"
    roles_query = "SELECT role FROM dba_roles UNION SELECT username FROM all_users"
    locks_class = OracleLocks
    restorer = compatible_restorer = OracleRestorer
    administrator_query = "SELECT COUNT(*) FROM session_privs WHERE privilege = 'DROP ANY TABLE'"
    own_strategy = OwnUser
    disposable_strategy = DisposableSchema

    def address(self) -> Address:
        found, (host, port, service) = super().address(), place(self.base)
        passwords = (*found.passwords, worker_password(str(self.base.password)))
        return replace(found, host=host, port=port, database=service, passwords=passwords)

    def dsn(self, namespace: str) -> str:
        found = self._arguments(self.url(namespace))
        return f"{found['user']}/{found['password']}@{found['dsn']}"

    def connect_args(self) -> dict[str, Any]:
        return {"tcp_connect_timeout": CONNECT_SECONDS}

    def locate(self, url: URL) -> Location:
        if url.get_backend_name() == "oracle":
            with suppress(BadConnectionString):
                host, port, service = place(url)
                # A proxy login is written `proxy[user]`.
                user = (url.username or "").rpartition("[")[2].strip(']"')
                return Location("oracle", user, host or "", port or 1521, service or "")
        return super().locate(url)

    def _parse(self, value: str) -> URL:
        url = parse(value)
        if self.settings.disposable and (
            "mode" in url.query or str(url.username).upper() in ("SYS", "SYSTEM")
        ):
            cause = "logs in as an administrator, whose schema `disposable` would wipe"
            raise BadConnectionString(
                cause, "Remove `disposable`, or log in as a user with an empty schema."
            )
        if self.settings.disposable and self.settings.grants:
            cause = "is disposable, so there is no new user to give `grants` to"
            raise BadConnectionString(cause, "Grant them to the login, and remove `grants`.")
        return url

    def _admin_url(self) -> URL:
        return with_retries(self.base)

    def _arguments(self, url: URL) -> dict[str, Any]:
        dialect = url.get_dialect()(dbapi=self._dbapi)  # type: ignore[call-arg]
        return dict(dialect.create_connect_args(url)[1])

    def _session(self, url: URL) -> AdminConnection:
        connection = self._dbapi.connect(**self.connect_args() | self._arguments(url))
        connection.autocommit = True
        connection.call_timeout = STATEMENT_SECONDS * 1000
        connection.module = "storeproof-holder"
        session = AdminConnection(connection, self._dbapi.Error)
        session.run(f"ALTER SESSION SET ddl_lock_timeout = {LOCK_SECONDS}")
        return session

    def _version(self, admin: AdminConnection) -> tuple[str, str, str]:
        return self.product, admin.connection.version, ""

    def _lock(self, holder: AdminConnection, key: str) -> bool:
        # 0 is success, and 4 means that this session has it already.
        return _call(holder, f"REQUEST({_number(key)}, DBMS_LOCK.X_MODE, 0, FALSE)") in (0, 4)

    def _is_locked(self, admin: AdminConnection, key: str) -> bool:
        if not self._lock(admin, key):
            return True
        _call(admin, f"RELEASE({_number(key)})")
        return False

    def is_denied(self, error: Exception) -> bool:
        # A package or view that the login may not use is said not to exist.
        return code(error) in ("ORA-01031", "ORA-00942", "ORA-01950") or "PLS-00201" in str(error)

    def _grant(self, admin: AdminConnection) -> str:
        user = quoted(admin.value("SELECT USER FROM dual"))
        lock = f"and as SYS: GRANT EXECUTE ON SYS.DBMS_LOCK TO {user};"
        if self.settings.disposable:
            return f"GRANT {RIGHTS} TO {user}; {lock}"
        further = ""
        for right in self.settings.grants:
            option = "GRANT" if " ON " in right.upper() else "ADMIN"
            further += f"GRANT {right} TO {user} WITH {option} OPTION; "
        return (
            f"GRANT CREATE USER, DROP USER, ALTER SYSTEM, SELECT_CATALOG_ROLE TO {user}; "
            f"GRANT {RIGHTS} TO {user} WITH ADMIN OPTION; {further}{lock}"
        )

    def _is_lost(self, error: BaseException) -> bool:
        is_drivers = type(error).__module__.split(".")[0] in ("oracledb", "cx_Oracle")
        return is_drivers and bool(_LOST.fullmatch(code(error)))

    def _hint(self, error: Exception) -> str | None:
        hints = (hint for known, hint in _HINTS.items() if known in str(error))
        return next(hints, None)


def _number(key: str) -> int:
    """Makes a lock's number. DBMS_LOCK takes numbers below 2**30."""
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:4]) >> 2


@own_work()
def _call(session: AdminConnection, function: str) -> int:
    with session.connection.cursor() as cursor:
        result = cursor.var(int)
        cursor.execute(f"BEGIN :1 := DBMS_LOCK.{function}; END;", [result])
        return int(result.getvalue())
