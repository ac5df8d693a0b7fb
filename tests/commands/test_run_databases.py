"""The usual ways in which an existing suite gets its database."""

import os

import psycopg
import pytest

from storeproof.config import Config
from storeproof.plugin.existing.own_drivers import with_own_drivers
from storeproof.providers.registry import resolve

ENGINES = """
    import asyncio, os, sqlite3
    import pytest
    from sqlalchemy import (
        Column, Integer, MetaData, StaticPool, Table, create_engine, event, func, inspect, select
    )
    from sqlalchemy.ext.asyncio import create_async_engine

    PROVIDER = os.environ["PROVIDER"]
    items = Table("items", MetaData(), Column("id", Integer, primary_key=True))
    count = select(func.count()).select_from(items)
    AT_IMPORT = create_engine("sqlite://", connect_args={"check_same_thread": False})
    KEPT = []

    def fill(engine):
        assert not inspect(engine).get_table_names()
        with engine.begin() as connection:
            items.create(connection)
            assert connection.execute(items.insert()).inserted_primary_key == (1,)
            assert connection.dialect.name.startswith(PROVIDER)

    def rows(engine):
        with engine.connect() as connection:
            return connection.scalar(count)

    def test_at_import():
        fill(AT_IMPORT)

    @pytest.mark.parametrize("number", range(12))
    def test_each_engine_is_fresh_even_if_none_is_dropped(number):
        KEPT.append(create_engine("sqlite:///:memory:", poolclass=StaticPool))
        fill(KEPT[-1])

    def test_one_from_import_keeps_its_rows():
        assert rows(AT_IMPORT) == 1

    def test_dispose_empties_memory():
        fill(engine := create_engine("sqlite://"))
        engine.dispose()
        fill(engine)

    def test_a_file_lasts_until_it_is_deleted(tmp_path):
        url = f"sqlite:///{tmp_path}/a.db"
        fill(first := create_engine(url))
        first.dispose()
        assert rows(second := create_engine(url)) == 1
        second.dispose()
        os.remove(tmp_path / "a.db")
        fill(second)

    def test_a_file_that_another_provider_left():
        fill(create_engine("sqlite:///./left.db"))

    def test_a_listener_may_send_a_pragma():
        engine = create_engine("sqlite://")
        pragma = "PRAGMA foreign_keys = ON"
        event.listen(engine, "connect", lambda raw, _: raw.cursor().execute(pragma))
        fill(engine)

    def test_async_from_two_loops():
        engine = create_async_engine("sqlite+aiosqlite://", poolclass=StaticPool)

        async def run(work):
            async with engine.begin() as connection:
                return await connection.run_sync(work)

        asyncio.run(run(items.create))
        assert asyncio.run(run(lambda connection: connection.scalar(count))) == 0
        asyncio.run(engine.dispose())

    def test_async_drop_beside_an_open_transaction():
        async def work(engine):
            async with engine.begin() as connection:
                await connection.run_sync(items.create)
            async with engine.connect() as left_open, engine.begin() as connection:
                assert await left_open.scalar(count) == 0
                await connection.run_sync(items.drop)

        # None is disposed, so their databases are taken back. aiomysql would wait for the lock.
        for _ in range(6 if os.environ["PROVIDER"] != "mariadb" else 0):
            asyncio.run(work(create_async_engine("sqlite+aiosqlite://")))
        fill(create_engine("sqlite://"))

    def test_a_file_with_content_stays_sqlite(tmp_path):
        with sqlite3.connect(tmp_path / "sample.db") as raw:
            raw.execute("CREATE TABLE items (id)")
        assert rows(create_engine(f"sqlite:///{tmp_path}/sample.db")) == 0
"""

OWN_DATABASES = """
    import os, psycopg, pytest

    def connect(name=None):
        return psycopg.connect(os.environ["DSN"], autocommit=True, dbname=name)

    def work(name):
        with connect(name) as connection:
            connection.execute("CREATE TABLE t (v int)")

    def test_one_that_it_leaves(request):
        assert "application_name" not in request.config.getoption("address")
        with connect("postgres") as admin:
            admin.execute('CREATE DATABASE "{name}_Left"')
        work("{name}_Left")

    def test_the_lent_one_made_again():
        lent = os.environ["NAME"]
        with connect("postgres") as admin:
            admin.execute(f"DROP DATABASE {{lent}}")
            admin.execute(f"CREATE DATABASE {{lent}}")
        work(lent)

    def test_refused_drop():
        with connect("postgres") as admin:
            admin.execute("DROP DATABASE {name}")

    def test_refused_table_in_the_servers_database():
        work("postgres")
"""


def outcomes(run, provider):
    return {r["test"].partition("::")[2]: r["outcome"] for r in run.results(provider=provider)}


def test_engines_on_scratch_sqlite_get_the_provider(project, postgres, mariadb):
    project.configure(
        "[tool.storeproof.app]", "redirect = true", 'env = { PROVIDER = "{provider}" }'
    )
    project.write("test_engines.py", ENGINES)
    project.env(STOREPROOF_POSTGRES=postgres, STOREPROOF_MARIADB=mariadb)

    run = project.storeproof("run")

    assert set(outcomes(run, "sqlite").values()) == {"passed"}, run.output
    for provider in "postgres", "mariadb":
        others = {test: one for test, one in outcomes(run, provider).items() if one != "passed"}
        assert others == {"test_a_file_with_content_stays_sqlite": "unproven"}, run.output
    assert "through psycopg (postgresql+psycopg, postgresql+psycopg_async)" in run.matrix


def test_a_suite_may_create_databases_and_may_drop_only_its_own(project, postgres):
    name = f"colleague_{os.urandom(4).hex()}"
    project.configure(
        'providers = ["postgres"]',
        "[tool.storeproof.app]",
        'env = { DSN = "unset", NAME = "{database}" }',
        "[tool.storeproof.app.provider.postgres]",
        'env = { DSN = "{dsn}" }',
        'args = ["--address={plain_url}"]',
    )
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--address')")
    project.write("test_own.py", OWN_DATABASES.format(name=name))
    project.env(STOREPROOF_POSTGRES=postgres)
    with psycopg.connect(postgres, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            run = project.storeproof("run")
            listed = admin.execute("SELECT datname FROM pg_database").fetchall()
        finally:
            admin.execute(f"DROP DATABASE {name}")

    assert outcomes(run, "postgres") == {
        "test_one_that_it_leaves": "passed",
        "test_the_lent_one_made_again": "passed",
        "test_refused_drop": "failed",
        "test_refused_table_in_the_servers_database": "failed",
    }, run.output
    assert run.message("foreign-database").count("was refused") == 2
    assert [one for (one,) in listed if one.startswith(name)] == [name]


def test_drop_all_over_a_migrated_schema_is_said_once(project):
    project.configure('schema = "alembic.ini"', "[tool.storeproof.app]", 'env = { URL = "{url}" }')
    project.write("alembic.ini", "[alembic]", "script_location = %(here)s/migrations")
    project.write(
        "migrations/env.py",
        """
        from alembic import context
        from sqlalchemy import create_engine

        with create_engine(context.config.get_main_option("sqlalchemy.url")).begin() as connection:
            context.configure(connection=connection)
            context.run_migrations()
        """,
    )
    project.write(
        "migrations/versions/one.py",
        "from alembic import op",
        "revision, down_revision = 'one', None",
        "def upgrade(): op.execute('CREATE TABLE items (id int)')",
    )
    project.write(
        "test_items.py",
        """
        import os, pytest
        from sqlalchemy import Column, Integer, MetaData, Table, create_engine

        items = Table("items", MetaData(), Column("id", Integer), Column("unmigrated", Integer))

        @pytest.mark.parametrize("number", range(2))
        def test_add(number):
            with create_engine(os.environ["URL"]).begin() as connection:
                items.metadata.drop_all(connection)
                items.metadata.create_all(connection)
                connection.execute(items.insert().values(unmigrated=1))
        """,
    )

    run = project.storeproof("run")

    assert run.exit == 0
    assert run.output.count("own drop_all removed") == run.matrix.count("all removed") == 1


@pytest.mark.parametrize(
    ("file", "text", "drivers"),
    [
        ("requirements.txt", "psycopg2-binary==2.9\n# psycopg\n", ("psycopg2", None)),
        ("requirements.txt", "psycopg2\npsycopg[binary]\n", (None, None)),
        ("requirements-dev.txt", "types-psycopg2\n", (None, None)),
        ("pyproject.toml", "[project]\ndependencies=['sqlalchemy[asyncpg]']", (None, "asyncpg")),
        ("pyproject.toml", "[tool.poetry.dependencies]\npsycopg2='*'", ("psycopg2", None)),
        (
            "pyproject.toml",
            "[project]\ndependencies=['psycopg2']\n[dependency-groups]\ndev=['psycopg']",
            ("psycopg2", None),
        ),
        (
            "pyproject.toml",
            "[project]\ndependencies=['psycopg']\n[dependency-groups]\ndev=['psycopg2']",
            (None, None),
        ),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_declared_driver_is_chosen(tmp_path, file, text, encoding, drivers):
    (tmp_path / file).write_text(text, encoding=encoding)

    def chosen(value):
        entry = resolve(Config(), {"STOREPROOF_POSTGRES": value}).entries["postgres"]
        settings = with_own_drivers(entry, tmp_path).settings
        return settings.driver, settings.async_driver

    assert chosen("postgresql://host/db") == drivers
    assert chosen("postgresql+psycopg://host/db") == (None, None)


@pytest.mark.parametrize(
    ("text", "driver"),
    [("mssql-python", "mssqlpython"), ("mssql_python\npyodbc", None), ("mssql-django", None)],
)
def test_mssql_python_is_chosen_where_it_alone_is_declared(tmp_path, text, driver):
    (tmp_path / "requirements.txt").write_text(text)
    entry = resolve(Config(), {"STOREPROOF_SQLSERVER": "Server=h;UID=u"}).entries["sqlserver"]

    assert with_own_drivers(entry, tmp_path).settings.driver == driver
