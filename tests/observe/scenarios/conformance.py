"""What a user would write, with no hook, on the client that `CLIENT` names."""

import asyncio
import os
from contextlib import suppress

import pytest
from clients import connect, connected
from sqlalchemy import text

CLIENT, PROVIDER = os.path.basename(__file__)[len("test_") : -len(".py")].split("__")


def schema(db):
    with db.engine.begin() as connection:
        connection.execute(text("CREATE TABLE stock (id int PRIMARY KEY, n int)"))
        connection.execute(text("INSERT INTO stock VALUES (1, 0), (2, 0)"))


pytestmark = pytest.mark.storeproof(schema=schema, providers=[PROVIDER])


def counts(db):
    with db.engine.connect() as connection:
        return list(connection.scalars(text("SELECT n FROM stock ORDER BY id")))


def note(name, line):
    with open(f"{CLIENT}.{name}.txt", "a") as notes:
        print(line, file=notes)


async def add_carelessly(db):
    async with connected(CLIENT, db.url) as client:
        n = await client.run("SELECT n FROM stock WHERE id = 1")
        await client.run(f"UPDATE stock SET n = {n + 1} WHERE id = 1")  # The application's line.
        await client.commit()


async def add(db):
    async with connected(CLIENT, db.url) as client:
        await client.run("UPDATE stock SET n = n + 1 WHERE id = 1")
        await client.commit()


async def move(db):
    async with connected(CLIENT, db.url) as client:
        await client.run("UPDATE stock SET n = n - 5 WHERE id = 1")
        await client.run("UPDATE stock SET n = n + 5 WHERE id = 2")
        await client.commit()


def test_only_reads(provider_db):
    async def read():
        async with connected(CLIENT, provider_db.url) as client:
            return await client.run("SELECT n FROM stock")

    assert asyncio.run(read()) == 0


def test_only_connects(provider_db):
    async def look():
        async with connected(CLIENT, provider_db.url):
            pass

    asyncio.run(look())


def test_lost_update(provider_db, interleave):
    attempts = interleave(add_carelessly, add_carelessly)
    assert counts(provider_db)[0] == sum(attempt.ok for attempt in attempts)


def test_fixed(provider_db, interleave):
    attempts = interleave(add, add, preemptions=None, reduce=False)
    assert [attempt.error for attempt in attempts] == [None, None]
    assert counts(provider_db)[0] == 2


def test_crash(provider_db, crash):
    crashed = crash(move)
    assert counts(provider_db) == ([-5, 5] if crashed.committed else [0, 0])
    note("points", f"{' '.join(crashed.point.split()[:2])} {crashed.committed}")


LEFT = []


def test_leak(provider_db):
    async def leave_open():
        LEFT.append(await connect(CLIENT, provider_db.url))
        await LEFT[0].run("UPDATE stock SET n = 9")

    loop = asyncio.new_event_loop()
    loop.run_until_complete(leave_open())
    LEFT.append(loop)


def test_after_the_leak(provider_db):
    assert counts(provider_db) == [0, 0]
    with suppress(Exception):
        LEFT[1].run_until_complete(LEFT[0].close())


def test_guard(provider_db):
    async def purge():
        async with connected(CLIENT, os.environ[f"DEVELOPER_{PROVIDER}"]) as client:
            await client.run("DELETE FROM precious")
            await client.commit()

    counts(provider_db)
    with suppress(Exception):
        asyncio.run(purge())
