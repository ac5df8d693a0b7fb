"""Storeproof's own threads, callbacks and resets must not change how a suite behaves."""

APP = ("[tool.storeproof.app]", 'env = { DATABASE_URL = "{dsn}" }')


def test_no_callback_runs_in_the_collector_and_a_dropped_connection_still_closes(project):
    """Python discards a Ctrl-C that arrives inside such a callback."""
    project.configure(*APP)
    project.write(
        "test_it.py",
        """
        import gc, os, sqlite3

        def test_it():
            dropped = sqlite3.connect(os.environ["DATABASE_URL"])
            dropped.execute("CREATE TABLE t (n)")
            dropped.execute("INSERT INTO t VALUES (1)")
            del dropped
            gc.collect()
            sqlite3.connect(os.environ["DATABASE_URL"], timeout=0).execute("BEGIN EXCLUSIVE")
            assert gc.callbacks == []
        """,
    )

    assert project.pytest("--storeproof-provider=sqlite").verdict == "pass"


def test_a_conftest_may_patch_everything_for_gevent(project, postgres):
    project.env(STOREPROOF_POSTGRES=postgres)
    project.configure(*APP, "reset = true")
    project.write("conftest.py", "from gevent import monkey", "monkey.patch_all()")
    project.write(
        "test_it.py",
        """
        import os, gevent, psycopg

        def test_it():
            with psycopg.connect(os.environ["DATABASE_URL"]) as connection:
                gevent.spawn(connection.execute, "CREATE TABLE t (n int)").get()
        """,
    )

    run = project.pytest("--storeproof-provider=postgres")

    assert (run.exit, run.by_provider("test_it")["postgres"]) == (0, "passed"), run.output
    assert "Traceback" not in run.output


def test_another_threads_open_transaction_does_not_break_later_resets(project):
    project.configure('providers = ["sqlite"]')
    project.write(
        "test_it.py",
        """
        import sqlite3, threading

        kept = []

        def work():
            kept.append(sqlite3.connect(":memory:"))
            kept[0].execute("BEGIN")

        def test_first(provider_db): sqlite3.connect(provider_db.dsn).execute("CREATE TABLE t (n)")
        def test_ordinary(): (thread := threading.Thread(target=work)).start(); thread.join()
        def test_later(provider_db): test_first(provider_db)
        """,
    )

    assert project.pytest().verdict == "pass"


def test_a_change_to_what_came_with_postgres_is_undone(project, postgres):
    project.env(STOREPROOF_POSTGRES=postgres)
    project.configure('providers = ["postgres"]')
    project.write(
        "test_it.py",
        """
        import psycopg, pytest

        STATE = '''SELECT shobj_description(oid, 'pg_database') = 'The shop' OR NOT (
            EXISTS (SELECT FROM pg_language WHERE lanname = 'plpgsql' AND lanacl IS NULL)
            AND (SELECT proacl IS NULL FROM pg_proc WHERE proname = 'initcap'))
            FROM pg_database WHERE datname = current_database()'''
        CHANGES = [
            "COMMENT ON DATABASE {} IS 'The shop'",
            "REVOKE EXECUTE ON FUNCTION initcap FROM PUBLIC",
            "REVOKE USAGE ON LANGUAGE plpgsql FROM PUBLIC",
            "DROP EXTENSION plpgsql",
        ]

        @pytest.mark.parametrize("sql", [*CHANGES, CHANGES[0]])
        def test_it(provider_db, sql):
            with psycopg.connect(provider_db.dsn, autocommit=True) as connection:
                assert connection.execute(STATE).fetchone() == (False,)
                connection.execute(sql.format(connection.info.dbname))
                assert connection.execute(STATE).fetchone() == (True,)
        """,
    )

    run = project.pytest()

    assert (run.exit, run.outcomes()) == (0, {"passed"}), run.output
