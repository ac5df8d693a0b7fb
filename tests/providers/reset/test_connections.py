"""Transactions and connection state end with the test, and engines outlive it."""

import os
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cache

import pytest
from sqlalchemy import create_engine, event, text
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from storeproof.observe.dispatch import own_work
from storeproof.providers.api.base import Settings
from storeproof.providers.backends.postgres.provider import Postgres
from storeproof.providers.lifecycle.namespace_cache import NamespaceCache
from storeproof.systems import CAN_REMOVE_OPEN_FILES
from tests.providers.backends import eventually, new_name, provider_for
from tests.providers.reset.leftovers import DDL
from tests.providers.reset.modes import EVERYWHERE, PRODUCTS
from tests.providers.reset.shop import Bench, Shop, commit, dump, send

LEAKS = {
    "row-lock": "UPDATE plans SET name = 'held' WHERE id = 1",
    "insert": "INSERT INTO ledger VALUES (1)",
    "read": "SELECT * FROM plans",
}
SESSION_ID = {"postgresql": "SELECT pg_backend_pid()", "mysql": "SELECT CONNECTION_ID()"}


def bare(bench, **overrides):
    """A connection that SQLAlchemy knows nothing of."""
    dialect = bench.other.dialect
    args, options = dialect.create_connect_args(bench.other.url)
    return dialect.loaded_dbapi.connect(*args, **options | overrides)


@pytest.mark.parametrize("mode", PRODUCTS)
@pytest.mark.parametrize("engine", ["engine", "other"])
@pytest.mark.parametrize("leak", LEAKS)
def test_a_leaked_transaction_is_ended_and_cannot_commit_later(bench, engine, leak):
    connection = getattr(bench, engine).connect()
    send(connection, LEAKS[leak])

    assert len(bench.reset()) == 1

    connection.commit()
    assert bench.reset() == []


@pytest.mark.parametrize(
    ("mode", "leak"),
    [(mode, leak) for mode in EVERYWHERE for leak in (LEAKS if mode in PRODUCTS else ["insert"])],
)
def test_so_is_one_on_the_bare_driver(bench, leak):
    connection = bare(bench)
    cursor = connection.cursor()
    if bench.family == "sqlite":
        cursor.execute("BEGIN")
    cursor.execute(LEAKS[leak])

    assert len(bench.reset()) == 1

    with suppress(bench.other.dialect.loaded_dbapi.Error), closing(connection):
        connection.commit()
    assert dump(bench.engine) == bench.built
    commit(bench.engine, LEAKS["row-lock"])


@pytest.mark.parametrize("mode", PRODUCTS)
def test_so_is_one_that_another_thread_goes_on_with(bench):
    with ThreadPoolExecutor(1) as thread:
        connection = thread.submit(bench.engine.connect).result()
        thread.submit(send, connection, LEAKS["insert"]).result()

        assert len(bench.reset()) == 1
        assert bench.reset() == []

        thread.submit(send, connection, LEAKS["insert"]).exception()
        thread.submit(connection.commit).exception()
        thread.submit(connection.invalidate).result()
    assert dump(bench.engine) == bench.built


@pytest.mark.parametrize(
    ("mode", "sleep", "running"),
    [
        ("postgres", "SELECT pg_sleep(600)", "SELECT query FROM pg_stat_activity"),
        ("mariadb", "SELECT SLEEP(600)", "SELECT info FROM information_schema.processlist"),
    ],
)
def test_a_statement_that_is_still_running_is_not_waited_for(bench, sleep, running):
    with ThreadPoolExecutor(1) as thread, bench.engine.connect() as connection:
        sleeping = thread.submit(send, connection, sleep)
        assert eventually(lambda: (sleep,) in commit(bench.other, running))

        assert len(bench.reset()) == 1
        assert sleeping.exception() is not None


@pytest.mark.parametrize("mode", EVERYWHERE)
def test_an_idle_connection_is_no_leak_and_is_left_open(bench):
    with closing(bare(bench)) as connection:
        connection.cursor().execute(LEAKS["insert"])
        connection.commit()

        assert bench.reset() == []

        cursor = connection.cursor()
        cursor.execute("SELECT count(*) FROM ledger")
        assert cursor.fetchone() == (0,)


@pytest.mark.parametrize("mode", ["postgres", "postgres-disposable"])
def test_an_advisory_lock_does_not_outlive_its_test(bench):
    key = int(bench.workspace.name[-8:], 16)
    with closing(bare(bench, autocommit=True)) as connection:
        connection.execute(f"SELECT pg_advisory_lock({key})")

        assert "advisory" in bench.reset()[0]

    assert commit(bench.engine, f"SELECT pg_try_advisory_lock({key})") == [(True,)]


@pytest.mark.parametrize("mode", ["postgres-disposable"])
def test_in_a_shared_database_only_writers_of_our_tables_are_ended(bench):
    with (
        own_work(),  # Hides both from the stream, as those of other processes are.
        closing(bare(bench, application_name="a backup")) as reader,
        closing(bare(bench, application_name="the store")) as writer,
    ):
        reader.execute("SELECT * FROM plans")
        writer.execute(LEAKS["insert"])

        [leak] = bench.reset()

        assert str(writer.info.backend_pid) in leak
        assert reader.execute("SELECT 1").fetchone() == (1,)


@pytest.mark.parametrize("engine", ["engine", "other"])
@pytest.mark.parametrize(
    ("mode", "change", "look"),
    [
        ("sqlite", "PRAGMA query_only = ON", "PRAGMA query_only"),
        ("sqlite", "PRAGMA journal_mode = WAL", "PRAGMA journal_mode"),
        ("sqlite", "CREATE TEMP TABLE plans (n)", "SELECT count(*) FROM plans"),
        ("postgres", "SET statement_timeout = 54321", "SHOW statement_timeout"),
        ("postgres", "SET search_path = nowhere", "SHOW search_path"),
        ("postgres", "SET app.tenant = 'a'", "SELECT current_setting('app.tenant', true)"),
        ("postgres", "SELECT set_config('a.b', 'c', true)", "SELECT current_setting('a.b', true)"),
        (
            "postgres",
            "PREPARE p AS SELECT 1",
            "SELECT 1 FROM pg_prepared_statements WHERE from_sql",
        ),
        ("postgres", "LISTEN news", "SELECT pg_listening_channels()"),
        ("postgres", "CREATE TEMP TABLE plans ()", "SELECT count(*) FROM plans"),
        ("postgres-superuser", "SET ROLE pg_monitor", "SELECT current_user"),
        ("mariadb", "SET sql_mode = 'ANSI', @a = 1", "SELECT @@sql_mode, @a"),
        ("mariadb", "SET NAMES latin1, autocommit = 1", "SELECT @@autocommit, CHARSET('a')"),
        ("mariadb", "USE information_schema", "SELECT DATABASE()"),
        ("mariadb", "CREATE TEMPORARY TABLE plans (n INT)", "SELECT count(*) FROM plans"),
    ],
)
def test_what_is_set_on_a_pooled_connection_is_forgotten(bench, engine, change, look):
    before = commit(getattr(bench, engine), look)
    commit(getattr(bench, engine), change)
    assert commit(getattr(bench, engine), look) != before

    bench.reset()

    assert commit(getattr(bench, engine), look) == before


@pytest.mark.parametrize("mode", PRODUCTS)
@pytest.mark.parametrize(
    "alter",
    [
        lambda engine, fail: event.listen(engine, "before_cursor_execute", fail),
        lambda engine, fail: event.listen(engine, "checkout", fail),
        lambda engine, fail: event.listen(engine, "do_execute_no_params", fail),
        lambda engine, fail: engine.update_execution_options(isolation_level="AUTOCOMMIT"),
        lambda engine, fail: setattr(engine.dialect, "do_rollback", fail),
        lambda engine, fail: setattr(engine, "connect", fail),
        lambda engine, fail: setattr(engine, "echo", True),
    ],
)
def test_what_a_test_does_to_the_engine_does_not_reach_the_next(bench, alter):
    alter(bench.engine, lambda *_: pytest.fail("it came from the last test"))

    bench.reset()

    assert (bench.engine.get_execution_options(), bench.engine.echo) == ({}, None)


@pytest.mark.parametrize("mode", PRODUCTS)
def test_a_kept_connection_is_as_good_as_a_new_one(bench):
    with bench.engine.connect() as connection:
        connection.info["tenant"] = "a"
        driver = connection.connection.driver_connection
        if bench.family == "postgresql":
            driver.autocommit = True
        elif bench.family == "mysql":
            driver.autocommit(True)
    bench.reset()
    with bench.engine.connect() as connection:
        assert "tenant" not in connection.info
        send(connection, LEAKS["insert"])
    assert dump(bench.engine) == bench.built

    bench.pool.reset(bench.schema)
    connected = []
    event.listen(bench.engine, "connect", lambda *_: connected.append(True))
    bench.engine.connect().close()
    assert connected == [True]


@pytest.mark.parametrize("mode", ["postgres", "mariadb"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_connection_is_kept_for_the_next_test_but_not_shared_with_a_fork(bench):
    first = commit(bench.engine, SESSION_ID[bench.family])
    bench.reset()

    if not (child := os.fork()):
        try:
            os._exit(commit(bench.engine, SESSION_ID[bench.family]) == first)
        finally:
            os._exit(2)

    assert os.waitpid(child, 0)[1] == 0
    assert commit(bench.engine, SESSION_ID[bench.family]) == first


@pytest.mark.parametrize("mode", PRODUCTS)
def test_eight_threads_have_a_connection_each_and_foreign_keys(bench):
    barrier = threading.Barrier(8)

    def insert(number):
        with bench.engine.connect() as connection:
            barrier.wait(60)
            with pytest.raises(IntegrityError):
                send(connection, f"INSERT INTO perks VALUES ({404 + number}, NULL)")

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(insert, range(8)))
    assert bench.reset() == []


@pytest.mark.parametrize("mode", ["postgres", "mariadb"])
def test_a_test_may_end_every_connection(bench):
    commit(bench.engine, LEAKS["insert"])
    bench.workspace.digest()
    with bench.other.connect() as connection:
        if bench.family == "postgresql":
            others = (
                "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )
            send(connection, f"SELECT pg_terminate_backend(pid) FROM {others} AND usename = user")
        else:
            others = (
                "information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()"
            )
            for (number,) in send(connection, f"SELECT id FROM {others}"):
                send(connection, f"KILL {number}")

    assert bench.reset() == []


@pytest.mark.parametrize("mode", EVERYWHERE)
def test_a_cached_engine_and_its_session_work_after_a_rebuild(bench):
    session, raw_only = Session(bench.other), create_engine(bench.workspace.url)
    raw_only.raw_connection().close()
    commit(bench.other, *DDL["added-column"][1:])
    session.execute(text(LEAKS["read"]))

    assert "Session" in bench.reset(rebuilds=True)[0]

    session.execute(text(LEAKS["insert"]))
    session.commit()
    assert commit(bench.other, "SELECT * FROM ledger") == [(1,)]
    if bench.workspace.name in bench.workspace.url:
        with closing(raw_only.raw_connection()) as connection:
            connection.cursor().execute(LEAKS["read"])


@pytest.mark.parametrize("mode", EVERYWHERE)
def test_a_store_that_makes_its_tables_once_for_each_url_has_them_in_every_test(bench):
    @cache
    def engine_for(url):
        engine = create_engine(url)
        commit(engine, "CREATE TABLE messages (n INTEGER)")
        return engine

    for number in range(3):
        session = Session(engine_for(bench.workspace.url))
        session.execute(text(f"INSERT INTO messages VALUES ({number})"))
        session.commit()
        assert session.scalars(text("SELECT n FROM messages")).all() == [number]
        assert bench.workspace.owns_url(session.bind.url)

        assert len(bench.reset()) == 1


@pytest.mark.parametrize("mode", ["sqlite"])
@pytest.mark.skipif(not CAN_REMOVE_OPEN_FILES, reason="the open connection keeps the log")
def test_a_reader_of_a_write_ahead_log_is_a_leak_too(bench):
    with closing(sqlite3.connect(bench.workspace.dsn, isolation_level=None)) as connection:
        connection.executescript(f"PRAGMA journal_mode = WAL; {LEAKS['insert']}")
        connection.execute("BEGIN")
        connection.execute(LEAKS["read"])

        assert len(bench.reset()) == 1
    assert dump(bench.engine) == bench.built


def test_a_prepared_transaction_is_rolled_back(postgres):
    """On a server of its own, since most have two-phase commit turned off."""
    with (
        Postgres.serve(Settings("postgres", "STOREPROOF_POSTGRES", "local")) as value,
        closing(NamespaceCache(provider_for("postgres", value), new_name)) as pool,
    ):
        bench = Bench(pool, Shop())
        with closing(bare(bench, autocommit=True)) as connection:
            connection.execute(f"BEGIN; {LEAKS['row-lock']}; PREPARE TRANSACTION 'it''s late'")

        assert bench.reset() == ["a prepared transaction"]
        assert commit(bench.engine, "SELECT * FROM pg_prepared_xacts") == []
