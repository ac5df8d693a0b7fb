"""Every driver's mutants get the same verdicts."""

import pytest
from sqlalchemy import NullPool, create_engine, make_url
from sqlalchemy.exc import DBAPIError

from storeproof.observe.errors import is_unreadable

STORE = """
from sqlalchemy import text

def rename(connection):
    values = {"title": "new", "tenant": "a"}
    connection.execute(text("UPDATE notes SET title = :title WHERE tenant = :tenant"), values)
    connection.commit()

def add(connection):
    connection.execute(text("INSERT INTO notes VALUES ('c', 'c') RETURNING title")).all()
    connection.commit()

def titles(connection):
    query = text("SELECT title FROM notes WHERE tenant = :tenant AND title IS NOT NULL")
    return connection.scalars(query, {"tenant": "a"}).all()
"""
TESTS = """
import asyncio, importlib, pytest
from sqlalchemy import Column, MetaData, NullPool, Table, Text, create_engine, make_url, text
from sqlalchemy.ext.asyncio import create_async_engine

metadata = MetaData()
Table("notes", metadata, Column("tenant", Text), Column("title", Text))

def use(connection, store):
    connection.execute(text("INSERT INTO notes VALUES ('a', 'old'), ('b', 'theirs')"))
    connection.commit()
    store.rename(connection)
    store.add(connection)
    assert store.titles(connection) == ["new"]

async def use_async(url, store, options):
    async with create_async_engine(url, **options).connect() as connection:
        await connection.run_sync(use, store)

def check(db, driver):
    url, store = make_url(db.url), importlib.import_module(f"store_{driver}")
    driver, autocommits, _ = driver.partition("_autocommit")
    options = {"poolclass": NullPool} | ({"isolation_level": "AUTOCOMMIT"} if autocommits else {})
    url = url.set(drivername=f"{url.get_backend_name()}+{driver}")
    if driver == "asyncpg":
        url = url.set(query={})  # Those options are libpq's.
    if url.get_dialect().is_async:
        asyncio.run(use_async(url, store, options))
    else:
        with create_engine(url, **options).connect() as connection:
            use(connection, store)
"""
TEST = """
@pytest.mark.storeproof(schema=metadata, providers=[{provider!r}])
def test_{driver}(provider_db):
    check(provider_db, {driver!r})
"""
DRIVERS = {
    **dict.fromkeys(["pysqlite", "aiosqlite"], "sqlite"),
    **dict.fromkeys(["psycopg", "psycopg_async_autocommit", "psycopg2", "asyncpg"], "postgres"),
    **dict.fromkeys(["pymysql_autocommit", "mysqldb", "aiomysql"], "mariadb"),
}
EXPECTED = {
    ("rename", "UPDATE notes without `tenant = ?`"): "unnoticed",
    ("rename", "UPDATE notes without setting `title`"): "killed",
    ("rename", "UPDATE notes skipped"): "killed",
    ("rename", "COMMIT turned into ROLLBACK"): "killed",
    ("add", "INSERT notes skipped"): "unnoticed",
    ("add", "COMMIT turned into ROLLBACK"): "unnoticed",
    ("titles", "SELECT notes without `tenant = ?`"): "killed",
    ("titles", "SELECT notes without `title IS NOT NULL`"): "never_mattered",
}


def test_each_driver_is_probed_and_mutated(postgres, mariadb, project, mutate):
    project.env(STOREPROOF_POSTGRES=postgres, STOREPROOF_MARIADB=mariadb)
    for driver in DRIVERS:
        project.write(f"store_{driver}.py", STORE)
    tests = [TEST.format(driver=driver, provider=name) for driver, name in DRIVERS.items()]
    project.write("test_stores.py", TESTS, *tests)

    run = mutate()

    assert (run.exit, run.record, run.found.left_out) == (0, None, {})
    assert run.found.providers == ["mariadb", "postgres", "sqlite"]
    for driver in DRIVERS:
        mutants = [one for one in run.found.mutants if one.file == f"store_{driver}.py"]
        commits = "autocommit" not in driver
        expected = {key: one for key, one in EXPECTED.items() if commits or "COMMIT" not in key[1]}
        assert {(one.function, one.change): one.status for one in mutants} == expected, driver
        assert mutants[0].detail == f"Unnoticed: in test_{driver}[{DRIVERS[driver]}] " + (
            "it changed 2 rows, not 1."
        )


def test_pg8000s_error_for_an_unreadable_mutant_is_not_a_kill(postgres):
    url = make_url(postgres).set(drivername="postgresql+pg8000", query={})
    with create_engine(url, poolclass=NullPool).connect() as connection:
        for sql, expected in ("SELECT 1 WHERE OR", True), ("SELECT 1 / 0", False):
            with pytest.raises(DBAPIError) as caught:
                connection.exec_driver_sql(sql)
            connection.rollback()
            assert is_unreadable(caught.value.orig) is expected


APP = """
import os, store
from sqlalchemy import create_engine, text

engine = create_engine(os.environ["DATABASE_URL"])
with engine.begin() as connection:
    connection.execute(text("CREATE TABLE notes (tenant TEXT, title TEXT)"))
    connection.execute(text("INSERT INTO notes VALUES ('a', 'old'), ('b', 'theirs')"))

def test_rename():
    with engine.begin() as connection:
        assert connection.scalar(text("SELECT title FROM notes WHERE tenant = 'b'")) == "theirs"
        connection.execute(text("UPDATE notes SET title = 'old' WHERE tenant = 'a'"))
    with engine.connect() as connection:
        store.rename(connection)
        titles = store.titles(connection)
    assert "new" in titles
    assert titles == ["new"] or engine.name == "sqlite"
"""


def test_an_application_reports_what_survives_on_all_its_providers(postgres, project, mutate):
    project.env(STOREPROOF_POSTGRES=postgres)
    project.configure("[tool.storeproof.app]", 'env = { DATABASE_URL = "{url}" }')
    project.write("store.py", STORE)
    project.write("test_app.py", APP)

    run = mutate()

    assert (run.exit, run.record, run.found.left_out) == (0, None, {})
    assert run.found.providers == ["postgres", "sqlite"]
    assert run.statuses == {key: status for key, status in EXPECTED.items() if key[0] != "add"}
