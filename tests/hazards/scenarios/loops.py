"""Actors that share an event loop, or whose handle belongs to one thread."""

import asyncio
import sqlite3
from contextlib import ExitStack, closing

import asyncpg
import httpx
import pytest
import pytest_asyncio
from accounts import add_carelessly, balances, on, read, schema, write
from fastapi import Depends, FastAPI
from fastapi.testclient import TestClient
from psycopg_pool import AsyncConnectionPool

from storeproof import Suite

pytestmark = on("postgres")


@pytest.fixture
def post(provider_db):
    app = FastAPI()

    @app.post("/blocking")
    async def blocking():
        add_carelessly(provider_db)

    @app.post("/add")
    async def add(lock: bool = False):
        async with provider_db.async_engine.begin() as connection:
            n = await connection.scalar(read(1).with_for_update() if lock else read(1))
            await connection.execute(write(1, n + 1))

    with ExitStack() as cleanup:

        def post(path, how="with"):
            client = TestClient(app)
            if how == "with":
                cleanup.enter_context(client)
            elif how == "httpx":
                client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://a")
            return [lambda _: client.post(path)] * 2

        yield post


@on("sqlite", "postgres", "mariadb")
def test_caught_in_an_async_route(provider_db, interleave, post):
    interleave(*post("/add"))
    assert balances(provider_db)[0] == 2


@pytest.mark.parametrize("how", ["bare", "httpx"])
def test_caught_with_a_loop_for_each_request(provider_db, interleave, post, how):
    interleave(*post("/add", how))
    assert balances(provider_db)[0] == 2


def test_ok_in_an_async_route(provider_db, interleave, post):
    interleave(*post("/add?lock=1"), preemptions=1)
    assert balances(provider_db)[0] == 2


@on("sqlite")
def test_refused_no_overlap__a_blocking_driver_on_a_shared_loop(interleave, post):
    interleave(*post("/blocking"), limit=4)


@on("sqlite")
def test_caught_an_answer_before_the_commit(provider_db, crash):
    app, sent = FastAPI(), []

    def transaction():
        with provider_db.engine.begin() as connection:
            yield connection

    @app.post("/add")
    def add(connection=Depends(transaction)):  # noqa: B008
        connection.execute(write(1, 1))

    async def watched(scope, receive, send):
        async def note(message):
            sent.append(message.get("status"))
            await send(message)

        await app(scope, receive, note)

    crash(lambda _: TestClient(watched).post("/add"))
    assert 200 not in sent or balances(provider_db)[0] == 1


@pytest_asyncio.fixture
async def pool(provider_db):
    async with asyncpg.create_pool(provider_db.dsn, min_size=2, max_size=2) as pool:
        yield pool


async def add_through(pool, lock=""):
    async with pool.acquire() as connection, connection.transaction():
        n = await connection.fetchval(f"SELECT n FROM accounts WHERE id = 1 {lock}")
        await connection.execute("UPDATE accounts SET n = $1 WHERE id = 1", n + 1)


@pytest.mark.asyncio
async def test_caught_on_a_pool_of_the_tests_loop(pool, interleave):
    attempts = interleave(*[lambda _: add_through(pool)] * 2)
    assert await pool.fetchval("SELECT sum(n) FROM accounts") == sum(a.ok for a in attempts)


@pytest.mark.asyncio
async def test_ok_on_a_pool_of_the_tests_loop(pool, interleave):
    interleave(*[lambda _: add_through(pool, "FOR UPDATE")] * 2, preemptions=1)
    assert await pool.fetchval("SELECT sum(n) FROM accounts") == 2


@pytest.mark.asyncio
async def test_ok_a_crash_on_a_pool_of_the_tests_loop(pool, crash):
    crashed = crash(lambda _: add_through(pool))
    assert await pool.fetchval("SELECT sum(n) FROM accounts") == crashed.committed


def test_ok_a_race_on_a_pool_of_an_idle_loop(provider_db, pool, race):
    race(*[lambda _: add_through(pool, "FOR UPDATE")] * 3)
    assert balances(provider_db)[0] == 3


@pytest.mark.asyncio
async def test_ok_writes_under_autocommit_on_a_psycopg_pool(provider_db, interleave):
    async def add(_):
        async with pool.connection() as connection:
            return (await connection.execute("UPDATE accounts SET n = n + 1")).rowcount

    options = {"min_size": 1, "max_size": 2, "open": False, "kwargs": {"autocommit": True}}
    async with AsyncConnectionPool(provider_db.dsn, **options) as pool:
        await pool.wait()
        assert [attempt.value for attempt in interleave(add, add, preemptions=1)] == [2, 2]
        await asyncio.sleep(0)
    assert balances(provider_db) == [2, 2]


def bump(connection):
    with connection:
        connection.execute("UPDATE accounts SET n = n + 1 WHERE id = 1")


def count(connection):
    return connection.execute("SELECT sum(n) FROM accounts").fetchall()[0][0]


class OneThreadSuite(Suite[sqlite3.Connection]):
    def test_ok_races_on_sqlite3(self, store, race):
        assert all(attempt.ok for _ in range(2) for attempt in race(bump, bump))
        assert count(store) == 4

    def test_ok_orders_on_sqlite3(self, store, interleave):
        interleave(bump, bump, preemptions=1)
        assert count(store) == 2

    def test_ok_crashes_on_sqlite3(self, store, crash):
        crashed = crash(bump)
        assert crashed.point.split()[1] in ("UPDATE", "COMMIT")
        assert count(store) == crashed.committed


class TestOneThread(OneThreadSuite):
    providers = ["sqlite"]
    schema = staticmethod(schema)

    def create(self, db):
        with closing(sqlite3.connect(db.dsn)) as connection:
            count(connection)
            yield connection
