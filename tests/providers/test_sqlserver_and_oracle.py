"""What these two providers decide before any SQL matters. A scripted session gives the answers."""

import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import oracledb
import pytest
from sqlalchemy import make_url

from storeproof.config import load_project
from storeproof.integrations.django_settings import database_settings, place_of
from storeproof.mutation.edits import reading
from storeproof.observe.dispatch import is_own_work
from storeproof.observe.drivers.oracledb import Connection as OracleConnection
from storeproof.observe.guard.access import KnownDatabases
from storeproof.observe.guard.journal import Lent, Server
from storeproof.observe.locations import Location
from storeproof.plugin.existing.app import _Address
from storeproof.problems import StoreproofError
from storeproof.providers.backends.oracle.provider import OracleLocks
from storeproof.providers.connection_strings.urls import url_text
from storeproof.providers.sql.admin import AdminConnection
from tests.providers.backends import entry_for, provider_for

NAME = "storeproof_x"
DEFAULTS = ("OFF", "OFF", "= 160")


class Scripted(AdminConnection):
    def __init__(self, engine="3", **databases):
        super().__init__(None, RuntimeError)
        self.engine, self.databases, self.sent = engine, databases, []

    def run(self, sql, *parameters):
        self.sent.append(sql)
        if "SERVERPROPERTY" in sql:
            return [("16.0.1", self.engine, None, None)]
        if "snapshot_isolation_state" in sql:
            return [self.databases.get(parameters[0], DEFAULTS)]
        return [(NAME if sql == "SELECT DB_NAME()" else 0,)]


def sql_server(session, database="app", **table):
    provider = provider_for("sqlserver", f"Driver=X;Server=h;UID=u;Database={database}", **table)
    provider._session = provider._strategy.connect = lambda url: session
    return provider


@pytest.mark.parametrize("engine", ["5", "6", "11", "12", None])
@pytest.mark.parametrize("table", [{}, {"dedicated": True}, {"product": "Azure SQL Database"}])
def test_no_database_is_created_where_it_may_be_billed(engine, table):
    session = Scripted(engine)
    provider = sql_server(session, **table)

    for attempt in provider.identify, lambda: provider._strategy.make(session, NAME):
        with pytest.raises(StoreproofError, match=r"(?s)bill.*disposable = true"):
            attempt()
    assert not any("CREATE" in sql for sql in session.sent)


def test_azure_is_named_as_such():
    provider = sql_server(Scripted("5", app=("ON", "ON", "= 160")), disposable=True)

    assert provider.identify() == "Azure SQL Database with read-committed snapshot"


@pytest.mark.parametrize(
    ("database", "table", "model", "changes"),
    [
        ("master", {}, DEFAULTS, ["READ_COMMITTED_SNAPSHOT ON"]),
        ("master", {"read_committed_snapshot": False}, DEFAULTS, []),
        ("app", {}, DEFAULTS, []),
        ("app", {"read_committed_snapshot": True}, DEFAULTS, ["READ_COMMITTED_SNAPSHOT ON"]),
        ("app", {}, ("ON", "OFF", "= 160"), ["READ_COMMITTED_SNAPSHOT OFF"]),
        ("old", {}, DEFAULTS, ["ALLOW_SNAPSHOT_ISOLATION ON", "COMPATIBILITY_LEVEL = 130"]),
    ],
)
def test_a_new_database_has_the_options_that_the_matrix_shows(database, table, model, changes):
    session = Scripted(master=("OFF", "ON", "= 160"), old=("OFF", "ON", "= 130"), **{NAME: model})
    provider = sql_server(session, database, **table)

    provider._strategy.make(session, NAME)

    assert [sql.partition(" SET ")[2] for sql in session.sent if "ALTER" in sql] == changes
    assert ("snapshot" in provider.identify()) == ("READ_COMMITTED_SNAPSHOT ON" in changes)


def test_a_disposable_database_is_not_said_to_have_an_option_that_it_lacks():
    with pytest.raises(StoreproofError, match="does not alter"):
        sql_server(Scripted(), disposable=True, read_committed_snapshot=True).identify()


@pytest.mark.parametrize(
    ("state", "message", "is_lost"),
    [
        ("23000", "The duplicate key value is (596). (2627) (SQLExecDirectW)", False),
        ("HY000", "The session is in the kill state. (596) (SQLExecDirectW)", True),
        ("42000", "Cannot open database. (4060); [42000] [Microsoft]More (0)", True),
        ("IMC06", "Recovery is not possible. (0) (SQLExecDirectW)", True),
    ],
)
def test_a_value_in_a_message_is_no_lost_connection(state, message, is_lost):
    error = type("Error", (Exception,), {"__module__": "pyodbc"})(state, message)

    assert sql_server(Scripted()).is_lost(error) == is_lost


def test_pooling_is_off_before_the_first_call_of_pyodbc(monkeypatch):
    seen = []
    pyodbc = SimpleNamespace(pooling=True, drivers=lambda: seen.append(pyodbc.pooling) or [])
    monkeypatch.setitem(sys.modules, "pyodbc", pyodbc)

    provider_for("sqlserver", "Server=h;UID=u")

    assert seen == [False]


def test_what_the_odbc_driver_is_told():
    value = "Server=h;ConnectRetryCount=3;Authentication=Active Directory "

    told = provider_for("sqlserver", f"{value}Managed Identity").dsn(NAME).split(";")

    assert {"ConnectRetryCount=0", "Authentication=ActiveDirectoryMsi"} <= set(told)
    with pytest.raises(StoreproofError, match="Active Directory Default"):
        provider_for("sqlserver", f"{value}Default")


@pytest.mark.parametrize("disposable", [False, True])
@pytest.mark.parametrize("value", ["u/pw@h/s", "oracle://u:pw@h/?service_name=s"])
def test_oracle_logins_are_retried_but_for_the_first(value, disposable):
    provider = provider_for("oracle", value, disposable=disposable)

    def retries(url):
        arguments = provider._arguments(url)
        dsn, found = arguments.pop("dsn"), oracledb.ConnectParams(**arguments)
        found.parse_connect_string(dsn)
        return found.retry_count

    urls = provider.url(NAME), provider._admin_url(), provider.base
    assert list(map(retries, urls)) == [5, 5, 0]


def test_a_key_of_another_backend_or_a_grant_that_is_more_sql_is_refused(tmp_path):
    with pytest.raises(StoreproofError, match="only sqlserver reads"):
        entry_for("postgres", "local", read_committed_snapshot=False)
    table = '[tool.storeproof.provider.oracle]\ngrants = ["DBA TO x --"]'
    (tmp_path / "pyproject.toml").write_text(table)
    with pytest.raises(StoreproofError, match="CREATE JOB"):
        load_project(tmp_path)


def test_the_name_that_odbc_gives_a_server_stands_for_its_address():
    databases = KnownDatabases([Location("mssql", "reports", "127.0.0.1")])
    server = Server(Location("mssql", NAME, "localhost", 1433), own_name="3f9a1c")
    databases.lend(Lent("", NAME, server), server)

    assert databases.of(Location("mssql", "reports", "3f9a1c")).kind == "allowed"
    assert databases.of(Location("mssql", "shop", "3f9a1c")).kind == "foreign"
    assert databases.of(Location("mssql", "reports", "another")).kind == "foreign"


def test_a_write_of_mssql_django_has_the_mutants_of_a_plain_one():
    plain = "UPDATE [t] SET [n] = ? WHERE ([t].[id] = ? AND [t].[n] > ?)"

    def mutants(sql):
        return [edit.apply(sql) for edit in reading(sql, "mssql").edits]

    prefixed = [f"SET NOCOUNT OFF; {sql}" for sql in mutants(plain)]
    assert prefixed and mutants(f"SET NOCOUNT OFF; {plain}") == prefixed


def test_django_keeps_the_options_that_are_no_address():
    own = "MARS_Connection=no;Server=live;Failover_Partner=live;APP={a;b};ConnectRetryCount=3"
    old = {"ENGINE": "mssql", "OPTIONS": {"extra_params": own}}
    new = database_settings("mssql+mssqlpython://u:p@h/lent?ConnectRetryCount=0", old)
    assert new["OPTIONS"] == {
        "python_driver": "mssql_python",
        "extra_params": "MARS_Connection=no;APP={a;b};ConnectRetryCount=0",
    }

    own = {"wallet_location": "live", "service_name": "live", "stmtcachesize": 5}
    old = {"ENGINE": "django.db.backends.oracle", "OPTIONS": own}
    new = database_settings("oracle+oracledb://u:p@/?dsn=h/s&retry_count=5&config_dir=tns", old)
    assert new["OPTIONS"] == {"stmtcachesize": 5, "retry_count": "5", "config_dir": "tns"}


def test_two_users_of_one_oracle_service_are_two_databases_for_django():
    def place(user, **test):
        settings = {"ENGINE": "django.db.backends.oracle", "HOST": "h", "PORT": "", "NAME": "s"}
        return place_of(user, settings | {"USER": user, "TEST": {"NAME": None, **test}})

    assert place("shop") != place("reports")
    assert place("shop", USER="both") == place("reports", USER="both")


@pytest.mark.parametrize(
    "address",
    [
        "h:1522/svc",
        "(DESCRIPTION=(ADDRESS=(PROTOCOL=TCP)(HOST=h)"
        "(PORT=1522))(CONNECT_DATA=(SERVICE_NAME=svc)))",
    ],
)
def test_oracles_address_fills_the_placeholders(address):
    provider = provider_for("oracle", f"u/pw@{address}")
    url = url_text(provider.url(NAME))

    filled = _Address(SimpleNamespace(url=url, provider=provider))

    assert "{host} {port} {database} {user}".format_map(filled) == f"h 1522 svc {NAME}"
    assert "%" not in url and make_url(url) == provider.url(NAME)


class OracleDriver:
    _impl, transaction_in_progress, current_schema, username = object(), False, None, NAME
    dsn, host, port, service_name, was_cancelled = "mydb", "h", 1522, "svc", False

    def __init__(self, thin=True):
        self.thin = thin

    def cancel(self):
        self.was_cancelled = True


def test_an_alias_of_oracles_is_located_without_its_folder():
    thin, thick = OracleDriver(), OracleDriver(thin=False)

    assert OracleConnection(thin).locate() == [Location("oracle", NAME, "h", 1522, "svc")]
    assert OracleConnection(thick).locate() == [Location("oracle", NAME, "mydb", None, "svc")]


def test_an_oracle_session_that_waits_for_a_lock_is_ended_to_cancel_it():
    raw, admin = OracleDriver(), MagicMock(**{"run.return_value": [("57,9",)]})
    connection = OracleConnection(raw)
    connection.session = 57

    OracleLocks(lambda: admin, None).cancel(connection)

    asked, ended = (call.args[0] for call in admin.run.call_args_list)
    assert raw.was_cancelled and asked.endswith(f"sid = 57 AND username = '{NAME.upper()}'")
    assert ended == "ALTER SYSTEM KILL SESSION '57,9' IMMEDIATE"


def test_taking_oracles_lock_is_hidden_from_the_guard():
    session, seen = MagicMock(), []
    cursor = session.connection.cursor().__enter__()
    cursor.execute = lambda *_: seen.append(is_own_work())

    provider_for("oracle", "u/pw@h/s")._lock(session, NAME)

    assert seen == [True]
