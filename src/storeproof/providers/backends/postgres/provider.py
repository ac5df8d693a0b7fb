"""PostgreSQL, through psycopg."""

import hashlib
import os
import re
from dataclasses import replace
from itertools import count
from typing import Any

from sqlalchemy import URL

from storeproof.problems import ProviderError
from storeproof.providers.api.base import Address, Settings
from storeproof.providers.api.optional_packages import OptionalPackage
from storeproof.providers.backends.postgres.connection_string import parse
from storeproof.providers.backends.postgres.dump import dump
from storeproof.providers.backends.postgres.local_server import LocalPostgres
from storeproof.providers.backends.postgres.locks import PostgresLocks
from storeproof.providers.backends.postgres.namespaces import DisposableDatabase, OwnDatabase
from storeproof.providers.backends.postgres.pooler import is_pooled
from storeproof.providers.backends.postgres.reset.compatible import CompatibleRestorer
from storeproof.providers.backends.postgres.reset.restorer import PostgresRestorer
from storeproof.providers.backends.postgres.templates import database_properties
from storeproof.providers.servers.containers import Image
from storeproof.providers.sql.admin import AdminConnection, Connector, quoted
from storeproof.providers.sql.login import CONNECT_SECONDS, LOCK_SECONDS, STATEMENT_SECONDS
from storeproof.providers.sql.reset import COPY_SUFFIX, Copy, NoCopy
from storeproof.providers.sql.server import ServerProvider

# What gives each away in version(). Babelfish shows only on its other port, so here it is genuine.
_COMPATIBLE_SERVERS = {
    "CockroachDB": r"CockroachDB \w+ v(\S+)",
    "YugabyteDB": r"-YB-([\d.]+)",
    "Redshift": r"Redshift ([\d.]+)",
    "Greenplum": r"Greenplum Database ([\d.]+)",
    "Materialize": r"Materialize v?([\d.]+)",
    "RisingWave": r"RisingWave-([\d.]+)",
    "QuestDB": r"QuestDB ?([\d.]*)",
}
_DRIVERS = ("psycopg", "psycopg2", "asyncpg", "pg8000")
_BUILD_CONDITIONS = """
SELECT name, setting FROM pg_settings
WHERE category LIKE ANY ('{Client Connection Defaults%, Version and Platform%}')
UNION ALL SELECT datcollate, datctype FROM pg_database WHERE datname = current_database()
UNION ALL SELECT name, default_version FROM pg_available_extensions
ORDER BY 1
"""


class Postgres(ServerProvider):
    product = "PostgreSQL"
    driver = OptionalPackage("psycopg", "psycopg[binary]", "postgres")
    dialect = "postgresql+psycopg"
    image = Image(
        "postgres:17",
        5432,
        {"POSTGRES_PASSWORD": "{password}"},
        "postgresql://postgres:{password}@{host}:{port}/postgres",
    )
    other_drivers = {"psycopg2": OptionalPackage("psycopg2", "psycopg2-binary")}
    databases_query = "SELECT datname FROM pg_database"
    roles_query = "SELECT rolname FROM pg_roles"
    behind_proxy = False
    """Whether the session number that the driver reports is a proxy's, and not the server's."""
    has_copies = True
    restorer = PostgresRestorer
    compatible_restorer = CompatibleRestorer
    administrator_query = "SELECT rolsuper FROM pg_roles WHERE rolname = current_user"
    local_server = LocalPostgres
    own_strategy = OwnDatabase
    disposable_strategy = DisposableDatabase

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._unpooled: set[str | None] = set()
        """The databases that have been checked. A pooler's settings may differ between them."""
        self._copy_numbers = count(1)

    def address(self) -> Address:
        found, query = super().address(), self.base.query
        port = str(query.get("port", "")).split(",")[0]
        return replace(
            found,
            host=found.host or str(query.get("host", "")) or None,
            port=int(port) if port else found.port,
            passwords=(*found.passwords, *filter(None, [os.environ.get("PGPASSWORD")])),
        )

    def dsn(self, namespace: str) -> str:
        return _uri(self.url(namespace))

    def plain_url(self, namespace: str) -> str:
        url = self.url(namespace)
        ours = ["application_name"]
        # A `local` server's address has this only to outweigh that variable.
        if url.query.get("sslmode") == "disable" and "PGSSLMODE" not in os.environ:
            ours.append("sslmode")
        return _uri(url.difference_update_query(ours))

    def connect_args(self) -> dict[str, Any]:
        return {} if "connect_timeout" in self.base.query else {"connect_timeout": CONNECT_SECONDS}

    def save_copy(self, namespace: str) -> Copy:
        template = f"{namespace}{COPY_SUFFIX}{next(self._copy_numbers)}"
        with self._admin("setup-failed", f"copy {namespace}") as admin:
            return self._own_database(namespace).save_copy(admin, namespace, template)

    def export_copy(self, namespace: str) -> Copy:
        with self._admin("setup-failed", f"copy {namespace}") as admin:
            self._own_database(namespace)
            statements = database_properties(admin, namespace)
        url = self.url(namespace)
        script = dump(_uri(url._replace(password=None)), url.password)
        is_named = any(namespace in text for text in (script, *statements))
        return Copy(statements=statements, script=script, is_portable=not is_named)

    def build_conditions(self, namespace: str) -> object:
        with self.enter(namespace) as session:
            return session.run(_BUILD_CONDITIONS)

    def leave_template(self, namespace: str, template: str, family: str) -> Copy:
        with self._admin("setup-failed", f"copy {namespace}") as admin:
            strategy = self._own_database(namespace)
            for older in strategy.marked(admin):
                if older.startswith(family):
                    strategy.remove(admin, older)
            return strategy.save_copy(admin, namespace, template)

    def has_template(self, template: str) -> bool:
        with self._admin("setup-failed", "list its templates") as admin:
            return template in self._strategy.marked(admin)

    def load_copy(self, namespace: str, copy: Copy) -> None:
        with self._admin("cleanup-failed", f"restore {namespace}") as admin:
            self._own_database(namespace).load_copy(admin, namespace, copy)

    def _own_database(self, namespace: str) -> OwnDatabase:
        if not isinstance(self._strategy, OwnDatabase) or namespace not in self._held:
            raise NoCopy("only a database that Storeproof created can have a template")
        return self._strategy

    def locks(self, namespace: str) -> PostgresLocks:
        return PostgresLocks(
            self.connect_as_admin, lambda: self.enter(namespace), self.behind_proxy
        )

    def is_programming_error(self, error: BaseException) -> bool:
        """Also goes by the SQLSTATE, since asyncpg has no ProgrammingError."""
        return (
            super().is_programming_error(error) or str(getattr(error, "sqlstate", ""))[:2] == "42"
        )

    def _parse(self, value: str) -> URL:
        return parse(value)

    def _open(self, url: URL, **overrides: str) -> AdminConnection:
        return Connector(url, self.connect_args()).admin(prepare_threshold=None, **overrides)

    def _is_pooled(self, url: URL, retries: int) -> bool:
        try:
            # With no application_name of ours, which PgBouncer would pass to its next client.
            return is_pooled(lambda: self._open(url))
        except self._dbapi.Error as error:
            if not self.is_lost(error):
                return False  # A compatible server without pg_stat_activity.
            if not retries:
                raise
        return self._is_pooled(url, retries - 1)

    def _refuse_pooler(self, url: URL) -> None:
        # The worker whose turn it is in a disposable database ends the login's other sessions.
        if self._is_pooled(url, retries=5 if self.settings.disposable else 0):
            raise ProviderError(
                "pooled-connection",
                f"{self._variable} reaches a connection pooler, such as PgBouncer. It hands one "
                "client's session to the next, so settings and locks would pass between "
                "Storeproof, the tests and your other clients.",
                "Connect to PostgreSQL directly: give the server's own host and port, which a "
                "cloud console calls the direct or unpooled connection.",
            )

    def _session(self, url: URL) -> AdminConnection:
        if url.database not in self._unpooled:
            self._refuse_pooler(url)
            self._unpooled.add(url.database)
        session = self._open(url, application_name="storeproof-holder")
        # Read from pg_settings, because older servers and compatible servers lack some of them.
        limits = {"lock_timeout": LOCK_SECONDS, "statement_timeout": STATEMENT_SECONDS}
        try:
            for name, seconds in (limits | {"idle_session_timeout": 0}).items():
                sql = "SELECT set_config(name, %s, false) FROM pg_settings WHERE name = %s"
                session.run(sql, f"{seconds}s", name)
            process = session.value("SELECT pg_backend_pid()")
            self.behind_proxy = process != session.connection.info.backend_pid
        except self._dbapi.Error as error:
            if self.is_lost(error):
                raise
        return session

    def _version(self, admin: AdminConnection) -> tuple[str, str, str]:
        banner = admin.value("SELECT version()")
        return *product_of(banner), banner

    def _lock(self, holder: AdminConnection, key: str) -> bool:
        return bool(holder.value("SELECT pg_try_advisory_lock(%s::int, %s::int)", *_numbers(key)))

    def _is_locked(self, admin: AdminConnection, key: str) -> bool:
        # A lock belongs to one database, and the other run may have been given another one.
        sql = (
            "SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"
            " AND classid::bigint = %s AND objid::bigint = %s"
        )
        return bool(admin.run(sql, *_numbers(key)))

    def is_denied(self, error: Exception) -> bool:
        return getattr(error, "sqlstate", None) in ("42501", "3F000")

    def _grant(self, admin: AdminConnection) -> str:
        user = quoted(admin.value("SELECT current_user"))
        if self.settings.disposable:
            return f"GRANT USAGE, CREATE ON SCHEMA public TO {user};"
        return f"ALTER ROLE {user} CREATEDB;"

    def _is_lost(self, error: BaseException) -> bool:
        families = {kind.__module__.split(".")[0] for kind in type(error).__mro__}
        if families.isdisjoint(_DRIVERS):
            return False
        if state := getattr(error, "sqlstate", None) or getattr(error, "pgcode", None):
            return state.startswith(("08", "57P", "28")) or state in ("53300", "3D000", "25P03")
        names = {kind.__name__ for kind in type(error).__mro__}
        closed = re.search(r"connection (is|already|was) closed|network error", str(error))
        return "OperationalError" in names or bool(closed)


def product_of(version: str) -> tuple[str, str]:
    for product, pattern in _COMPATIBLE_SERVERS.items():
        if found := re.search(pattern, version):
            return product, found[1]
    product, _, rest = version.partition(" ")
    return product, rest.split(" ")[0].rstrip(",")


def _numbers(key: str) -> tuple[int, int]:
    digest = hashlib.sha256(key.encode()).digest()
    return int.from_bytes(digest[:4]) >> 1, int.from_bytes(digest[4:8]) >> 1


def _uri(url: URL) -> str:
    """Writes libpq's URI, in which `+` is no space."""
    uri = url.set(drivername="postgresql").render_as_string(hide_password=False)
    address, mark, query = uri.partition("?")
    return address.replace(" ", "%20") + mark + query.replace("+", "%20")
