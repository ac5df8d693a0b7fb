"""What `schema` may be, and what it may not reach."""

import asyncio
from contextlib import suppress

import pytest
from sqlalchemy import Column, Integer, MetaData, Table, create_engine, inspect, text
from sqlalchemy.ext.asyncio import create_async_engine

from storeproof.problems import StoreproofError
from storeproof.providers.lifecycle import namespace_cache
from tests.providers.backends import eventually
from tests.providers.reset.modes import PRODUCTS
from tests.providers.reset.shop import commit, send


@pytest.fixture
def mode():
    return "sqlite"


def tables(workspace):
    return inspect(workspace.engine).get_table_names()


def making(table):
    return lambda db: commit(db.engine, f"CREATE TABLE {table} (n INTEGER)")


@pytest.mark.parametrize("mode", PRODUCTS)
def test_with_no_schema_a_store_makes_its_own_tables_in_each_test(pool):
    for _ in range(2):
        workspace = pool.take(None)
        assert tables(workspace) == []
        commit(workspace.engine, "CREATE TABLE own (n INTEGER)")
        assert pool.reset(None) == []


def test_each_schema_runs_once_in_whatever_order_tests_come(pool):
    metadata, runs = MetaData(), []
    Table("declared", metadata, Column("n", Integer))

    def function(db):
        runs.append(db.provider)
        making("made")(db)

    for schema, table in [(metadata, "declared"), (function, "made")] * 3:
        assert tables(pool.take(schema)) == [table]
        pool.reset(schema)
    assert runs == ["sqlite"]


def test_a_namespace_is_reused_when_there_are_too_many_schemas(pool):
    names = [f"t{number}" for number in range(namespace_cache.MAX_NAMESPACES + 2)]

    assert [tables(pool.take(making(name))) for name in names] == [[name] for name in names]


@pytest.mark.parametrize("mode", ["postgres-superuser"])
def test_schemas_that_are_not_in_use_keep_no_connections(pool):
    first, _, last = [pool.take(making(name)) for name in "abc"]

    ask = f"SELECT 1 FROM pg_stat_activity WHERE datname = '{first.name}' AND usename = user"
    assert eventually(lambda: commit(last.engine, ask) == [])


@pytest.mark.parametrize("mode", PRODUCTS)
def test_a_schema_that_fails_or_leaks_leaves_nothing_for_the_next(pool):
    def failing(db):
        making("half")(db)
        raise KeyError

    def leaking(db):
        making("whole")(db)
        leaked.append(db.engine.connect())
        send(leaked[0], "INSERT INTO whole VALUES (1)")

    leaked = []
    with pytest.raises(KeyError):
        pool.take(failing)
    workspace = pool.take(leaking)

    assert tables(workspace) == ["whole"]
    assert commit(workspace.engine, "SELECT * FROM whole") == []
    assert pool.reset(leaking) == []


async def awaiting(db):
    async with db.async_engine.begin() as connection:
        await connection.execute(text("CREATE TABLE awaited (n INTEGER)"))


@pytest.mark.parametrize(
    "schema", [awaiting, lambda db: awaiting(db), lambda db: asyncio.run(awaiting(db))]
)
def test_an_async_schema_runs_also_from_inside_a_loop(pool, schema):
    async def test():
        return pool.take(schema)

    assert tables(asyncio.run(test())) == ["awaited"]


def test_a_schema_that_would_build_nothing_is_refused(pool):
    def generator(db):
        yield

    for schema in (generator, lambda db: MetaData()):
        with pytest.raises(StoreproofError, match="bad-schema"):
            pool.take(schema)


def connect_async(url):
    async def connect():
        await create_async_engine(url.replace("sqlite", "sqlite+aiosqlite", 1)).connect()

    return connect()


def connect_quietly(url):
    with suppress(Exception):
        create_engine(url).connect()


@pytest.mark.parametrize(
    "reach",
    [
        lambda url: create_engine(url).connect(),
        lambda url: create_engine(url).raw_connection(),
        lambda url: MetaData().create_all(create_engine(url)),
        connect_async,
        connect_quietly,
    ],
)
def test_another_database_is_refused_before_it_is_opened(pool, tmp_path, reach):
    url = f"sqlite:///{tmp_path}/development.db"

    with pytest.raises(StoreproofError, match=r"foreign-database.*development\.db"):
        pool.take(lambda db: reach(url))

    assert list(tmp_path.iterdir()) == []
    assert commit(create_engine(url), "SELECT 1") == [(1,)]


def test_so_is_a_connection_that_was_open_already(pool, tmp_path):
    with create_engine(f"sqlite:///{tmp_path}/development.db").connect() as connection:
        with pytest.raises(StoreproofError, match="foreign-database"):
            pool.take(lambda db: send(connection, "CREATE TABLE t (n)"))

        assert inspect(connection).get_table_names() == []


@pytest.mark.parametrize("mode", ["postgres", "mariadb"])
def test_so_is_the_database_that_the_operator_named(pool):
    with pytest.raises(StoreproofError, match="foreign-database") as caught:
        pool.take(lambda db: create_engine(pool.provider.base).connect())

    assert "Tr1cky" not in str(caught.value)
