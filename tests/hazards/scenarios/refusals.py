"""Tests that would be green although they show nothing, or that would never end."""

import itertools
import queue
import threading
from contextlib import suppress

import pytest
from accounts import add, add_carelessly, balances, bump, everywhere, on, send
from sqlalchemy import text

from storeproof import KnownFailure

pytestmark = on("sqlite")


def test_refused_hazard_not_called__interleave(provider_db, interleave):
    add(provider_db)


def test_refused_hazard_not_called__crash(provider_db, crash):
    add(provider_db)


ROUNDS = itertools.count()


def test_refused_hazard_not_called__later(provider_db, interleave):
    if next(ROUNDS) == 0:
        interleave(add, add)


def test_refused_hazard_called_twice__(provider_db, interleave):
    interleave(add, add)
    interleave(add, add)


def test_refused_hazard_called_twice__mixed(provider_db, interleave, crash):
    interleave(add, add)
    crash(add)


def test_refused_no_steps__at_all(provider_db, interleave):
    interleave(repr, repr)


def test_refused_no_steps__of_one_actor(provider_db, interleave):
    interleave(add, repr)


def test_refused_no_steps__crash(provider_db, crash):
    crash(repr)


def test_refused_no_steps__sweep(provider_db, faulty):
    faulty.sweep(lambda: add(provider_db))


def test_refused_no_steps__though_caught(provider_db, interleave):
    with suppress(Exception):
        interleave(repr, repr)


@on("sqlite", known_failures=[KnownFailure("test_refused_no_steps__though_known", reason="racy")])
def test_refused_no_steps__though_known(provider_db, interleave):
    interleave(repr, repr)


def test_refused_one_order__(provider_db, interleave):
    interleave(add, add, limit=1)


def test_refused_bad_hazard__one_actor(provider_db, interleave):
    interleave(add)


def test_refused_bad_hazard__no_function(provider_db, race):
    race(add, add(provider_db))


def test_refused_bad_hazard__generator(provider_db, race):
    def lazy(db):
        yield add(db)

    race(lazy, lazy)


def test_refused_bad_hazard__asked_late(provider_db, request):
    request.getfixturevalue("interleave")(add, add)


def test_refused_bad_hazard__no_such_method(provider_db, faulty):
    faulty.fail(faulty([]), "apend")


def test_refused_bad_hazard__no_proxy(provider_db, faulty):
    faulty.fail([], "append")


def test_refused_fault_not_reached__(provider_db, faulty):
    faulty.fail(faulty([]), "append")


def test_refused_broken_actor__all(provider_db, interleave):
    first, second = interleave(lambda db: db.ad(), lambda db: db.ad())
    assert balances(provider_db)[0] == first.ok + second.ok


@everywhere
def test_refused_broken_actor__one(provider_db, interleave):
    typo = text("UPDATE accounts SET m = 1")
    first, second = interleave(add, lambda db: send(db.engine, typo), preemptions=0)
    assert balances(provider_db)[0] == first.ok + second.ok


def test_refused_broken_actor__none_ever_succeeds(provider_db, interleave):
    interleave(*[lambda db: balances(db)[2]] * 2)


def test_refused_broken_actor__race(provider_db, race):
    race(lambda db: db.ad(), lambda: None)


def test_refused_broken_actor__crash(provider_db, crash):
    crash(lambda db: (add(db), db.ad()))


def test_caught_an_actors_assertion(provider_db, interleave):
    def act(db):
        assert add_carelessly(db) == 1

    interleave(act, add)


def test_refused_not_deterministic__orders(provider_db, interleave):
    kind = next(KINDS)
    interleave(lambda db: send(db.engine, text(kind)), lambda db: db.step("look"))


def test_refused_not_deterministic__crash(provider_db, crash):
    kind = next(KINDS)
    crash(lambda db: send(db.engine, text(kind)))


KINDS = itertools.cycle(["SELECT 1", "DELETE FROM accounts", "UPDATE accounts SET n = 1"])
CACHE = []


def test_ok_a_cache_that_the_first_round_fills(provider_db, interleave):
    def act(db):
        CACHE[:] = CACHE or balances(db)
        add(db)

    interleave(act, act, preemptions=1)
    assert balances(provider_db)[0] == 2


def test_refused_stray_step__(provider_db, interleave):
    jobs = queue.Queue()

    def serve():
        for job in iter(jobs.get, None):
            job(provider_db)
            jobs.task_done()

    threading.Thread(target=serve, daemon=True).start()
    try:
        interleave(*[lambda db: (db.step("hands over"), jobs.put(add_carelessly), jobs.join())] * 2)
    finally:
        jobs.put(None)


@pytest.fixture
def nothing_is_left(provider_db):
    yield
    left = [thread for thread in threading.enumerate() if thread.name == "storeproof-actor"]
    with open("left.txt", "a") as notes:
        print(len(left), provider_db.engine.pool.checkedout(), file=notes)


@on("postgres", "mariadb")
def test_refused_deadline__lock_of_the_test(provider_db, interleave, nothing_is_left):
    with provider_db.engine.begin() as connection:
        connection.execute(bump(1))
        interleave(add, add, deadline=0.5)


@on("sqlite")
def test_refused_deadline__a_sweep_that_waits_for_its_own_lock(faulty, nothing_is_left):
    lock = threading.Lock()
    faulty.sweep(lambda: (lock.acquire(), lock.acquire()), deadline=0.2)


def test_refused_deadline__endless_loop(provider_db, race, nothing_is_left):
    def spin(db):
        with db.engine.begin() as connection:
            connection.execute(bump(1))
            while True:
                threading.Event().wait(0.01)

    race(spin, deadline=0.3)
