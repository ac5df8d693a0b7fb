"""Changes that are no step. A search that meets one must not pass."""

import subprocess
import sys
import time
from contextlib import closing

import psycopg.pq
import pytest
from accounts import add, balances, everywhere, on, read, send
from sqlalchemy import NullPool, create_engine, text

from storeproof.observe.dispatch import own_work

BUMP = "UPDATE accounts SET n = n + 1 WHERE id = 2"


def send_unseen(db, sql=BUMP):
    """As a subprocess or an unknown driver would, but without the time that one takes to start."""
    with own_work(), closing(create_engine(db.url, poolclass=NullPool).raw_connection()) as raw:
        raw.cursor().execute(sql)
        raw.commit()


def in_a_subprocess(db):
    add(db)
    script = f"import sqlite3; sqlite3.connect({db.dsn!r}, isolation_level=None).execute({BUMP!r})"
    subprocess.run([sys.executable, "-S", "-c", script], check=True)


def on_an_unknown_driver(db):
    add(db)
    connection = psycopg.pq.PGconn.connect(db.dsn.encode())  # libpq itself, below the driver.
    connection.exec_(BUMP.encode())
    connection.finish()


def after_a_read(db):
    send(db.engine, read(1))
    send_unseen(db)


def after_a_write(db):
    add(db)
    send_unseen(db)


def before_a_write(db):
    send_unseen(db)
    add(db)


def on_a_raw_cursor(db):
    with db.engine.begin() as connection:
        connection.connection.cursor().execute(BUMP)


def only_after_losing_a_race(db):
    with db.engine.connect() as connection:
        before = connection.scalar(read(1))
    add(db)
    if balances(db)[0] != before + 1:
        send_unseen(db)


@everywhere
def test_refused_unseen_write__after_a_read(interleave):
    interleave(after_a_read, after_a_read)


@everywhere
def test_refused_unseen_write__after_a_write(interleave):
    interleave(add, after_a_write)


@everywhere
def test_refused_unseen_write__before_a_write(interleave):
    interleave(before_a_write, add)


@on("sqlite")
def test_refused_unseen_write__in_a_subprocess(interleave):
    interleave(in_a_subprocess, add)


@on("postgres")
def test_refused_unseen_write__on_an_unknown_driver(interleave):
    interleave(on_an_unknown_driver, add)


@everywhere
def test_ok_a_raw_cursor_is_seen(provider_db, interleave):
    interleave(on_a_raw_cursor, on_a_raw_cursor)
    assert balances(provider_db) == [0, 2]


@everywhere
def test_refused_unseen_write__in_some_orders(interleave):
    interleave(only_after_losing_a_race, add)


@on("sqlite", "postgres")
def test_caught_on_a_raw_cursor_inside_a_transaction(provider_db, interleave):
    def act(db):
        with db.engine.begin() as connection:
            connection.execute(read(1)).close()
            cursor = connection.connection.cursor()
            [[n]] = cursor.execute("SELECT n FROM accounts WHERE id = 2").fetchall()
            cursor.execute(f"UPDATE accounts SET n = {n + 1} WHERE id = 2")

    interleave(act, act)
    assert balances(provider_db) == [0, 2]


@everywhere
def test_refused_unseen_write__in_a_crash(crash):
    crash(after_a_write)


@everywhere
def test_refused_unseen_write__beside_an_actor_that_marks_its_steps(interleave):
    interleave(marked, after_a_read)


def marked(db):
    send(db.engine, read(1))
    db.step("bumps")
    send_unseen(db)


@everywhere
def test_ok_marked_steps_on_a_bare_driver(provider_db, interleave):
    interleave(marked, add)
    assert balances(provider_db) == [1, 1]


@everywhere
def test_ok_marked_steps_on_a_raw_cursor(provider_db, crash):
    def act(db):
        with db.engine.begin() as connection:
            db.step("bumps")
            connection.connection.cursor().execute(BUMP)

    crashed = crash(act)
    assert balances(provider_db) == [0, int(crashed.committed)]


@everywhere
def test_ok_the_test_itself_uses_a_bare_driver(provider_db, interleave):
    send_unseen(provider_db)
    interleave(add, add)
    send_unseen(provider_db)
    assert balances(provider_db) == [2, 2]


@on("sqlite", "postgres")
def test_ok_returning_under_autocommit(interleave):
    def act(db):
        with db.engine.execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
            return connection.exec_driver_sql(f"{BUMP} RETURNING n").scalar_one()

    assert sorted(attempt.value for attempt in interleave(act, act)) == [1, 2]


@on("postgres")
@pytest.mark.parametrize("has_own_table", [False, True])
def test_ok_a_temporary_table_goes_with_its_connection(provider_db, interleave, has_own_table):
    if has_own_table:
        send(provider_db.engine, text("CREATE TABLE own (n int)"))
    temporary = "SELECT count(*) FROM pg_class WHERE relpersistence = 't'"

    def act(db):
        send(create_engine(db.url, poolclass=NullPool), text("CREATE TEMP TABLE t (n int)"))
        with own_work(), closing(db.engine.raw_connection()) as raw:
            for _ in range(100):
                if raw.cursor().execute(temporary).fetchone() != (0,):
                    time.sleep(0.001)

    assert all(attempt.ok for attempt in interleave(act, add, preemptions=0))
