"""MySQL and MariaDB, through PyMySQL."""

import hashlib
import re
from dataclasses import replace
from typing import Any

from sqlalchemy import URL

from storeproof.problems import ProviderError
from storeproof.providers.api.base import Address
from storeproof.providers.api.optional_packages import OptionalPackage
from storeproof.providers.backends.mysql.connection_string import for_mysqlclient, parse
from storeproof.providers.backends.mysql.dump import dump
from storeproof.providers.backends.mysql.local_server import LocalMariaDb, LocalMySql
from storeproof.providers.backends.mysql.locks import MySqlLocks
from storeproof.providers.backends.mysql.namespaces import DisposableDatabase, OwnDatabase
from storeproof.providers.backends.mysql.reset.compatible import CompatibleRestorer
from storeproof.providers.backends.mysql.reset.restorer import MySqlRestorer
from storeproof.providers.backends.mysql.reset.state import connect
from storeproof.providers.connection_strings.options import BadConnectionString
from storeproof.providers.servers.containers import Image
from storeproof.providers.sql.admin import AdminConnection, Connector, quoted
from storeproof.providers.sql.login import CONNECT_SECONDS, LOCK_SECONDS, STATEMENT_SECONDS
from storeproof.providers.sql.reset import Copy, NoCopy
from storeproof.providers.sql.server import ServerProvider

_COMPATIBLE_SERVERS = ("TiDB", "Vitess", "OceanBase", "SingleStore", "Dolt", "StarRocks", "Doris")
_DRIVERS = ("pymysql", "MySQLdb", "asyncmy", "mysql", "mariadb")
_UNKNOWN_COLUMN = 1054
_BUILD_CONDITIONS = (
    "SHOW VARIABLES WHERE Variable_name REGEXP '^(collation_|sql_|default_|explicit_|auto_incr"
    "|lower_case_|old_mode|time_zone|system_time_zone|innodb_default_|innodb_strict_)'"
)
_DENIED = {1044, 1142, 1227, 1370}
_LOST = {
    *(1040, 1042, 1043, 1045, 1049, 1053, 1077, 1129, 1130, 1152, 1203, 1226, 1927, 3169),
    *(4031, 2002, 2003, 2005, 2006, 2013, 2026, 2055, *range(1154, 1162)),
}


class MySql(ServerProvider):
    product = "MySQL"
    driver = OptionalPackage("pymysql", "PyMySQL[rsa]", "mysql")
    dialect = "mysql+pymysql"
    image = Image(
        "mysql:8.4",
        3306,
        {"MYSQL_ROOT_PASSWORD": "{password}", "MYSQL_DATABASE": "test"},
        "mysql://root:{password}@{host}:{port}/test",
    )
    other_drivers = {"mysqldb": OptionalPackage("MySQLdb", "mysqlclient")}
    databases_query = "SHOW DATABASES"
    roles_query = "SELECT DISTINCT user FROM mysql.user"
    locks_class = MySqlLocks
    has_copies = True
    restorer = MySqlRestorer
    compatible_restorer = CompatibleRestorer
    administrator_query = (
        "SELECT COUNT(*) FROM information_schema.user_privileges WHERE privilege_type = 'CREATE'"
    )
    local_server = LocalMySql
    own_strategy = OwnDatabase
    disposable_strategy = DisposableDatabase

    def address(self) -> Address:
        found = super().address()
        return replace(found, passwords=(*filter(None, [self._password]), *found.passwords))

    def dsn(self, namespace: str) -> str:
        """Gives the URL that other MySQL clients read, since PyMySQL takes only keywords."""
        return self.url(namespace).set("mysql", password=self._password).render_as_string(False)

    def connect_args(self) -> dict[str, Any]:
        return {} if "connect_timeout" in self.base.query else {"connect_timeout": CONNECT_SECONDS}

    def engine_url(self, namespace: str) -> URL:
        url = super().engine_url(namespace)
        return for_mysqlclient(url, self._password) if url.get_driver_name() == "mysqldb" else url

    def save_copy(self, namespace: str) -> Copy:
        with connect(self.connector(namespace)) as session:
            statements = dump(session, self.url(namespace).database or "")
        spellings = namespace, namespace.encode().hex().upper()
        is_named = any(name in statement for name in spellings for statement in statements)
        return Copy(statements=statements, is_portable=not is_named)

    def build_conditions(self, namespace: str) -> object:
        with self.enter(namespace) as session:
            return session.run(_BUILD_CONDITIONS)

    def load_copy(self, namespace: str, copy: Copy) -> None:
        self.wipe(namespace)
        with connect(self.connector(namespace)) as session:
            for statement in copy.statements:
                session.run(statement)
        if self.save_copy(namespace).statements != copy.statements:
            raise NoCopy("it came back different")

    def is_programming_error(self, error: BaseException) -> bool:
        return super().is_programming_error(error) or error.args[:1] == (_UNKNOWN_COLUMN,)

    def _parse(self, value: str) -> URL:
        url = parse(value)
        if self.settings.disposable and not url.database:
            raise BadConnectionString(
                "names no database, and `disposable` works in one", "Add its name."
            )
        self._password = url.password
        # PyMySQL sends a password as Latin-1, and the server knows it as UTF-8.
        return url.set(password=url.password and url.password.encode().decode("latin-1"))

    def _admin_url(self) -> URL:
        """Gives a URL with no database, so that our sessions are no namespace's visitors."""
        return self.base._replace(database=None)

    def _session(self, url: URL) -> AdminConnection:
        # connect_timeout covers only TCP, not the wait for the server's greeting.
        session = Connector(url, self.connect_args()).admin(read_timeout=STATEMENT_SECONDS)
        session.run(
            f"SET lock_wait_timeout = {LOCK_SECONDS}, innodb_lock_wait_timeout = {LOCK_SECONDS},"
            " wait_timeout = 2000000"
        )
        return session

    def _version(self, admin: AdminConnection) -> tuple[str, str, str]:
        # PyMySQL before 1.2 carries on in the clear when the server offers no TLS.
        wants_tls = any(key.startswith("ssl_") and key != "ssl_disabled" for key in self.base.query)
        if wants_tls and not admin.run("SHOW SESSION STATUS LIKE 'Ssl_cipher'")[0][1]:
            cause = f"{self._variable} asks for TLS, but the server offers none."
            raise ProviderError("unreachable", cause, "Turn TLS on there, or remove the option.")
        version, comment = admin.run("SELECT VERSION(), @@version_comment")[0]
        return *product_of(version, comment), f"{version} {comment}"

    def _lock(self, holder: AdminConnection, key: str) -> bool:
        return bool(holder.value("SELECT GET_LOCK(%s, 0)", _lock_name(key)))

    def _is_locked(self, admin: AdminConnection, key: str) -> bool:
        return admin.value("SELECT IS_USED_LOCK(%s)", _lock_name(key)) is not None

    def is_denied(self, error: Exception) -> bool:
        return bool(error.args) and error.args[0] in _DENIED

    def _grant(self, admin: AdminConnection) -> str:
        user, _, host = admin.value("SELECT CURRENT_USER()").rpartition("@")
        given = re.sub(r"[_%\\]", r"\\\g<0>", self.base.database or "")
        pattern = quoted(given if self.settings.disposable else r"storeproof\_%", "`")
        account = "@".join(quoted(part, "'") for part in (user, host))
        return f"GRANT ALL ON {pattern}.* TO {account};"

    def _is_lost(self, error: BaseException) -> bool:
        if type(error).__module__.split(".")[0] not in _DRIVERS:
            return False
        code = getattr(error, "errno", None) or next(iter(error.args), None)
        closed = type(error).__name__ == "InterfaceError" or "Packet sequence" in str(error)
        return closed or code == "Already closed" or (isinstance(code, int) and code in _LOST)


class MariaDb(MySql):
    product = "MariaDB"
    local_server = LocalMariaDb
    driver = OptionalPackage("pymysql", "PyMySQL", "mariadb")
    dialect = "mariadb+pymysql"
    image = replace(MySql.image, name="mariadb:11")

    def _parse(self, value: str) -> URL:
        """Reads the value, and keeps the dialect that it names.

        The two dialects read different variants and table options.
        """
        url = super()._parse(value)
        return url.set(drivername=self.dialect) if value.startswith("mariadb") else url


def product_of(version: str, comment: str | None) -> tuple[str, str]:
    number = version.removeprefix("5.5.5-").split("-")[0]
    for product in _COMPATIBLE_SERVERS:
        if product.casefold() in f"{version} {comment}".casefold():
            own = re.search(rf"{product}\D*(\d[\d.]*)", version, re.IGNORECASE)
            return product, own[1] if own else number
    return "MariaDB" if "mariadb" in version.casefold() else "MySQL", number


def _lock_name(key: str) -> str:
    """Makes a lock's name that fits MySQL's limit of 64 characters."""
    return "storeproof:" + hashlib.sha256(key.encode()).hexdigest()[:32]
