import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest
from accounts import (
    accounts,
    add,
    add_carelessly,
    balances,
    bump,
    everywhere,
    on,
    read,
    send,
    write,
)
from sqlalchemy import create_engine, text
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from storeproof import Suite
from storeproof.observe.dispatch import own_work

pytestmark = on("sqlite")


@pytest.fixture(autouse=True)
def nothing_is_left(provider_db):
    yield
    assert not [thread for thread in threading.enumerate() if thread.name == "storeproof-actor"]
    assert provider_db.engine.pool.checkedout() == 0


@everywhere
def test_caught_lost_update(provider_db, interleave):
    first, second = interleave(add_carelessly, add_carelessly)
    assert balances(provider_db)[0] == first.ok + second.ok


@everywhere
def test_ok_writers_that_wait(provider_db, interleave):
    first, second = interleave(add, add, preemptions=None, reduce=False)
    assert balances(provider_db)[0] == first.ok + second.ok == 2


def test_ok_three_actors(provider_db, interleave):
    interleave(add, add, add, preemptions=1, limit=12)
    assert balances(provider_db)[0] == 3


@on("postgres")
def test_caught_on_its_own_engine_through_the_orm(provider_db, interleave):
    def add(db):
        engine = create_engine(db.url)
        with Session(engine) as session:
            session.execute(write(1, session.scalar(read(1)) + 1))
            session.commit()
        engine.dispose()

    interleave(add, add)
    assert balances(provider_db)[0] == 2


@everywhere
def test_caught_under_autocommit(provider_db, interleave):
    engine = provider_db.engine.execution_options(isolation_level="AUTOCOMMIT")
    interleave(*[lambda db: add_carelessly(SimpleNamespace(engine=engine))] * 2)
    assert balances(provider_db)[0] == 2


def test_caught_behind_an_executor(provider_db, interleave):
    with ThreadPoolExecutor(2) as pool:
        interleave(*[lambda db: pool.submit(add_carelessly, db).result()] * 2)
    assert balances(provider_db)[0] == 2


def test_caught_behind_a_thread(provider_db, interleave):
    def add(db):
        thread = threading.Thread(target=add_carelessly, args=[db])
        thread.start()
        thread.join()

    interleave(add, add)
    assert balances(provider_db)[0] == 2


@on("postgres", "mariadb")
def test_ok_a_deadlock_victim_retries(provider_db, interleave):
    def both(first, second):
        def act(db):
            hurry = [text("SET LOCAL deadlock_timeout = 50")] if db.provider == "postgres" else []
            for tries in (1, 2):
                try:
                    send(db.engine, *hurry, bump(first), bump(second))
                    return tries
                except OperationalError:
                    continue

        return act

    attempts = interleave(both(1, 2), both(2, 1), preemptions=1)
    assert balances(provider_db) == [2, 2]
    with open(f"{provider_db.provider}.txt", "a") as notes:
        print(sorted(attempt.value for attempt in attempts), file=notes)


@on("mariadb")
def test_ok_a_reader_that_waits(provider_db, interleave):
    engine = provider_db.engine.execution_options(isolation_level="SERIALIZABLE")
    attempts = interleave(add, lambda db: send(engine, read(1)), preemptions=None)
    assert all(attempt.ok for attempt in attempts)


def test_caught_sqlite_refuses_a_reader_that_would_write(provider_db, interleave):
    def add(db):
        send(db.engine, text("BEGIN"), read(1), bump(1))

    assert all(attempt.ok for attempt in interleave(add, add))


def test_ok_sqlite_reader_delays_a_commit(provider_db, interleave):
    def look_twice(db):
        with db.engine.begin() as connection:
            connection.exec_driver_sql("BEGIN")
            return connection.scalar(read(1)) == connection.scalar(read(1))

    reader, writer = interleave(look_twice, add)
    assert reader.value and writer.ok
    with provider_db.engine.connect() as connection:
        assert connection.exec_driver_sql("PRAGMA busy_timeout").scalar() > 0


def test_ok_a_spin_lock(provider_db, interleave):
    def add(db):
        taken = False
        while not taken:
            with db.engine.begin() as connection:
                taken = connection.execute(write(2, 1).where(accounts.c.n == 0)).rowcount
        send(db.engine, bump(1), write(2, 0))

    interleave(add, add, preemptions=1)
    assert balances(provider_db) == [2, 0]


@pytest.mark.parametrize("kind", [threading.Lock, threading.Semaphore])
def test_ok_a_python_lock(provider_db, interleave, kind):
    lock = kind()

    def add(db):
        with lock:
            add_carelessly(db)

    interleave(add, add, preemptions=1)
    assert balances(provider_db)[0] == 2


def test_refused_no_overlap__a_wait_that_can_only_be_guessed(provider_db, interleave):
    def add(db):
        with own_work(), closing(sqlite3.connect(db.dsn, timeout=60)) as connection, connection:
            connection.execute("UPDATE accounts SET n = n + 1 WHERE id = 1")
            db.step("holds the lock")

    interleave(add, add, limit=3)
    assert balances(provider_db)[0] == 2


@on("postgres")
def test_caught_after_a_wait(provider_db, interleave):
    first, second = interleave(add, add)
    assert not (first.began + 1 < second.began < first.committed < second.committed)


@on("postgres")
def test_ok_slow_is_not_blocked(provider_db, interleave):
    def slow(db):
        time.sleep(0.03)
        send(db.engine, text("SELECT pg_sleep(0.03)"))

    first, second = interleave(slow, add, preemptions=0)
    assert first.ended < second.began or second.ended < first.began


def test_ok_positions(provider_db, interleave):
    writer, reader = interleave(add, balances)
    assert writer.began < writer.committed < writer.ended
    assert reader.committed is None
    assert (reader.value[0] == 1) == (writer.committed < reader.ended)


class Tally:
    def __init__(self):
        self.n = 0

    def add(self):
        self.n += 1
        return self.n


def test_caught_no_serial_order(provider_db, interleave):
    def add(on):
        return on.add() if isinstance(on, Tally) else add_carelessly(on)

    interleave(add, add)
    interleave.assert_serial(Tally, lambda on: on.n if isinstance(on, Tally) else balances(on)[0])


@on("postgres")
def test_ok_serial_without_the_aborted(provider_db, interleave):
    engine = provider_db.engine.execution_options(isolation_level="REPEATABLE READ")

    def add(on):
        return on.add() if isinstance(on, Tally) else add_carelessly(SimpleNamespace(engine=engine))

    interleave(add, add, preemptions=1)
    interleave.assert_serial(
        Tally,
        lambda on: on.n if isinstance(on, Tally) else balances(on)[0],
        aborted=OperationalError,
    )


class Marked:
    def __init__(self, db):
        self.db = db
        self.n = 0

    def add(self):
        n = self.n
        self.db.step("has read")
        self.n = n + 1


class MarkedSuite(Suite[Marked]):
    @pytest.fixture
    def nothing_is_left(self):
        """There is no engine here."""

    def test_caught_by_one_marked_step(self, store, interleave):
        interleave(Marked.add, Marked.add)
        assert store.n == 2

    def test_ok_each_round_is_fresh(self, store, interleave, tmp_path):
        assert (store.n, vars(self), list(tmp_path.iterdir())) == (0, {}, [])
        self.seen = True
        (tmp_path / "seen").touch()
        interleave(Marked.add, Marked.add)


class TestMarked(MarkedSuite):
    providers = ["memory"]

    def create(self, db):
        return Marked(db)
