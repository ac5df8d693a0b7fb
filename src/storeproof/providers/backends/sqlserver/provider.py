"""SQL Server, through pyodbc. Experimental: it has never run against SQL Server."""

import re
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import Any

from sqlalchemy import URL
from sqlalchemy.dialects.mssql.pyodbc import MSDialect_pyodbc

from storeproof.observe.locations import Location
from storeproof.problems import ProviderError
from storeproof.providers.api.base import Settings
from storeproof.providers.api.optional_packages import OptionalPackage
from storeproof.providers.backends.sqlserver.babelfish import BabelfishLocks, BabelfishRestorer
from storeproof.providers.backends.sqlserver.connection_string import parse
from storeproof.providers.backends.sqlserver.editions import AZURE, edition, refuse_if_billed
from storeproof.providers.backends.sqlserver.locks import SqlServerLocks
from storeproof.providers.backends.sqlserver.namespaces import (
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

_INSTALL = "Install Microsoft's ODBC Driver 18 for SQL Server (the package msodbcsql18)."
_DEFAULT_DRIVER = "ODBC Driver 18 for SQL Server"


class SqlServer(ServerProvider):
    product = "SQL Server"
    editions = tuple(AZURE.values())
    driver = OptionalPackage("pyodbc", "pyodbc", "sqlserver")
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
    _server_name: str | None = None
    own_strategy = OwnDatabase
    disposable_strategy = DisposableDatabase

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if (settings.product or "").casefold().startswith("babelfish"):
            self.compatible_restorer, self.locks_class = BabelfishRestorer, BabelfishLocks

    @classmethod
    def serve(cls, settings: Settings) -> AbstractContextManager[str]:
        check_licence(settings, cls.image)
        if _installed_driver(cls.driver.load(settings.name)) is None:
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
        if location.host == self._server_name:
            location = replace(location, host=self.locate(self.base).host)
        return super().owns(namespace, location)

    def _parse(self, value: str) -> URL:
        # The driver would reconnect a connection that we ended, into the next test's data.
        url = parse(value).update_query_dict({"ConnectRetryCount": "0"})
        if self.settings.disposable and str(url.database).lower() in SYSTEM_DATABASES:
            cause = "names a system database or none, and `disposable` would wipe it"
            raise BadConnectionString(cause, "Name an empty database of your own.")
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
        pyodbc = _unpooled(self._dbapi)
        odbc = _odbc(url.update_query_dict({"APP": "storeproof-holder"}))
        try:
            connection = pyodbc.connect(odbc, autocommit=True, **self.connect_args())
        except pyodbc.Error as error:
            if "Can't open lib" not in str(error) and error.args[0] != "IM002":
                raise
            wanted = url.query.get("driver") or f"the data source {url.query['dsn']}"
            installed = ", ".join(pyodbc.drivers()) or "none"
            cause = f"{self.settings.name} needs {wanted}, which ODBC cannot load."
            raise ProviderError(
                "missing-driver", cause, f"{_INSTALL} Found: {installed}."
            ) from None
        self._server_name = connection.getinfo(pyodbc.SQL_SERVER_NAME)
        connection.timeout = STATEMENT_SECONDS
        session = AdminConnection(connection, pyodbc.Error)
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
        return bool(re.search(r"\((262|229|297|300|2760|15247)\)|permission denied", str(error)))

    def _grant(self, admin: AdminConnection) -> str:
        login, user = admin.run("SELECT SUSER_NAME(), USER_NAME()")[0]
        if self.settings.disposable:
            return f"ALTER ROLE db_owner ADD MEMBER {name(user)};"
        return f"USE master; GRANT CREATE ANY DATABASE TO {name(login)};"

    def _is_lost(self, error: BaseException) -> bool:
        if type(error).__module__.split(".")[0] not in ("pyodbc", "pymssql", "mssql_python"):
            return False
        state = str(next(iter(error.args), ""))
        lost = (
            # The server's number comes last. One elsewhere may be a value, as of a duplicate key.
            r"\((596|4060|6005|18456|40613|40197)\)( \(SQL\w+\)|; \[|$)"
            r"|closed connection|connection has been closed"
            r"|Login timeout|Communication link|DB-Lib error message 200(03|06|09|17|47)"
        )
        said = str(error.args[-1]) if error.args else ""
        states = ("08", "28", "HYT01", "01002", "IMC")
        return state.startswith(states) or bool(re.search(lost, said))

    def _describe_error(self, error: object) -> str:
        """Describes an error without ODBC's prefixes.

        pyodbc's text is a tuple's, and each layer of ODBC signs it.
        """
        text = error.args[-1] if isinstance(error, self._dbapi.Error) else error
        return super()._describe_error(re.sub(r"^(\[[^\]]*\] ?)+| \(SQL\w+\)", "", str(text)))

    def _hint(self, error: Exception) -> str | None:
        if "certificate" in str(error):
            return "For a test server's self-signed certificate, add TrustServerCertificate=yes."
        if "(1222)" in str(error):
            return (
                "Another connection holds a lock. To end it, the login needs VIEW SERVER STATE and "
                "ALTER ANY CONNECTION; on Azure, VIEW DATABASE STATE and KILL DATABASE CONNECTION."
            )
        return None


def _unpooled(pyodbc: Any) -> Any:
    """Turns pyodbc's pooling off.

    The driver manager's pool would keep closed connections, and their locks, alive.

    pyodbc reads this once, at its first call of any kind.
    """
    pyodbc.pooling = False
    return pyodbc


def _installed_driver(pyodbc: Any) -> str | None:
    installed = _unpooled(pyodbc).drivers()
    found = (re.fullmatch(r"ODBC Driver (\d+) for SQL Server", text) for text in installed)
    return max(((int(match[1]), match[0]) for match in found if match), default=(0, None))[1]


def _odbc(url: URL) -> str:
    return str(MSDialect_pyodbc().create_connect_args(url)[0][0])
