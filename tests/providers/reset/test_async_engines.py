"""Async engines, from many event loops."""

import asyncio
import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import event, text
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import create_async_engine

from storeproof.concurrency.loop import LoopThread
from storeproof.problems import StoreproofError
from tests.providers.reset.modes import PRODUCTS, pool_in
from tests.providers.reset.shop import Bench, Shop, commit

pytestmark = pytest.mark.filterwarnings("error::sqlalchemy.exc.SAWarning")


async def add(engine, amount):
    async with engine.begin() as connection:
        await connection.execute(text(f"INSERT INTO ledger VALUES ({amount})"))


def use_from_many_loops(bench):
    barrier = threading.Barrier(4)

    def actor(amount):
        barrier.wait(60)
        asyncio.run(add(bench.workspace.async_engine, amount))

    for _ in range(2):
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(actor, range(4)))

        assert commit(bench.engine, "SELECT count(*) FROM ledger") == [(4,)]
        assert bench.workspace.owns_url(bench.workspace.async_engine.url)
        assert bench.reset() == []


def leak(bench):
    async def begin():
        connection = await bench.workspace.async_engine.connect()
        await connection.execute(text("UPDATE plans SET name = 'held' WHERE id = 1"))
        return connection

    connection = asyncio.run(begin())

    assert len(bench.reset()) == 1

    del connection
    gc.collect()
    commit(bench.engine, "UPDATE plans SET name = 'free' WHERE id = 1")


def keep_connections_on_a_handles_loop(bench):
    engine, loops, events = bench.workspace.async_engine, [LoopThread(), LoopThread()], []
    event.listen(engine.sync_engine, "connect", lambda *_: events.append("opened"))
    event.listen(engine.sync_engine, "close", lambda *_: events.append("closed"))

    for loop in loops * 3:
        loop.run(add(engine, 1))
    for loop in loops:
        loop.close()

    assert events == ["opened", "opened", "closed", "closed"]
    assert bench.reset() == []


@pytest.mark.parametrize("mode", PRODUCTS)
@pytest.mark.parametrize("usage", [use_from_many_loops, leak, keep_connections_on_a_handles_loop])
def test_the_usual_driver(bench, usage):
    usage(bench)


def test_asyncpg():
    with pool_in("postgres", async_driver="asyncpg") as pool:
        bench = Bench(pool, Shop())
        assert bench.workspace.async_engine.driver == "asyncpg"
        use_from_many_loops(bench)
        keep_connections_on_a_handles_loop(bench)
        leak(bench)


@pytest.mark.parametrize("mode", PRODUCTS)
def test_a_pooled_engine_of_the_applications_may_go_from_loop_to_loop(bench):
    engine = create_async_engine(bench.workspace.async_engine.url)

    for amount in range(3):
        asyncio.run(add(engine, amount))
        assert bench.reset() == []


@pytest.mark.parametrize("mode", ["sqlite"])
def test_it_enforces_foreign_keys_and_forgets_listeners(bench):
    async def orphan():
        async with bench.workspace.async_engine.begin() as connection:
            await connection.execute(text("INSERT INTO eggs VALUES (1, 404)"))

    event.listen(bench.workspace.async_engine.sync_engine, "begin", lambda _: 1 / 0)
    bench.reset()

    with pytest.raises(IntegrityError):
        asyncio.run(orphan())


@pytest.mark.parametrize(
    ("driver", "cure"),
    [("aiosqlite", "pip install"), ("pysqlite", "Use db.engine"), ("no+ne", "async_driver")],
)
def test_a_provider_with_no_async_driver_says_so(monkeypatch, driver, cure):
    monkeypatch.setitem(sys.modules, "aiosqlite", None)
    refused = pytest.raises(StoreproofError, match=f"(?s)no-async-driver: sqlite.*{cure}")
    with pool_in("sqlite", async_driver=driver) as pool, refused:
        _ = pool.take(None).async_engine
