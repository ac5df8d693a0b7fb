"""Races inside one call on a driver, and loops that only look like retries."""

import threading
import time
from contextlib import closing

import pytest
from accounts import accounts, add, add_carelessly, balances, bump, on, read, send, write
from sqlalchemy import NullPool, bindparam, create_engine, func, make_url, select, text
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import create_async_engine

pytestmark = on("postgres")
TAKE = """CREATE FUNCTION take() RETURNS int LANGUAGE sql AS $$
    UPDATE accounts SET n = 1 WHERE id = (SELECT id FROM accounts
      WHERE NOT EXISTS (SELECT FROM accounts WHERE n = 1) ORDER BY id LIMIT 1 FOR UPDATE {})
    AND n = 0 RETURNING id $$"""


@pytest.fixture
def ids(provider_db):
    send(provider_db.engine, accounts.insert().values([(id, 0) for id in range(3, 51)]))
    return list(range(1, 51))


def batch(ids):
    def act(db):
        with db.engine.begin() as connection:
            return connection.execute(bump(bindparam("i")), [{"i": id} for id in ids]).rowcount

    return act


@on("postgres", "mariadb")
def test_caught_batches_in_opposite_orders(ids, interleave):
    assert all(attempt.ok for attempt in interleave(batch(ids), batch(ids[::-1])))


@on("postgres", "mariadb")
def test_ok_batches_in_one_order(provider_db, ids, interleave):
    attempts = interleave(batch(ids), batch(ids), preemptions=1)
    assert [attempt.value for attempt in attempts] == [50, 50]
    assert balances(provider_db) == [2] * 50


@on("postgres", "mariadb")
@pytest.mark.parametrize("other", [0, 1, 2])
def test_ok_other_drivers_divide_and_keep_their_counts(provider_db, interleave, other):
    drivers = {
        "postgres": ["postgresql+psycopg2", "postgresql+asyncpg", "postgresql+psycopg_async"],
        "mariadb": ["mariadb+mysqldb", "mariadb+aiomysql", "mariadb+pymysql"],
    }
    url = make_url(provider_db.url).set(drivername=drivers[provider_db.provider][other], query={})

    def work(connection):
        batch = connection.execute(bump(bindparam("i")), [{"i": 1}, {"i": 2}]).rowcount
        connection.commit()
        connection.execution_options(isolation_level="AUTOCOMMIT")
        return batch, connection.execute(bump(1)).rowcount

    async def act(db):
        if not url.get_dialect().is_async:
            with create_engine(url, poolclass=NullPool).connect() as connection:
                return work(connection)
        async with create_async_engine(url, poolclass=NullPool).connect() as connection:
            return await connection.run_sync(work)

    writer, _ = interleave(act, balances, preemptions=1)
    assert writer.value == (-1 if "asyncpg" in url.drivername else 2, 1), writer
    assert balances(provider_db) == [2, 1]
    # Two rows, two commits and a write, with nothing between them but the reader. psycopg2's
    # batch stays whole.
    assert writer.ended - writer.began > (3 if "psycopg2" in url.drivername else 5)


def test_ok_a_block_of_psycopg2_under_autocommit_stays_one_transaction(provider_db, interleave):
    import psycopg2

    def move(db):
        with closing(psycopg2.connect(db.dsn)) as connection:
            connection.autocommit = True
            with connection, connection.cursor() as cursor:
                cursor.execute("UPDATE accounts SET n = -5 WHERE id = 1")
                cursor.execute("UPDATE accounts SET n = 5 WHERE id = 2")

    writer, reader = interleave(move, total)
    assert writer.ok and reader.value == 0


def test_ok_a_deadlock_that_the_test_accepts(interleave):
    assert any(a.ok for a in interleave(batch([1, 2]), batch([2, 1]), preemptions=1))


def take(db):
    with db.engine.execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
        return connection.scalar(text("SELECT take()"))


def test_caught_a_function_under_autocommit(provider_db, interleave):
    send(provider_db.engine, text(TAKE.format("SKIP LOCKED")))
    assert {attempt.value for attempt in interleave(take, take)} == {1, None}


def test_ok_a_function_under_autocommit(provider_db, interleave):
    send(provider_db.engine, text(TAKE.format("")))
    assert {attempt.value for attempt in interleave(take, take)} == {1, None}


@on("postgres", "mariadb")
def test_ok_an_error_under_autocommit_leaves_no_transaction(provider_db, interleave):
    def act(db):
        with db.engine.execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
            with pytest.raises(IntegrityError):
                connection.execute(accounts.insert().values(id=1, n=0))
            return connection.execute(bump(1)).rowcount

    assert [attempt.value for attempt in interleave(act, act, preemptions=1)] == [1, 1]
    assert balances(provider_db) == [2, 0]


def on_a_raw_cursor(db):
    with db.engine.begin() as connection:
        connection.execute(read(2))
        cursor = connection.connection.cursor()
        [n] = cursor.execute("SELECT n FROM accounts WHERE id = 1").fetchone()
        cursor.execute("UPDATE accounts SET n = %s WHERE id = 1", [n + 1])


def on_its_own_connection(db):
    import psycopg

    balances(db)
    with psycopg.connect(db.dsn) as raw:
        [n] = raw.execute("SELECT n FROM accounts WHERE id = 1").fetchone()
        raw.execute("UPDATE accounts SET n = %s WHERE id = 1", [n + 1])


@pytest.mark.parametrize("act", [on_a_raw_cursor, on_its_own_connection])
def test_caught_beside_the_orm(provider_db, interleave, act):
    interleave(act, act)
    assert balances(provider_db)[0] == 2


def test_caught_two_raw_commits(provider_db, crash):
    def move(db):
        import psycopg

        with psycopg.connect(db.dsn, autocommit=True) as raw:
            raw.execute("UPDATE accounts SET n = -5 WHERE id = 1")
            raw.execute("UPDATE accounts SET n = 5 WHERE id = 2")

    crash(move)
    assert sum(balances(provider_db)) == 0


def total(db):
    with db.engine.connect() as connection:
        return connection.scalar(select(func.sum(accounts.c.n)))


def transfer_after(reads, in_one):
    def act(db):
        with db.engine.connect() as connection:
            for id in reads:
                connection.scalar(read(id))
            connection.execute(write(1, -5))
            if not in_one:
                connection.commit()
            connection.execute(write(2, 5))
            connection.commit()

    return act


@on("sqlite")
@pytest.mark.parametrize("reads", [range(250), [1] * 30], ids=["many", "the-same"])
def test_caught_after_many_reads(interleave, reads):
    assert interleave(transfer_after(reads, False), total, preemptions=1, limit=20)[1].value == 0


@on("sqlite")
def test_ok_after_many_reads(interleave):
    assert interleave(transfer_after([1] * 13, True), total)[1].value == 0


@on("sqlite")
def test_ok_a_poll(interleave):
    def poll(db):
        while not total(db):
            time.sleep(0.01)

    assert all(attempt.ok for attempt in interleave(poll, add, preemptions=1))


@on("sqlite")
def test_ok_behind_a_lock_of_the_process(provider_db, interleave):
    lock = threading.Lock()

    def act(db):
        with lock:
            add_carelessly(db)

    interleave(act, act)
    assert balances(provider_db)[0] == 2


@on("sqlite")
def test_refused_no_overlap__too_low_a_limit(interleave):
    interleave(add_carelessly, add_carelessly, limit=2)
