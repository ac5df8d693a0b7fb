import queue
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from accounts import balances, bump, everywhere, move, move_in_two_commits, on, read, send, write
from sqlalchemy import event, text
from sqlalchemy.orm import Session

from storeproof import InjectedFault

pytestmark = on("sqlite")


def note(name, *words):
    with open(f"{name}.txt", "a") as notes:
        print(*words, file=notes)


@everywhere
def test_ok_one_transaction(provider_db, crash):
    crashed = crash(move)
    assert balances(provider_db) == ([-5, 5] if crashed.committed else [0, 0])
    note(provider_db.provider, *crashed.point.split()[:2], crashed.committed)


@everywhere
def test_caught_two_commits(provider_db, crash):
    crash(move_in_two_commits)
    assert sum(balances(provider_db)) == 0


@everywhere
def test_caught_a_retry_after_an_unacknowledged_commit(provider_db, crash):
    crash(move)
    move(provider_db)
    assert balances(provider_db) == [-5, 5]


@everywhere
def test_ok_committed_under_autocommit(provider_db, crash):
    engine = provider_db.engine.execution_options(isolation_level="AUTOCOMMIT")
    crashed = crash(lambda db: send(engine, read(1), bump(1)))
    assert balances(provider_db)[0] == crashed.committed


@everywhere
def test_ok_a_commit_that_changes_nothing_does_not_count(provider_db, crash):
    def act(db):
        send(db.engine)
        send(db.engine, read(1), write(3, 1))
        move(db)

    crashed = crash(act)
    assert balances(provider_db) == ([-5, 5] if crashed.committed else [0, 0])


def test_caught_despite_a_repair(provider_db, crash):
    def act(db):
        try:
            move_in_two_commits(db)
        except BaseException:
            send(db.engine, write(1, 0), write(2, 0))

    crash(act)
    assert sum(balances(provider_db)) == 0


def test_caught_despite_a_repair_on_another_thread(provider_db, crash):
    jobs, done = queue.Queue(), threading.Event()

    def repair():
        with suppress(BaseException):
            jobs.get()()
        done.set()

    def act(db):
        try:
            move_in_two_commits(db)
        except BaseException:
            jobs.put(lambda: send(db.engine, write(1, 0), write(2, 0)))
            done.wait()

    threading.Thread(target=repair, daemon=True).start()
    try:
        crash(act)
    finally:
        jobs.put(list)
    assert sum(balances(provider_db)) == 0


def test_ok_its_own_thread_dies_with_it(provider_db, crash):
    def act(db):
        thread = threading.Thread(target=move, args=[db])
        thread.start()
        thread.join()

    crashed = crash(act)
    assert balances(provider_db)[1] == 5 * crashed.committed


def test_ok_an_executor_outlives_the_crash(provider_db, crash):
    with ThreadPoolExecutor(1) as pool:
        crashed = crash(lambda db: pool.submit(move, db).result())
        assert pool.submit(balances, provider_db).result()[1] == 5 * crashed.committed


@everywhere
def test_ok_an_open_transaction_is_rolled_back(provider_db, crash):
    kept = []

    def act(db):
        kept.append(Session(db.engine))
        kept[0].execute(bump(1))
        db.step("half way")
        kept[0].commit()

    crashed = crash(act)
    assert provider_db.engine.pool.checkedout() == 0
    if provider_db.provider != "sqlite":
        send(provider_db.engine, read(1).with_for_update(nowait=True))
    assert balances(provider_db)[0] == crashed.committed


def test_ok_an_unread_cursor_keeps_no_lock(provider_db, crash):
    kept = []

    def act(db):
        with db.engine.begin() as connection:
            kept.append(connection.execute(text("SELECT id FROM accounts")))
            for id in kept[0].scalars():
                connection.execute(bump(id))

    crashed = crash(act)
    send(provider_db.engine, bump(2))
    assert balances(provider_db) == ([1, 2] if crashed.committed else [0, 1])


def test_ok_a_listener_that_writes_before_the_commit(provider_db, crash):
    def act(db):
        with db.engine.begin() as connection:
            event.listen(connection, "commit", lambda on: on.execute(bump(2)))
            connection.execute(bump(1))

    crashed = crash(act)
    assert balances(provider_db) == [crashed.committed] * 2


def test_ok_a_commit_in_words(provider_db, crash):
    crashed = crash(lambda db: send(db.engine, bump(1), text("COMMIT")))
    assert balances(provider_db)[0] == crashed.committed


def test_ok_marked_steps(provider_db, crash):
    done = []

    def act(db):
        for label in ("one", "two"):
            db.step(label)
            done.append(label)

    crashed = crash(act)
    note("marked", crashed.point, len(done), crashed.committed)
    assert balances(provider_db) == [0, 0]


class Ledger:
    def __init__(self):
        self.lines = []

    def save(self, line):
        self.lines.append(line)
        return len(self.lines)

    def __len__(self):
        return len(self.lines)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        return None


@pytest.mark.parametrize(("when", "kept"), [("before", [1, 3]), ("after", [1, 2, 3])])
@on("memory")
def test_ok_the_nth_call_fails(provider_db, faulty, when, kept):
    ledger, other = faulty(Ledger()), faulty(Ledger())
    faulty.fail(ledger, "save", nth=2, when=when)
    assert ledger.save(1) == other.save(1) == 1
    with pytest.raises(InjectedFault), ledger as entered:
        entered.save(2)
    ledger.save(3)
    assert (ledger.lines, len(ledger), isinstance(ledger, Ledger)) == (kept, len(kept), True)


@on("memory")
def test_ok_a_sweep(provider_db, faulty):
    ledger, sent = faulty(Ledger()), []

    def notify():
        sent.append(1)

    notifier = faulty(notify)
    faulted = faulty.sweep(lambda: (ledger.save(1), notifier()))
    assert isinstance(faulted.attempt.error, InjectedFault)
    note("sweep", faulted.point, len(ledger), len(sent))


@on("sqlite")
def test_ok_a_sweep_on_the_tests_own_sqlite3_connection(provider_db, faulty):
    with closing(sqlite3.connect(provider_db.dsn)) as connection:
        read = faulty(lambda: connection.execute("SELECT count(*) FROM sqlite_master").fetchall())
        assert isinstance(faulty.sweep(read).attempt.error, InjectedFault)


def test_caught_a_blind_retry(provider_db, faulty):
    ledger = faulty(Ledger())

    def save():
        try:
            ledger.save(1)
        except InjectedFault:
            ledger.save(1)

    faulty.sweep(save)
    assert ledger.lines == [1]


def test_caught_calls_are_steps_to_interleave(provider_db, faulty, interleave):
    counts = faulty({"n": 0})

    def add(db):
        counts["n"] = counts["n"] + 1

    interleave(add, add)
    assert counts["n"] == 2


def test_caught_calls_are_steps_to_crash(provider_db, faulty, crash):
    first, second = faulty(Ledger()), faulty(Ledger())
    crash(lambda db: (first.save(1), second.save(1)))
    assert first.lines == second.lines
