"""The real mssql-python and pymssql, against a stand-in that runs no SQL. This is no SQL Server."""

import sys
from contextlib import closing

import mssql_python
import pymssql
import pytest
import sqlalchemy

from storeproof.observe.dispatch import intercepting, tracked
from storeproof.observe.drivers import install
from storeproof.observe.guard.access import KnownDatabases
from storeproof.observe.guard.guard import Guard
from storeproof.observe.locations import Location
from storeproof.problems import StoreproofError
from storeproof.providers.backends.sqlserver import namespaces
from tests.providers.backends import provider_for
from tests.support.tds import stand_in

both = pytest.mark.parametrize("driver", ["mssql-python", "pymssql"])


@pytest.fixture
def server():
    install()
    mssql_python.pooling(enabled=False)
    with stand_in() as server:
        yield server


def connect(driver, server, database="lent"):
    if driver == "pymssql":
        return closing(pymssql.connect(f"127.0.0.1:{server.port}", "u", "p", database))
    address = f"Server=127.0.0.1,{server.port};Database={database};UID=u;PWD=p;Encrypt=no"
    return closing(mssql_python.connect(address))


@both
def test_statements_and_transactions_are_followed(driver, server):
    seen = []

    def note(send, operation):
        yield from send(operation)
        seen.append((operation.kind, operation.sql, operation.rowcount, operation.durable))

    with intercepting("evidence", note), connect(driver, server) as raw:
        cursor = raw.cursor()
        cursor.execute("SELECT n FROM t")
        assert cursor.fetchall()[0][0] == 7
        cursor.execute("SET NOCOUNT OFF; UPDATE t SET n = 1")
        connection = tracked(raw)
        assert connection.has_transaction() and __file__ in str(connection.began_at)
        assert connection.locations == [Location("mssql", "lent", "127.0.0.1", server.port)]
        raw.commit()
        assert not connection.has_transaction()
        cursor.execute("USE other")
        assert connection.locations[0].database == "other"
        raw.rollback()

    assert connection.driver == driver
    assert seen == [
        ("statement", "SELECT n FROM t", -1, False),
        ("statement", "SET NOCOUNT OFF; UPDATE t SET n = 1", 1, False),
        ("commit", "COMMIT", -1, True),
        ("statement", "USE other", -1, False),
        ("rollback", "ROLLBACK", -1, False),
        ("close", "CLOSE", -1, False),
    ]


@both
def test_the_guard_stops_what_is_for_another_database_before_it_is_sent(driver, server):
    guard = Guard(KnownDatabases([Location("mssql", "lent", "127.0.0.1", server.port)]))
    with connect(driver, server) as ours, connect(driver, server, "shop") as theirs:
        copy = ours.bulk_copy if driver == "pymssql" else ours.cursor().bulkcopy
        with guard.installed():
            ours.cursor().execute("DELETE FROM mine")
            server.received.clear()
            for attempt in (
                lambda: theirs.cursor().execute("DELETE FROM orders"),
                lambda: theirs.cursor().executemany("DELETE FROM orders", [()]),
                lambda: theirs.cursor().callproc("purge"),
                lambda: ours.cursor().execute("USE shop"),
                lambda: ours.cursor().callproc("shop.dbo.purge"),
                lambda: copy("shop.dbo.orders", [(1,)]),
                lambda: connect(driver, server, "shop"),
            ):
                with pytest.raises(StoreproofError, match="foreign-database"), guard.guarding():
                    attempt()
    # The guard itself asks whether there is such a database.
    assert all(sql.startswith(("SELECT count", "BEGIN", "ROLLBACK")) for sql in server.received)


@pytest.mark.skipif(sqlalchemy.__version__ < "2.1", reason="its dialect came with SQLAlchemy 2.1")
def test_with_mssql_python_the_provider_needs_no_odbc(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyodbc", None)
    monkeypatch.setattr(namespaces, "LEAVING_SECONDS", 0)
    value = f"Driver=Absent;Server=127.0.0.1,{server.port};UID=u;PWD={{p;w}};Encrypt=no"
    provider = provider_for("sqlserver", value, driver="mssql-python")

    with provider.connect_as_admin() as admin:
        assert admin.value("SELECT 7") == 7
        assert provider._strategy.remove_leftover(admin, "storeproof_x") is False

    assert not any("SINGLE_USER" in sql or "KILL" in sql for sql in server.received)
    # The queries that end sessions spare a program whose name ends like this.
    assert server.programs[0].endswith("storeproof-holder")
    assert provider.engine_url("storeproof_x").drivername == "mssql+mssqlpython"
    with closing(mssql_python.connect(provider.dsn("storeproof_x"))) as raw:
        assert raw.getinfo(mssql_python.SQL_DATABASE_NAME) == "storeproof_x"
