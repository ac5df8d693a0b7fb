"""What these two providers decide before any SQL matters. A scripted session gives the answers."""

import sys
from types import SimpleNamespace

import oracledb
import pytest

from storeproof.config import load_project
from storeproof.problems import StoreproofError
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
