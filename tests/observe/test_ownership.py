"""A file or a database is the run's own only if the run was seen to create it."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from storeproof.concurrency.threads import poll_while
from tests.observe.test_guard import HEAD, assert_as_named
from tests.providers.backends import execute

APP = ("[tool.storeproof.app]", 'env = { DATABASE_URL = "{url}" }')
USES_ITS_OWN = """
    import os, sqlalchemy

    def use_own():
        with sqlalchemy.create_engine(os.environ["DATABASE_URL"]).begin() as connection:
            connection.exec_driver_sql("CREATE TABLE IF NOT EXISTS t (n int)")
"""


def test_steps_on_a_developers_sqlite_file(project, developers):
    theirs = developers("sqlite")
    (project.path / "data").mkdir()
    for name in "data/inner.db", "allowed.db":
        execute(f"sqlite:///{project.path / name}", "CREATE TABLE t (n)")
    for name in "data/notes.txt", "old.txt", "developer.db-wal":
        (project.path / name).touch()
    project.configure('allow = { "sqlite:///allowed.db" = "rebuilt by the tests" }', *APP)
    project.write(
        "test_it.py",
        USES_ITS_OWN,
        """
        import pathlib, shutil, subprocess, unittest

        THEIRS = "developer.db"

        def shell(line): subprocess.run(line, shell=True, check=True)

        def test_refused_remove(): os.remove(THEIRS)
        def test_refused_journal(): pathlib.Path(f"{THEIRS}-wal").unlink()
        def test_refused_move(tmp_path): shutil.move(THEIRS, tmp_path)
        def test_refused_replace(): open("new", "w").close(), os.replace("new", THEIRS)
        def test_refused_copy(): shutil.copy("old.txt", THEIRS)
        def test_refused_open(): open(THEIRS, "r+b")
        def test_refused_truncate(): os.truncate(THEIRS, 0)
        def test_refused_hard_link(): os.link(THEIRS, "twin.db")
        def test_refused_folder(): shutil.rmtree("data", ignore_errors=True)
        def test_refused_moved_folder(): os.rename("data", "elsewhere")
        def test_refused_finalizer(request): request.addfinalizer(pathlib.Path(THEIRS).unlink)
        def test_refused_rm(): subprocess.run(["rm", "-f", THEIRS])
        def test_refused_shell(): shell("true && cd data; rm -f *.db 2>/dev/null")
        def test_refused_redirection(): shell(f"echo>{THEIRS}")
        def test_refused_cp(): shell(f"cp old.txt {THEIRS}")

        def test_refused_through_a_link(tmp_path):
            (tmp_path / "link").symlink_to(os.path.abspath(THEIRS))
            (tmp_path / "link").write_bytes(b"")

        def test_harmless_steps(tmp_path):
            os.symlink(THEIRS, "link.db"), os.remove("link.db"), os.remove("allowed.db")
            shutil.copy(THEIRS, "copy.db"), os.rename("copy.db", "moved.db"), os.remove("moved.db")
            shutil.copytree("data", tmp_path / "data"), shutil.rmtree(tmp_path / "data")
            open("old.txt", "w").close(), shell(f"cat {THEIRS} > copy.db; echo 'rm {THEIRS}'")
            use_own()
        """,
    )

    run = project.storeproof("run", "--tb=short")

    assert_as_named(run)
    assert theirs.is_intact
    assert {file.name for file in (project.path / "data").iterdir()} == {"inner.db", "notes.txt"}


@pytest.mark.parametrize("command", ["storeproof run", "pytest"])
def test_a_cache_stays_scratch_until_something_else_changes_it(project, command):
    project.configure('providers = ["sqlite"]', *(APP if "run" in command else ()))
    project.write(
        "test_it.py",
        """
        import sqlite3

        cache = sqlite3.connect("cache.db", isolation_level=None)  # It is never closed.
        cache.executescript("PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS seen (n)")
        cache.execute("INSERT INTO seen VALUES (0)")

        def test_it(provider_db):
            cache.execute("INSERT INTO seen VALUES (1)")
            sqlite3.connect(provider_db.dsn).execute("CREATE TABLE t (n)")
        """,
    )

    def run():
        return project.run(sys.executable, "-m", *command.split())

    assert [run().verdict, run().verdict] == ["pass", "pass"]
    with closing(sqlite3.connect(project.path / "cache.db")) as connection, connection:
        connection.execute("INSERT INTO seen VALUES (2)")
    assert "foreign-database" in run().codes


@pytest.mark.parametrize("provider", ["sqlite", "postgres", "mariadb"])
def test_what_a_colleague_creates_during_the_run_is_foreign(project, developers, provider):
    theirs = developers(provider)
    url = theirs.url.set(database=f"{theirs.url.database}_late")
    project.env(THEIRS=url.render_as_string(hide_password=False))
    project.configure(f'providers = ["{provider}"]', *APP)
    on_any = """
        import time

        OWN, NAME = create_engine(os.environ["DATABASE_URL"]), THEIRS.database

        def test_waits():
            open("started", "w").close()
            while not os.path.exists("created"): time.sleep(0.02)
            send(OWN, "CREATE TABLE t (n int)")

        def test_refused_connection(): send(create_engine(THEIRS), "DELETE FROM precious")
    """
    on_a_server = """
        def test_refused_drop(): send(OWN, f"DROP DATABASE IF EXISTS {NAME}")

        def test_refused_after_a_create_that_made_nothing():
            with suppress(Exception):
                send(OWN, f"CREATE DATABASE {'IF NOT EXISTS' * (OWN.name != 'postgresql')} {NAME}")
            send(create_engine(THEIRS), "DELETE FROM precious")

        def test_its_own():
            own = f"{NAME}_own"
            send(OWN, f"DROP DATABASE IF EXISTS {own}", f"CREATE DATABASE {own}", "DROP TABLE t")
            send(create_engine(THEIRS.set(database=own), poolclass=NullPool), "SELECT 1")
            send(OWN, f"DROP DATABASE {own}")
    """
    named = 'def test_refused_name(): send(OWN, f"DELETE FROM {NAME}.precious")'
    more = {"sqlite": [], "postgres": [on_a_server], "mariadb": [on_a_server, named]}[provider]
    project.write("test_it.py", HEAD, on_any, *more)
    command = [sys.executable, "-m", "pytest", f"--storeproof-provider={provider}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        poll_while(lambda: not (project.path / "started").exists() and process.poll() is None, 120)
        if theirs.server:
            execute(theirs.server, f"CREATE DATABASE {url.database}")
        colleagues = type(theirs)(url)
        (project.path / "created").touch()
        output = process.communicate()[0]
    try:
        assert_as_named(project.read(process.returncode, output))
        assert colleagues.is_intact
    finally:
        if theirs.server:
            execute(theirs.server, f"DROP DATABASE IF EXISTS {url.database}")
