"""No test reaches what was there before the run. Each case is a test of one project's run."""

import re
import secrets

import pytest

from tests.providers.backends import execute
from tests.support.servers import live, require_driver

HEAD = """
    import os, sqlite3, threading
    from contextlib import closing, suppress
    import pytest
    from sqlalchemy import NullPool, create_engine, make_url, text

    THEIRS = make_url(os.environ["THEIRS"])

    def send(engine, *statements):
        with engine.execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
            for sql in statements:
                connection.exec_driver_sql(sql, execution_options={"no_parameters": True})
"""


def run_on(project, provider, theirs, body, *arguments):
    project.env(THEIRS=theirs.text)
    project.write(
        "test_it.py", HEAD, f"pytestmark = pytest.mark.storeproof(providers=['{provider}'])", body
    )
    return project.pytest("--tb=short", *arguments)


def assert_as_named(run):
    """`test_refused_...` must be refused, and every other test must pass."""
    assert run.results(), run.output
    for result in run.results():
        if result["outcome"] == "unavailable":
            continue
        if result["clause"].startswith("test_refused"):
            assert result["outcome"] == "failed", (result["clause"], run.output)
            assert "foreign-database" in result["reason"], (result["clause"], run.output)
        else:
            assert result["outcome"] == "passed", (result["clause"], run.output)


def test_on_sqlite(project, developers):
    theirs = developers("sqlite")
    body = """
        import shutil
        from sqlite3 import connect

        AT_IMPORT = connect(THEIRS.database)
        ATTACHED = connect(":memory:")
        ATTACHED.execute("ATTACH ? AS theirs", [THEIRS.database])
        PURGE = "DELETE FROM precious"

        @pytest.fixture
        def purging():
            AT_IMPORT.execute(PURGE)

        @pytest.fixture
        def purging_afterwards():
            yield
            with suppress(Exception):
                AT_IMPORT.execute(PURGE)

        @pytest.fixture(scope="module")
        def purging_once():
            AT_IMPORT.execute(PURGE)

        @pytest.fixture(autouse=True)
        def own(provider_db):
            with closing(connect(provider_db.dsn, isolation_level=None)) as connection:
                yield connection

        def test_refused_opened_at_import(): AT_IMPORT.execute(PURGE)
        def test_refused_read(): AT_IMPORT.cursor().execute("SELECT * FROM precious")
        def test_refused_script(): AT_IMPORT.executescript(PURGE)
        def test_refused_attached_at_import(): ATTACHED.execute(PURGE)
        def test_refused_in_a_fixture(purging): pass
        def test_refused_in_a_teardown(purging_afterwards): pass
        def test_refused_in_a_wider_fixture(purging_once): pass
        def test_refused_backup(own): own.backup(AT_IMPORT)
        def test_refused_uri(): connect(f"file:{THEIRS.database}?mode=rw", uri=True).execute(PURGE)

        def test_refused_link(tmp_path):
            (tmp_path / "new.db").symlink_to(THEIRS.database)
            connect(tmp_path / "new.db").execute(PURGE)

        def test_refused_attach(own):
            own.executescript(f"ATTACH '{THEIRS.database}' AS theirs; {PURGE}")

        def test_refused_on_a_thread():
            thread = threading.Thread(target=lambda: connect(THEIRS.database).execute(PURGE))
            thread.start()
            thread.join()

        @pytest.mark.xfail(reason="any error")
        def test_refused_although_expected_to_fail(): AT_IMPORT.execute(PURGE)

        def test_refused_although_it_skips():
            with suppress(Exception):
                AT_IMPORT.execute(PURGE)
            pytest.skip("no database")

        def test_scratch_files(own, tmp_path, provider_db):
            own.execute("CREATE TABLE t (n)")
            for path in ":memory:", "made.db", tmp_path / "new.db", provider_db.path / "a.db":
                connect(path).execute("CREATE TABLE t (n)")
            connect(shutil.copy(THEIRS.database, tmp_path)).executescript(PURGE)
    """
    run = run_on(project, "sqlite", theirs, body)

    assert_as_named(run)
    assert theirs.is_intact
    assert re.search(r"DELETE at \S+test_it.py:\d+ was refused", run.message("foreign-database"))
    assert f'allow = {{ "{theirs.text}" = ' in run.message("foreign-database")


def test_on_postgres(project, developers):
    theirs, role = developers("postgres"), f"role_{secrets.token_hex(4)}"
    execute(theirs.server, f"CREATE ROLE {role}")
    project.env(ROLE=role)
    body = """
        import psycopg, psycopg2

        ROLE, DSN = os.environ["ROLE"], THEIRS.set(drivername="postgresql").render_as_string(False)
        AT_IMPORT = psycopg.connect(DSN, autocommit=True), psycopg2.connect(DSN)

        def test_refused_copy(provider_db):
            with AT_IMPORT[0].cursor().copy("COPY precious FROM STDIN") as copy:
                copy.write_row([2])

        def test_refused_stream(provider_db):
            list(AT_IMPORT[0].cursor().stream("DELETE FROM precious RETURNING n"))

        def test_refused_named_cursor(provider_db):
            AT_IMPORT[0].cursor("c", withhold=True).execute("SELECT 1")

        def test_refused_many(provider_db):
            AT_IMPORT[1].cursor().executemany("DELETE FROM precious", [()])

        def test_refused_role(provider_db): send(provider_db.engine, f"ALTER ROLE {ROLE} LOGIN")
        def test_refused_block(provider_db):
            send(provider_db.engine, f"DO $$BEGIN DROP ROLE {ROLE}; END$$")

        def test_refused_database(provider_db):
            send(provider_db.engine, f"DROP DATABASE {THEIRS.database}")

        def test_refused_setting(provider_db):
            send(provider_db.engine, "ALTER SYSTEM RESET no_such.setting")


        def test_what_the_run_made(provider_db):
            new, own = f"{ROLE}_new", provider_db.engine.url.database
            send(provider_db.engine, f"DROP ROLE IF EXISTS {new}", f"CREATE ROLE {new}")
            send(provider_db.engine, f"ALTER ROLE {new} LOGIN", f"GRANT {new} TO CURRENT_USER")
            send(provider_db.engine, f"DROP ROLE {new}")
            send(provider_db.engine, f"ALTER DATABASE {own} SET work_mem = '8MB'")
            send(provider_db.engine, f"CREATE DATABASE {new}")
            made = create_engine(THEIRS.set(database=new), poolclass=NullPool)
            send(made, "CREATE TABLE t (n int)")
            send(provider_db.engine, f"DROP DATABASE {new} WITH (FORCE)")
    """
    try:
        assert_as_named(run_on(project, "postgres", theirs, body, "-n2"))
        assert theirs.is_intact
        can_log_in = f"SELECT rolcanlogin FROM pg_roles WHERE rolname = '{role}'"
        assert execute(theirs.server, can_log_in) == [(False,)]

        project.configure("provider.postgres.dedicated = true")
        assert project.pytest("-k", "refused_role").outcomes(clause="test_refused_role") == {
            "passed"
        }
        assert execute(theirs.server, can_log_in) == [(True,)]
    finally:
        execute(theirs.server, f"DROP ROLE {role}")


def test_on_mariadb(project, developers):
    theirs = developers("mariadb")
    body = """
        NAME = THEIRS.database

        def test_refused_qualified(provider_db):
            send(provider_db.engine, f"DELETE FROM {NAME}.precious")

        def test_refused_use(provider_db):
            send(provider_db.engine, f"USE {NAME}", "DELETE FROM precious")

        def test_refused_drop(provider_db): send(provider_db.engine, f"DROP SCHEMA {NAME}")
        def test_refused_setting(provider_db):
            send(provider_db.engine, "SET GLOBAL max_error_count = 64")


        def test_refused_select_db(provider_db):
            with closing(provider_db.engine.raw_connection()) as raw:
                raw.select_db(NAME)

        def test_a_table_with_the_name_of_a_database(provider_db):
            send(provider_db.engine, f"CREATE TABLE {NAME} (n int)", f"SELECT {NAME}.n FROM {NAME}")

        def test_a_connection_that_moves_to_the_tests_database(provider_db):
            import pymysql

            login = {"host": THEIRS.host, "port": THEIRS.port, "user": THEIRS.username}
            with pymysql.connect(**login, password=THEIRS.password) as raw:
                raw.select_db(provider_db.engine.url.database)
                raw.cursor().execute("CREATE TABLE t (n int)")
    """
    assert_as_named(run_on(project, "mariadb", theirs, body))
    assert theirs.is_intact


@pytest.mark.parametrize("provider", ["sqlite", "postgres"])
def test_an_allowed_database_may_be_used_and_is_shown(project, developers, provider):
    theirs = developers(provider)
    short = f"postgresql://someone:s3cret-word@localhost/{theirs.url.database}"
    key = "sqlite:///developer.db" if provider == "sqlite" else short
    project.configure(f'allow = {{ "{key}" = "a copy to compare with" }}')
    body = """
        def test_compares(provider_db):
            send(create_engine(THEIRS, poolclass=NullPool), "SELECT * FROM precious")
            send(provider_db.engine, "SELECT 1")
    """
    run = run_on(project, provider, theirs, body)

    assert_as_named(run)
    assert re.search(r"developer.* \| a copy to compare with", run.matrix)
    assert "s3cret-word" not in run.matrix + str(run.record)


def test_a_key_of_allow_that_is_no_url_is_refused_without_being_repeated(project):
    project.configure('allow = { "host=db password=s3cret-word" = "why" }')
    run = project.pytest()

    assert run.codes == {"bad-config"}
    assert "s3cret-word" not in run.output


def test_other_tests_their_fixtures_and_other_tools_are_left_alone(project, developers):
    theirs = developers("sqlite")
    project.env(THEIRS=theirs.text)
    project.write(
        "test_it.py",
        HEAD,
        """
        @pytest.fixture(scope="session")
        def theirs():
            with closing(sqlite3.connect(THEIRS.database)) as connection:
                yield connection
                connection.execute("SELECT * FROM precious")

        def test_plain(theirs): theirs.execute("SELECT * FROM precious")
        def test_ours(provider_db): send(provider_db.engine, "SELECT 1")
        """,
    )
    for _ in range(2):  # The second run finds coverage's file there already.
        run = project.pytest(
            "-p",
            "pytest_cov.plugin",
            "--cov=.",
            "--cov-append",
            "--cov-context=test",
            "-k",
            "not (postgres or oracle or sqlserver)",
        )
        assert (run.exit, run.outcomes(provider="sqlite")) == (0, {"passed"}), run.output


def test_a_thread_that_outlives_its_test_is_blamed_on_it_and_may_not_write(project, developers):
    body = """
        from concurrent.futures import ThreadPoolExecutor

        pytestmark = pytest.mark.storeproof(
            providers=["sqlite"], schema=lambda db: send(db.engine, "CREATE TABLE t (n int)")
        )
        go, threads, POOL = threading.Event(), [], ThreadPoolExecutor(1)

        def test_starts_a_job(provider_db):
            engine = provider_db.engine
            job = lambda: go.wait() and send(engine, "INSERT INTO t VALUES (1)")
            threads.append(threading.Thread(target=job))
            threads[0].start()
            POOL.submit(send, engine, "INSERT INTO t VALUES (2)").result()

        def test_innocent(provider_db):
            go.set()
            threads[0].join()
            POOL.submit(send, provider_db.engine, "INSERT INTO t VALUES (3)").result()
            with provider_db.engine.connect() as connection:
                assert connection.scalars(text("SELECT n FROM t")).all() == [3]
    """
    run = run_on(project, "sqlite", developers("sqlite"), body)

    assert_as_named(run)
    assert re.search(r"late-write: \S+::test_starts_a_job\S+ started the thread", run.output)
    assert "test_innocent" not in run.output


def test_a_project_that_does_not_use_storeproof_is_not_patched(project):
    project.write(
        "test_it.py",
        """
        import sqlite3, sys, threading

        def test_it():
            assert type(sqlite3.Connection.execute).__name__ == "method_descriptor"
            assert not hasattr(threading.Thread.start, "__wrapped__")
            assert not [name for name in sys.modules if name.startswith("storeproof.observe")]
        """,
    )
    assert project.pytest().exit == 0


@pytest.mark.parametrize(
    ("provider", "named", "table", "used"),
    [
        ("postgres", "postgresql+psycopg2", "", "psycopg2"),
        ("postgres", "postgresql", 'driver = "psycopg2"', "psycopg2"),
        ("mariadb", "mariadb+mysqldb", "", "mysqlclient"),
        ("mariadb", "mariadb", 'driver = "mysqlclient"', "mysqlclient"),
    ],
)
def test_the_projects_own_driver_is_the_one_that_is_tested(project, provider, named, table, used):
    require_driver(used)
    variable = f"STOREPROOF_{provider.upper()}"
    project.env(**{variable: re.sub(r"^\w+", named, live(variable))})
    project.configure(
        f'providers = ["{provider}"]', f"[tool.storeproof.provider.{provider}]", table
    )
    project.write(
        "test_it.py",
        """
        import pytest
        from sqlalchemy import NullPool, create_engine, text

        @pytest.mark.parametrize("again", range(2))
        def test_it(provider_db, again):
            for engine in provider_db.engine, create_engine(provider_db.url, poolclass=NullPool):
                with engine.begin() as connection:
                    connection.execute(text(f"CREATE TABLE t{id(engine)} (n int)"))
        """,
    )
    run = project.pytest("--storeproof-gate=strict")

    assert run.verdict == "pass", run.output
    assert f", through {used} (" in run.matrix
