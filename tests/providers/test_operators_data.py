"""Tests run in a database of their own or not at all, whatever the login or the proxy."""

import psycopg
import pytest

from tests.providers.backends import backend, execute
from tests.support.pgbouncer import pgbouncer

FORWARDING = "server_lifetime = 0"
"""Ends each server process with its client, as a proxy that is no pooler does."""
USERS = ["CREATE TABLE users (id INTEGER PRIMARY KEY)", "INSERT INTO users VALUES (1), (2)"]
MODELS = """
    import pytest
    from sqlalchemy import *

    metadata = MetaData(schema={schema!r})
    users = Table("users", metadata, Column("id", Integer, primary_key=True))
    orders = Table("orders", metadata, Column("user_id", ForeignKey(users.c.id)))
    pytestmark = pytest.mark.storeproof(schema={build})

    def test_purges(provider_db):
        with provider_db.engine.begin() as connection:
            connection.execute(users.delete())
"""
HAZARDS = """
    def test_inserts_an_orphan(provider_db):
        with provider_db.engine.begin() as connection:
            connection.execute(orders.insert().values(user_id=999))

    def test_waits_for_a_lock(provider_db, interleave):
        def add(db):
            with db.engine.begin() as connection:
                connection.execute(users.insert().values(id=1))

        assert sorted(one.ok for one in interleave(add, add, deadline=10)) == [False, True]
"""


def run_beside_users(project, login, *more, schema=None, build="metadata"):
    execute(login.given, *USERS)
    project.write("test_it.py", MODELS.format(schema=schema, build=build), *more)

    run = project.pytest("--storeproof-gate=strict")

    assert execute(login.admin, "SELECT id FROM users ORDER BY id") == [(1,), (2,)]
    if login.name == "postgres":
        owned = f"SELECT datname FROM pg_database WHERE datdba = '{login.login}'::regrole"
        assert execute(login.admin, owned) == []
    return run


def test_a_login_that_can_make_only_a_schema_is_refused_with_both_cures(project):
    with backend("postgres", "schema") as login:
        login.configure(project)

        run = run_beside_users(project, login, schema="public")

    assert (run.exit, run.codes) == (1, {"missing-grant"})
    assert all(cure in run.message("missing-grant") for cure in ["CREATEDB", "disposable = true"])


def test_a_model_may_name_its_schema_on_postgres(project):
    with backend("postgres") as login:
        login.configure(project)

        assert run_beside_users(project, login, schema="public").verdict == "pass"


@pytest.mark.parametrize(
    "build",
    ["metadata", "lambda db: metadata.drop_all(db.engine)", "lambda db: orders.create(db.engine)"],
)
@pytest.mark.parametrize("name", ["mariadb", "mysql"])
def test_a_model_that_names_another_database_is_refused(project, name, build):
    with backend(name) as login:
        login.configure(project)

        run = run_beside_users(project, login, schema=login.login, build=build)

    assert run.exit == 1
    assert "foreign-database" in run.codes


@pytest.mark.parametrize(
    "settings",
    [
        ["pool_mode = session"],
        ["pool_mode = session", "server_reset_query =", "server_round_robin = 1"],
        ["pool_mode = transaction"],
        ["pool_mode = transaction", FORWARDING],
        ["pool_mode = statement"],
    ],
    ids=", ".join,
)
def test_a_pooler_is_refused_and_keeps_nothing_of_ours(project, settings):
    session = (
        "SELECT current_setting('lock_timeout'), current_setting('statement_timeout'),"
        " current_setting('application_name'), (SELECT count(*) FROM pg_locks"
        " WHERE locktype = 'advisory' AND pid = pg_backend_pid())"
    )
    with backend("postgres") as login, pgbouncer(login.value, *settings) as pooled:
        login.configure(project)
        project.env(STOREPROOF_POSTGRES=pooled)

        run = run_beside_users(project, login)

        with psycopg.connect(pooled.replace(" ", "%20"), autocommit=True) as next_client:
            assert next_client.execute(session).fetchone() == ("0", "0", "", 0)
    assert (run.exit, run.codes) == (1, {"pooled-connection"})
    assert "directly" in run.message("pooled-connection")


def test_a_proxy_that_only_forwards_gives_the_verdict_of_a_direct_connection(project):
    def found(run):
        return [(r["clause"], r["outcome"], r["orders"], r["exhaustive"]) for r in run.results()]

    with backend("postgres") as login, pgbouncer(login.value, FORWARDING) as proxied:
        login.configure(project)
        direct = run_beside_users(project, login, HAZARDS)
        project.env(STOREPROOF_POSTGRES=proxied)

        assert found(project.pytest("--storeproof-gate=strict")) == found(direct)
    assert [outcome for _, outcome, *_ in found(direct)] == ["failed", "passed", "passed"]


@pytest.mark.parametrize("code", ["missing-grant", "wrong-database"])
def test_a_proxy_that_does_not_lead_to_the_test_database_is_refused(project, code):
    with backend("postgres") as login:
        routes = {
            "missing-grant": {"database": login.login},
            "wrong-database": {"route": f"dbname={login.login}"},
        }
        with pgbouncer(login.value, FORWARDING, **routes[code]) as proxied:
            login.configure(project)
            project.env(STOREPROOF_POSTGRES=proxied)

            run = run_beside_users(project, login)

    assert (run.exit, run.codes) == (1, {code})
