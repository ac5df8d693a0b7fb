"""`storeproof clean` removes only what it can show to be a dead run's."""

import tempfile

import pytest

from storeproof.problems import ProviderError
from storeproof.providers.sql import namespace_lock
from tests.providers.backends import eventually, execute, in_mode, new_name

DISPOSABLE = ["postgres-disposable", "mariadb-disposable", "mysql-disposable"]
KILLED = """
    import os, pytest

    def schema(db):
        with db.engine.begin() as connection:
            connection.exec_driver_sql("CREATE TABLE plans (n INTEGER)")
            connection.exec_driver_sql("INSERT INTO plans VALUES (1)")

    @pytest.mark.storeproof(schema=schema)
    def test_is_killed(provider_db):
        os.kill(os.getpid(), 9)
"""
LATER = {
    "table": (["CREATE TABLE invoices AS SELECT 7 AS n"], "SELECT n FROM invoices"),
    "view": (["CREATE VIEW seven AS SELECT 7 AS n"], "SELECT n FROM seven"),
    "row": (["INSERT INTO plans VALUES (7)"], "SELECT max(n) FROM plans"),
    "edit": (["UPDATE plans SET n = 7"], "SELECT n FROM plans"),
    "column": (["ALTER TABLE plans ADD m INTEGER DEFAULT 7"], "SELECT m FROM plans"),
    "same-name": (
        ["DROP TABLE plans", "CREATE TABLE plans AS SELECT 7 AS n"],
        "SELECT n FROM plans",
    ),
}


@pytest.fixture
def killed(project, mode, tmp_path, monkeypatch):
    """The login of a disposable database in which a run was killed."""
    project.env(TMPDIR=str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with in_mode(mode) as login:
        login.configure(project)
        project.write("test_it.py", KILLED)
        assert project.pytest().exit == -9
        assert eventually(login.provider().leftovers)
        yield login


@pytest.mark.parametrize("mode", DISPOSABLE)
def test_what_a_killed_run_built_is_named_and_then_removed(project, killed):
    listed = project.storeproof("clean")
    assert f"plans in database {killed.login}" in listed.output
    assert execute(killed.given, "SELECT n FROM plans") == [(1,)]

    removed = project.storeproof("clean", "--yes")

    assert removed.exit == 0
    assert removed.output.rindex(": found ") < removed.output.index(": removed table")
    with killed.namespace() as (provider, name):  # Refused unless the database is empty.
        provider.wipe(name)


@pytest.mark.parametrize("later", LATER)
@pytest.mark.parametrize("mode", DISPOSABLE)
def test_what_was_done_after_a_run_died_is_kept(project, killed, later):
    statements, look = LATER[later]
    execute(killed.given, *statements)
    assert eventually(killed.provider().leftovers)

    run = project.storeproof("clean", "--yes")

    assert execute(killed.given, look) == [(7,)]
    assert (run.exit, "keeping table" in run.output, "not-empty" in run.output) == (1, True, True)
    assert killed.provider().leftovers() == []


@pytest.mark.parametrize("mode", ["postgres-disposable"])
def test_the_next_run_removes_only_a_killed_runs_mark(killed):
    execute(killed.admin, "DROP TABLE plans", f"CREATE SCHEMA later AUTHORIZATION {killed.login}")

    with killed.namespace():
        pass

    assert execute(killed.admin, "SELECT 1 FROM pg_namespace WHERE nspname = 'later'") == [(1,)]


@pytest.mark.parametrize("mode", DISPOSABLE)
def test_a_run_empties_the_database_of_its_own_dead_worker(project, mode):
    with in_mode(mode) as login:
        login.configure(project)
        write = "provider_db.engine.connect().exec_driver_sql('CREATE TABLE t (n int)').connection"
        project.write("test_it.py", KILLED.replace("os.kill", f"{write}.commit(); os.kill"))

        assert "worker-died" in project.pytest("-n1", "--max-worker-restart=0").codes

        with login.namespace() as (provider, name):  # Refused unless the database is empty.
            provider.wipe(name)


def end_connections(login):
    if login.name == "postgres":
        theirs = f"FROM pg_stat_activity WHERE usename = '{login.login}'"
        execute(login.admin, f"SELECT pg_terminate_backend(pid, 5000) {theirs}")
    else:
        execute(login.admin, f"KILL USER {login.login}")


@pytest.mark.parametrize("mode", ["postgres", "postgres-disposable", "mariadb"])
def test_a_run_on_another_machine_that_lost_its_connections_is_no_leftover(mode):
    with in_mode(mode) as login, login.namespace() as (_, name):
        namespace_lock.remove_lock_file(name)
        end_connections(login)

        assert name not in login.provider().leftovers()


@pytest.mark.parametrize("mode", ["postgres", "postgres-disposable"])
def test_nor_is_a_suspended_run_on_this_machine(mode, monkeypatch):
    monkeypatch.setattr(namespace_lock, "CHECK_SECONDS", 600)
    with in_mode(mode) as login, login.namespace() as (provider, name):
        execute(provider.url(name), "CREATE TABLE t (n int)")
        end_connections(login)

        assert login.provider().leftovers() == []
        assert login.provider().drop(name) is False
        if login.table:
            with pytest.raises(ProviderError, match="in-use"):
                login.provider().create(new_name())
        assert execute(provider.url(name), "SELECT n FROM t") == []


def test_a_dead_run_of_another_machine_is_a_leftover():
    with in_mode("postgres") as login:
        name, provider = login.kill_a_run(), login.provider()
        namespace_lock.remove_lock_file(name)

        assert provider.leftovers() == [name]
        assert provider.drop(name) is True
