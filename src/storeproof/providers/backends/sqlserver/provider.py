"""SQL Server, through pyodbc or mssql-python. Experimental: it has never run on SQL Server."""

import re
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import Any

from sqlalchemy import URL
from sqlalchemy.exc import NoSuchModuleError

from storeproof.observe.locations import Location
from storeproof.problems import ProviderError
from storeproof.providers.api.base import Settings
from storeproof.providers.api.optional_packages import OptionalPackage
from storeproof.providers.backends.sqlserver.babelfish import BabelfishLocks, BabelfishRestorer
from storeproof.providers.backends.sqlserver.connection_string import parse
from storeproof.providers.backends.sqlserver.editions import AZURE, edition, refuse_if_billed
from storeproof.providers.backends.sqlserver.errors import has_number, state_of
from storeproof.providers.backends.sqlserver.locks import SqlServerLocks
from storeproof.providers.backends.sqlserver.namespaces import (
    PROGRAM,
    SYSTEM_DATABASES,
    DisposableDatabase,
    OwnDatabase,
    name,
    options_of,
    take_lock,
    wanted_options,
)
from storeproof.providers.backends.sqlserver.reset import SqlServerRestorer
from storeproof.providers.connection_strings.options import BadConnectionString
from storeproof.providers.servers.containers import Image, check_licence
from storeproof.providers.sql.admin import AdminConnection
from storeproof.providers.sql.login import CONNECT_SECONDS, LOCK_SECONDS, STATEMENT_SECONDS
from storeproof.providers.sql.server import ServerProvider

_INSTALL = (
    "Install Microsoft's ODBC Driver 18 for SQL Server (the package msodbcsql18), or install the "
    'extra storeproof[mssql-python] and set driver = "mssql-python".'
)
_MSSQL_PYTHON = OptionalPackage("mssql_python", "mssql-python", "mssql-python")
"""It brings its own ODBC driver, so it replaces pyodbc in Storeproof's own connections too."""
_DEFAULT_DRIVER = "ODBC Driver 18 for SQL Server"


class SqlServer(ServerProvider):
    product = "SQL Server"
    editions = tuple(AZURE.values())
    driver = OptionalPackage("pyodbc", "pyodbc", "sqlserver")
    other_drivers = {"mssqlpython": _MSSQL_PYTHON}
    dialect = "mssql+pyodbc"
    image = Image(
        "mcr.microsoft.com/mssql/server:2022-latest",
        1433,
        {"MSSQL_SA_PASSWORD": "{password}"},
        "mssql://sa:{password}@{host}:{port}/master?TrustServerCertificate=yes",
        licence="Microsoft's licence for SQL Server",
    )
    databases_query = "SELECT name FROM sys.databases"
    roles_query = "SELECT name FROM sys.server_principals"
    locks_class = SqlServerLocks
    restorer = compatible_restorer = SqlServerRestorer
    administrator_query = "SELECT IS_SRVROLEMEMBER('sysadmin')"
    own_strategy = OwnDatabase
    disposable_strategy = DisposableDatabase

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if (settings.product or "").casefold().startswith("babelfish"):
            self.compatible_restorer, self.locks_class = BabelfishRestorer, BabelfishLocks

    @classmethod
    def check_driver(cls, settings: Settings) -> None:
        super().check_driver(settings)
        if cls._chosen_driver(settings):
            try:
                URL.create("mssql+mssqlpython").get_dialect()
            except NoSuchModuleError:
                cause = f"{settings.name} is to use mssql-python, which needs SQLAlchemy 2.1."
                cure = "Upgrade SQLAlchemy, or use pyodbc."
                raise ProviderError("missing-driver", cause, cure) from None

    @classmethod
    def _own_driver(cls, settings: Settings) -> OptionalPackage:
        return _MSSQL_PYTHON if cls._chosen_driver(settings) else cls.driver

    @classmethod
    def serve(cls, settings: Settings) -> AbstractContextManager[str]:
        check_licence(settings, cls.image)
        if not cls._chosen_driver(settings) and not _installed_driver(
            cls.driver.load(settings.name)
        ):
            cause = f"{settings.name} needs an ODBC driver for SQL Server, and none is installed."
            raise ProviderError("missing-driver", cause, _INSTALL)
        return super().serve(settings)

    def dsn(self, namespace: str) -> str:
        return _odbc(self.url(namespace))

    def connect_args(self) -> dict[str, Any]:
        return {"timeout": CONNECT_SECONDS}

    def locate(self, url: URL) -> Location:
        if url.get_backend_name() == "mssql" and "odbc_connect" in url.query:
            with suppress(BadConnectionString):
                url = parse(url.render_as_string(hide_password=False))
        return super().locate(url)

    def owns(self, namespace: str, location: Location) -> bool:
        """Says whether the location is the namespace's.

        ODBC gives the name that a server has for itself, and not the host that was typed.
        """
        if self.server_name and location.host == self.server_name:
            location = replace(location, host=self.locate(self.base).host)
        return super().owns(namespace, location)

    def _parse(self, value: str) -> URL:
        # The driver would reconnect a connection that we ended, into the next test's data.
        url = parse(value).update_query_dict({"ConnectRetryCount": "0"})
        if self.settings.disposable and str(url.database).lower() in SYSTEM_DATABASES:
            cause = "names a system database or none, and `disposable` would wipe it"
            raise BadConnectionString(cause, "Name an empty database of your own.")
        if self._chosen_driver(self.settings):
            return _for_mssql_python(url)
        if {"driver", "dsn"} & url.query.keys():
            return url
        try:
            found = _installed_driver(self._dbapi)
        except ProviderError:
            found = None
        return url.update_query_dict({"driver": found or _DEFAULT_DRIVER})

    def _admin_url(self) -> URL:
        """Gives the URL for our own sessions.

        An application lock belongs to one database, so every run must use the same.
        """
        return self.base if self.settings.disposable else self.base.set(database="master")

    def _session(self, url: URL) -> AdminConnection:
        dbapi = _unpooled(self._dbapi)
        odbc = _odbc(url.update_query_dict({"APP": PROGRAM}))
        try:
            connection = dbapi.connect(odbc, autocommit=True, **self.connect_args())
        except dbapi.Error as error:
            is_missing = "Can't open lib" in str(error) or state_of(error) == "IM002"
            if not is_missing or self._chosen_driver(self.settings):
                raise
            wanted = url.query.get("driver") or f"the data source {url.query['dsn']}"
            installed = ", ".join(dbapi.drivers()) or "none"
            cause = f"{self.settings.name} needs {wanted}, which ODBC cannot load."
            raise ProviderError(
                "missing-driver", cause, f"{_INSTALL} Found: {installed}."
            ) from None
        self.server_name = connection.getinfo(dbapi.SQL_SERVER_NAME)
        connection.timeout = STATEMENT_SECONDS
        session = AdminConnection(connection, dbapi.Error)
        session.run(f"SET NOCOUNT ON; SET LOCK_TIMEOUT {LOCK_SECONDS * 1000}")
        return session

    def _version(self, admin: AdminConnection) -> tuple[str, str, str]:
        found, settings = edition(admin), self.settings
        refuse_if_billed(found, settings)
        version = found.version
        if found.product != "Babelfish":
            # It decides whether readers wait for writers, so a reviewer needs to know.
            option = "READ_COMMITTED_SNAPSHOT"
            wanted = wanted_options(admin, self.base, settings)[option]
            if settings.disposable and wanted != options_of(admin, self.base.database)[option]:
                raise ProviderError(
                    "bad-config",
                    f"{settings.name} wants {option} {wanted}, and Storeproof does not alter the "
                    "settings of a disposable database.",
                    "Set it with ALTER DATABASE, or remove `read_committed_snapshot`.",
                )
            version += " with read-committed snapshot" if wanted == "ON" else ""
        return found.product, version.strip(), admin.value("SELECT @@VERSION")

    def _lock(self, holder: AdminConnection, key: str) -> bool:
        return not self._is_locked(holder, key) and take_lock(holder, key, seconds=0)

    def _is_locked(self, admin: AdminConnection, key: str) -> bool:
        # Babelfish 4.2 crashes once one session has been refused a lock five times.
        with self._session(self._admin_url()) as probe:
            sql = f"SELECT APPLOCK_TEST('public', '{key}', 'Exclusive', 'Session')"
            return not probe.value(sql)

    def is_denied(self, error: Exception) -> bool:
        return has_number(error, 262, 229, 297, 300, 2760, 15247) or "permission denied" in str(
            error
        )

    def _grant(self, admin: AdminConnection) -> str:
        login, user = admin.run("SELECT SUSER_NAME(), USER_NAME()")[0]
        if self.settings.disposable:
            return f"ALTER ROLE db_owner ADD MEMBER {name(user)};"
        return f"USE master; GRANT CREATE ANY DATABASE TO {name(login)};"

    def _is_lost(self, error: BaseException) -> bool:
        if type(error).__module__.split(".")[0] not in ("pyodbc", "pymssql", "mssql_python"):
            return False
        lost = (
            r"closed connection|connection has been closed"
            r"|Login timeout|Communication link|DB-Lib error message 200(03|06|09|17|47)"
        )
        return (
            state_of(error).startswith(("08", "28", "HYT01", "01002", "IMC"))
            or has_number(error, 596, 4060, 6005, 18456, 40613, 40197)
            or bool(re.search(lost, str(error.args[-1]) if error.args else ""))
        )

    def _describe_error(self, error: object) -> str:
        """Describes an error without ODBC's prefixes.

        pyodbc's text is a tuple's, and each layer of ODBC signs it.
        """
        text = error.args[-1] if isinstance(error, self._dbapi.Error) else error
        return super()._describe_error(re.sub(r"^(\[[^\]]*\] ?)+| \(SQL\w+\)", "", str(text)))

    def _hint(self, error: Exception) -> str | None:
        if "certificate" in str(error):
            return "For a test server's self-signed certificate, add TrustServerCertificate=yes."
        if has_number(error, 1222):
            return (
                "Another connection holds a lock. To end it, the login needs VIEW SERVER STATE and "
                "ALTER ANY CONNECTION; on Azure, VIEW DATABASE STATE and KILL DATABASE CONNECTION."
            )
        return None


def _for_mssql_python(url: URL) -> URL:
    if "dsn" in url.query:
        cause = "names an ODBC data source, which mssql-python does not read"
        raise BadConnectionString(cause, "Name the server itself, or use pyodbc.")
    if not url.username and "authentication" not in url.query:
        url = url.update_query_dict({"Trusted_Connection": "yes"})
    return url.set(drivername="mssql+mssqlpython").difference_update_query(["driver"])


def _unpooled(dbapi: Any) -> Any:
    """Turns the driver's pooling off.

    Its pool would keep closed connections, and their locks, alive.

    pyodbc reads this once, at its first call of any kind.
    """
    if callable(dbapi.pooling):
        dbapi.pooling(enabled=False)
    else:
        dbapi.pooling = False
    return dbapi


def _installed_driver(pyodbc: Any) -> str | None:
    installed = _unpooled(pyodbc).drivers()
    found = (re.fullmatch(r"ODBC Driver (\d+) for SQL Server", text) for text in installed)
    return max(((int(match[1]), match[0]) for match in found if match), default=(0, None))[1]


def _odbc(url: URL) -> str:
    return str(url.get_dialect()().create_connect_args(url)[0][0])
