"""What the reset of SQL Server and Oracle decides. Naming a `product` runs it on these servers."""

import logging
from contextlib import closing

import pytest
from sqlalchemy import NullPool, create_engine

from storeproof.observe.dispatch import own_work
from storeproof.providers.sql.row_reset import RowRestorer
from tests.providers.reset.modes import MYSQL, pool_in
from tests.providers.reset.shop import IDENTITY, commit, family

PRODUCTS = {"postgres": "PostgreSQL", "mariadb": "MariaDB", "mysql": "MySQL"}
TABLES = ("plans", "users", "orders", "hens", "eggs")


@pytest.fixture(scope="module", params=["postgres", "mariadb", *MYSQL])
def cache(request):
    with pool_in(request.param, product=PRODUCTS[request.param]) as cache:
        yield cache


def schema(db):
    commit(
        db.engine,
        "CREATE TABLE plans (id INTEGER PRIMARY KEY, name VARCHAR(20), price DECIMAL(30, 20))",
        "CREATE TABLE users (id INTEGER PRIMARY KEY, plan INTEGER,"
        " FOREIGN KEY (plan) REFERENCES plans (id) ON DELETE CASCADE)",
        f"CREATE TABLE orders (id {IDENTITY[family(db.engine)]}, who INTEGER,"
        " FOREIGN KEY (who) REFERENCES users (id))",
        "CREATE TABLE hens (id INTEGER PRIMARY KEY, egg INTEGER)",
        "CREATE TABLE eggs (id INTEGER PRIMARY KEY, hen INTEGER,"
        " FOREIGN KEY (hen) REFERENCES hens (id))",
        "ALTER TABLE hens ADD FOREIGN KEY (egg) REFERENCES eggs (id)",
        "INSERT INTO plans VALUES (1, 'free', 0.12345678901234567891), (2, NULL, NULL)",
        "INSERT INTO users VALUES (1, 1)",
    )


def content(namespace):
    return [commit(namespace.engine, f"SELECT * FROM {name} ORDER BY id") for name in TABLES]


def reset(cache, built):
    """Whether it was in place. Either way, all is as built."""
    cache.release(schema)
    is_in_place = not cache._built[schema].needs_build
    namespace = cache.take(schema)
    assert content(namespace) == built
    assert namespace.digest() == "clean"
    add, read = "INSERT INTO orders (who) VALUES (1)", "SELECT id FROM orders"
    assert commit(namespace.engine, add, read) == [(1,)]
    cache.reset(schema)
    return is_in_place


@pytest.mark.parametrize(
    ("is_in_place", "statements"),
    [
        (True, ["INSERT INTO users VALUES (2, 2)", "INSERT INTO orders (who) VALUES (2)"]),
        (True, ["UPDATE plans SET name = 'FREE ' WHERE id = 1"]),
        (True, ["DELETE FROM plans"]),
        (True, ["INSERT INTO orders (who) VALUES (1)", "DELETE FROM orders"]),
        (True, ["INSERT INTO hens VALUES (1, NULL)"]),
        (False, ["INSERT INTO hens VALUES (1, NULL)", "INSERT INTO eggs VALUES (1, 1)"]),
        (False, ["CREATE TABLE more (n INTEGER)"]),
        (False, ["CREATE UNIQUE INDEX one ON orders (who)"]),
        (False, ["ALTER TABLE orders ALTER COLUMN who SET DEFAULT 1"]),
    ],
)
def test_it_deletes_what_it_can_and_rebuilds_otherwise(cache, is_in_place, statements):
    namespace = cache.take(schema)
    built = content(namespace)
    commit(namespace.engine, *statements)
    if content(namespace) != built:
        assert namespace.digest() == namespace.digest() not in (None, "clean")

    assert reset(cache, built) == is_in_place


def test_an_unseen_transaction_cannot_commit_afterwards(cache):
    namespace = cache.take(schema)
    built, engine = content(namespace), create_engine(namespace.url, poolclass=NullPool)
    arguments, options = engine.dialect.create_connect_args(engine.url)
    with own_work(), closing(engine.dialect.connect(*arguments, **options)) as leaked:
        leaked.cursor().execute("INSERT INTO hens VALUES (1, NULL)")
        with own_work(False):
            # Only PostgreSQL says who it is. Elsewhere its lock forces a rebuild.
            assert reset(cache, built) == (engine.name == "postgresql")
        with pytest.raises(engine.dialect.loaded_dbapi.OperationalError):
            leaked.commit()


@pytest.mark.parametrize("method", ["_insert", "_counters"])
def test_a_backends_mistake_costs_a_rebuild_and_no_dirty_test(cache, method, monkeypatch):
    namespace = cache.take(schema)
    built, restorer = content(namespace), namespace._restorer
    commit(namespace.engine, "UPDATE users SET plan = 2", "INSERT INTO orders (who) VALUES (1)")
    if method == "_insert":
        monkeypatch.setattr(restorer, method, lambda *_: None)
    else:
        for name, (state, _) in restorer._built_counters.items():
            restorer._built_counters[name] = state, "SELECT 1"

    assert not reset(cache, built)


@pytest.mark.parametrize("reason", ["copied exactly", "what a DELETE"])
def test_a_schema_that_it_cannot_vouch_for_is_rebuilt(cache, reason, caplog):
    def unusual(db):
        statements = ["INSERT INTO t VALUES (0.1)"]
        if "DELETE" in reason and db.engine.name == "postgresql":
            statements = ["CREATE RULE kept AS ON DELETE TO t DO INSTEAD NOTHING"]
        elif "DELETE" in reason:
            statements = ["CREATE TRIGGER noted AFTER DELETE ON t FOR EACH ROW SET @n = 1"]
        commit(db.engine, "CREATE TABLE t (n FLOAT)", *statements)

    caplog.set_level(logging.INFO, "storeproof.reset")

    assert not isinstance(cache.take(unusual)._restorer, RowRestorer)
    assert reason in caplog.text
