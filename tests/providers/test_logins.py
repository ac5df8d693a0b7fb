"""Logins with few rights, wrong products, and what is not ours."""

import re

import psycopg
import pytest

from storeproof.problems import ProviderError, StoreproofError
from storeproof.providers.backends.mysql import provider as mysql
from storeproof.providers.backends.postgres import provider as postgres
from storeproof.providers.sql.strategy import MARK
from tests.providers.backends import backend, execute, in_mode, new_name, provider_for, server


def with_option(url, option):
    """The URL of a `local` server has options already."""
    return f"{url.partition('?')[0]}?{option}"


@pytest.mark.parametrize("table", [{}, {"disposable": True}], ids=["apart", "disposable"])
@pytest.mark.parametrize("name", ["postgres", "mariadb", "mysql"])
def test_the_grant_that_a_refusal_names_is_enough(name, table):
    with backend(name, "none", **table) as login:
        with pytest.raises(ProviderError, match="missing-grant") as caught:
            login.provider().create(new_name())
        assert ("disposable = true" in str(caught.value)) == (not table)

        execute(login.admin, re.search(r"run: (.*?);", str(caught.value))[1])

        with login.namespace() as (provider, namespace):
            execute(provider.url(namespace), "CREATE TABLE t (n INTEGER)")
            provider.wipe(namespace)


@pytest.mark.parametrize("mode", ["postgres", "mariadb", "mysql"])
def test_our_prefix_without_our_mark_is_never_touched(mode):
    name = new_name()
    with in_mode(mode) as login:
        provider = login.provider()
        execute(login.given, f"CREATE DATABASE {name}")
        if login.name == "postgres":
            execute(login.given, f"COMMENT ON DATABASE {name} IS '{MARK}{new_name()}'")

        assert name not in provider.leftovers()
        provider.drop(name)
        with pytest.raises(StoreproofError, match="mark"):
            provider.wipe(name)
        with pytest.raises(ProviderError, match="setup-failed"):
            provider.create(name)

        execute(login.given, f"DROP DATABASE {name}")  # Fails unless it is still there.


EVERY_KIND = [
    "CREATE TYPE mood AS ENUM ('calm')",
    "CREATE TYPE pair AS (a int, b mood)",
    "CREATE TYPE span AS RANGE (subtype = float8)",
    "CREATE DOMAIN positive AS int CHECK (VALUE > 0)",
    'CREATE TABLE "odd%; name" (id serial PRIMARY KEY, m mood, n int GENERATED ALWAYS AS IDENTITY)',
    "CREATE TABLE parted (n int) PARTITION BY RANGE (n)",
    "CREATE TABLE part PARTITION OF parted DEFAULT",
    'CREATE STATISTICS stats ON id, m FROM "odd%; name"',
    "CREATE MATERIALIZED VIEW kept AS SELECT * FROM parted",
    "CREATE SEQUENCE counter",
    "CREATE FUNCTION calm(mood) RETURNS int LANGUAGE sql AS 'SELECT 1'",
    "CREATE CAST (mood AS int) WITH FUNCTION calm",
    "CREATE FUNCTION noop() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'",
    "CREATE TRIGGER noop BEFORE INSERT ON parted FOR EACH ROW EXECUTE FUNCTION noop()",
    "CREATE PROCEDURE nothing() LANGUAGE sql AS 'SELECT 1'",
    "CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int)",
    "CREATE OPERATOR === (function = int4eq, leftarg = int, rightarg = int)",
    "CREATE COLLATION plain (locale = 'C')",
    "CREATE TEXT SEARCH CONFIGURATION words (copy = simple)",
    "CREATE EXTENSION citext",
]


@pytest.mark.parametrize(("rights", "table"), [("create", {}), ("schema", {"disposable": True})])
def test_postgres_wipes_every_kind_of_object(rights, table):
    with backend("postgres", rights, **table) as login, login.namespace() as (provider, name):
        elsewhere = ["CREATE SCHEMA another", "SELECT lo_create(77)"]
        statements = EVERY_KIND + elsewhere
        execute(provider.url(name), *statements)

        provider.wipe(name)

        execute(provider.url(name), *statements)  # Each fails if its object survived.


@pytest.mark.parametrize("table", [{}, {"disposable": True}], ids=["apart", "disposable"])
def test_mariadb_wipes_every_kind_of_object(table):
    statements = [
        "CREATE TABLE `odd%; ``name` (n int) WITH SYSTEM VERSIONING",
        "CREATE SEQUENCE counter",
        "CREATE PROCEDURE nothing() DO 0",
        "CREATE FUNCTION one() RETURNS int DETERMINISTIC RETURN 1",
        "CREATE EVENT daily ON SCHEDULE EVERY 1 DAY DISABLE DO DO 0",
    ]
    with backend("mariadb", **table) as login, login.namespace() as (provider, name):
        execute(provider.url(name), *statements)

        provider.wipe(name)

        execute(provider.url(name), *statements)  # Each fails if its object survived.


def test_a_disposable_database_keeps_the_schemas_and_extensions_that_it_had():
    state = "SELECT nspname FROM pg_namespace UNION SELECT extname FROM pg_extension ORDER BY 1"
    with backend("postgres", "schema", disposable=True) as login:
        execute(login.admin, "CREATE EXTENSION citext", "CREATE SCHEMA spare")
        execute(login.admin, f"ALTER SCHEMA spare OWNER TO {login.login}")
        before = execute(login.admin, state)
        with login.namespace() as (provider, name):
            execute(provider.url(name), "CREATE SCHEMA made", "DROP SCHEMA spare")
            execute(provider.url(name), "CREATE TABLE made.t (a citext)", "CREATE EXTENSION hstore")

        assert execute(login.admin, state) == before


@pytest.mark.parametrize("mode", ["postgres", "postgres-disposable"])
def test_libpq_reads_the_dsn_and_the_connection_bears_the_namespaces_name(mode):
    with in_mode(mode) as login:
        login.value = with_option(
            login.value, "options=-c%20work_mem%3D5MB%20-c%20search_path%3Dpublic"
        )
        with login.namespace() as (provider, name), psycopg.connect(provider.dsn(name)) as raw:
            raw.execute("CREATE TABLE t (n int)")
            raw.commit()
            assert execute(provider.url(name), "SELECT n FROM t") == []
            assert raw.execute("SHOW application_name").fetchone() == (name,)
            assert raw.execute("SHOW work_mem").fetchone() == ("5MB",)


def test_a_workers_database_has_the_encoding_of_the_given_one():
    with in_mode("postgres") as login:
        given = f"{login.login}_latin"
        execute(
            login.given, f"CREATE DATABASE {given} TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'"
        )
        try:
            address, mark, options = login.value.partition("?")
            login.value = f"{address}_latin{mark}{options}"
            with login.namespace() as (provider, name):
                assert execute(provider.url(name), "SHOW server_encoding") == [("LATIN1",)]
        finally:
            execute(login.admin, f"DROP DATABASE {given} WITH (FORCE)")


def test_mariadb_is_not_mysql_unless_the_project_says_so():
    value = server("mariadb")
    with pytest.raises(ProviderError, match=r'(?s)wrong-product.*product = "MariaDB"'):
        provider_for("mysql", value).identify()

    assert provider_for("mysql", value, product="mariadb").identify().startswith("MariaDB 1")


def test_mysql_is_not_mariadb():
    with pytest.raises(ProviderError, match="wrong-product"):
        provider_for("mariadb", server("mysql")).identify()


def test_the_real_product_does_not_pass_for_the_compatible():
    with pytest.raises(ProviderError, match="wrong-product"):
        provider_for("postgres", server("postgres"), product="CockroachDB").identify()


@pytest.mark.parametrize(
    ("banner", "found"),
    [
        ("PostgreSQL 15.8 (Debian 15.8-0+deb12u1) on x86_64", ("PostgreSQL", "15.8")),
        ("CockroachDB CCL v24.1.0 (x86_64-pc-linux-gnu)", ("CockroachDB", "24.1.0")),
        ("PostgreSQL 11.2-YB-2.20.1.0-b0 on x86_64", ("YugabyteDB", "2.20.1.0")),
        ("PostgreSQL 8.0.2 on i686-pc-linux-gnu, Redshift 1.0.7", ("Redshift", "1.0.7")),
    ],
)
def test_postgres_compatibles_go_by_their_own_names(banner, found):
    assert postgres.product_of(banner) == found


def test_mysql_compatibles_go_by_their_own_names():
    assert mysql.product_of("8.0.11-TiDB-v7.5.1", "") == ("TiDB", "7.5.1")
    assert mysql.product_of("5.5.5-10.6.4-MariaDB-log", None) == ("MariaDB", "10.6.4")
    assert mysql.product_of("8.4.0", "MySQL Community Server") == ("MySQL", "8.4.0")


@pytest.mark.parametrize(
    ("name", "option"),
    [("postgres", "sslmode=verify-full"), ("mariadb", "sslMode=VERIFY_IDENTITY")],
)
def test_a_server_that_cannot_meet_the_tls_demand_is_refused(name, option):
    with pytest.raises(ProviderError, match=r"(?i)unreachable.*(ssl|tls|certificate)"):
        provider_for(name, with_option(server(name), option)).identify()


def test_workers_take_turns_in_a_disposable_database(project):
    with in_mode("postgres-disposable") as login:
        login.configure(project)
        project.write(
            "test_it.py",
            """
            import pytest
            from sqlalchemy import text

            @pytest.mark.parametrize("turn", range(6))
            def test_starts_clean(provider_db, turn):
                with provider_db.engine.begin() as connection:
                    connection.execute(text("CREATE TABLE things (n INTEGER)"))
            """,
        )

        run = project.pytest("-n", "2")

        assert (run.verdict, run.outcomes()) == ("pass", {"passed"})
        assert execute(login.admin, "SELECT 1 FROM pg_tables WHERE schemaname = 'public'") == []
