"""A schema runs once: later, and in other workers, the database comes from a copy."""

from contextlib import closing

import psycopg
import pytest

from storeproof.providers.lifecycle.copy_store import shared_templates
from storeproof.providers.lifecycle.namespace_cache import NamespaceCache
from storeproof.providers.lifecycle.schema import SharedSchema
from tests.providers.backends import execute, new_name, provider_for, server
from tests.providers.reset.modes import PRODUCTS
from tests.providers.reset.shop import Bench, Shop, commit, dump

ALTER = "ALTER TABLE users ADD COLUMN age INTEGER"


class SharedShop(Shop, SharedSchema):
    key = "shop"


def templates(provider, prefix):
    sql = f"SELECT datname FROM pg_database WHERE datname ~ '^{prefix}.*_copy'"
    return [name for (name,) in execute(provider.base, sql)]


@pytest.mark.parametrize("mode", PRODUCTS)
def test_a_copy_outlives_the_worker_that_built_it(pool, tmp_path):
    provider, shop = pool.provider, SharedShop()
    try:
        with closing(NamespaceCache(provider, new_name, shared_folder=tmp_path / "run")) as first:
            built, name = dump(first.take(shop).engine), first.take(shop).name
            commit(first.take(shop).engine, "DELETE FROM perks")
        with closing(NamespaceCache(provider, new_name, shared_folder=tmp_path / "run")) as second:
            bench = Bench(second, shop)
            commit(bench.engine, ALTER)
            bench.reset(rebuilds=True)
    finally:
        for template in shared_templates(tmp_path / "run", provider.settings.name):
            provider.drop_template(template)

    assert str(bench.built) == str(built).replace(name, bench.workspace.name)
    assert shop.builds == 1


@pytest.mark.parametrize("mode", PRODUCTS)
def test_a_schema_that_lost_its_database_returns_to_the_same_address(pool, monkeypatch):
    monkeypatch.setattr(pool, "_capacity", 2)
    first, second, third = Shop(), lambda db: None, lambda db: None
    bench = Bench(pool, first)
    for schema in second, third:
        pool.take(schema)

    assert pool.take(first) is bench.workspace
    assert dump(bench.engine) == bench.built
    assert first.builds == 1


@pytest.mark.parametrize("mode", ["postgres"])
def test_the_settings_and_grants_of_the_database_are_copied(pool):
    def schema(db):
        name = commit(db.engine, "SELECT current_database()")[0][0]
        runs.append(name)
        commit(
            db.engine,
            "CREATE TABLE users (n int)",
            f'ALTER DATABASE {name} SET search_path = "it\'s, odd", public',
            f"ALTER ROLE CURRENT_USER IN DATABASE {name} SET timezone = 'Asia/Tokyo'",
            f"REVOKE TEMPORARY ON DATABASE {name} FROM PUBLIC",
        )

    runs = []
    look = (
        "SELECT current_setting('search_path'), current_setting('timezone'),"
        " has_database_privilege('public', current_database(), 'TEMPORARY')"
    )
    commit(pool.take(schema).engine, ALTER)
    pool.reset(schema)

    assert commit(pool.take(schema).engine, look) == [('"it\'s, odd", public', "Asia/Tokyo", False)]
    assert len(runs) == 1


@pytest.mark.parametrize("mode", ["postgres"])
def test_a_template_is_in_use_while_its_worker_is_and_a_lost_one_costs_a_build(pool):
    bench, other = Bench(pool, Shop(), has_copy=False), provider_for("postgres", server("postgres"))
    (template,) = templates(other, bench.workspace.name)
    assert other.drop(template) is False

    other.drop_template(template)
    commit(bench.engine, ALTER)
    bench.reset(rebuilds=True)

    assert bench.schema.builds == 2


@pytest.mark.parametrize("mode", ["postgres"])
def test_a_connection_that_the_schema_keeps_is_not_ended_for_a_copy(pool):
    kept = []
    pool.take(lambda db: kept.append(psycopg.connect(db.dsn, autocommit=True)))

    with closing(kept[0]) as connection:
        assert connection.execute("SELECT 1").fetchall() == [(1,)]


@pytest.mark.parametrize("mode", ["mariadb"])
def test_a_default_that_show_create_misprints_is_not_copied(pool):
    table = "CREATE TABLE faces (n INT, f FLOAT DEFAULT 1.2345678)"
    bench = Bench(pool, Shop(table), has_copy=False)
    look = "INSERT INTO faces (n) VALUES (1)", "SELECT f + 0e0 FROM faces"
    before = commit(bench.engine, ALTER, *look)

    bench.reset(rebuilds=True)

    assert commit(bench.engine, *look) == before


def test_two_workers_run_a_metadata_once_and_a_function_once_each(project):
    project.configure('providers = ["postgres", "sqlite"]')
    project.env(STOREPROOF_POSTGRES=server("postgres"))
    project.write(
        "test_it.py",
        """
        import pytest
        from sqlalchemy import Column, Integer, MetaData, Table, event, text

        def note(what):
            with open("runs", "a") as runs:
                print(what, file=runs)

        def seeded(n):
            def seed(target, connection, **_):
                note(f"{connection.engine.name}:{n}")
                note(connection.engine.url.database[:19])
                connection.execute(text(f"INSERT INTO t VALUES ({n})"))

            metadata = MetaData()
            Table("t", metadata, Column("n", Integer))
            event.listen(metadata, "after_create", seed)
            return metadata

        def check(db, n):
            with db.engine.begin() as connection:
                assert connection.scalar(text("SELECT sum(n) FROM t")) == n
                connection.execute(text("DROP TABLE t"))

        schemas = seeded(0), seeded(1), lambda db: seeded(2).create_all(db.engine)
        for n, schema in enumerate(schemas):
            @pytest.mark.storeproof(schema=schema)
            @pytest.mark.parametrize("n", [n] * 4)
            def test(provider_db, n):
                check(provider_db, n)

            globals()[f"test_{n}"] = test
        del test
        """,
    )

    run = project.pytest("-n2")

    runs = (project.path / "runs").read_text().split()
    assert run.exit == 0, run.output
    for product in "postgresql", "sqlite":
        assert (runs.count(f"{product}:0"), runs.count(f"{product}:1")) == (1, 1)
        assert runs.count(f"{product}:2") <= 2
    prefix = next(name for name in runs if name.startswith("storeproof_"))
    assert templates(provider_for("postgres", server("postgres")), prefix) == []
