"""The digest is the evidence that a store on a bare driver reached its database."""

from functools import partial

import pytest

from storeproof.providers.lifecycle.namespace_cache import NamespaceCache
from storeproof.providers.sql.provider import SqlProvider
from storeproof.providers.sql.reset import Restorer
from tests.providers.reset.modes import PRODUCTS
from tests.providers.reset.shop import IDENTITY, commit, dump, family, send


@pytest.mark.parametrize("mode", [*PRODUCTS, "postgres"])
def test_reads_and_uncommitted_writes_do_not_change_it(bench):
    dump(bench.other)
    with bench.engine.connect() as connection:
        send(connection, "INSERT INTO hens VALUES (1, NULL)")

        assert bench.workspace.digest() == bench.clean_digest is not None


@pytest.mark.parametrize("mode", [*PRODUCTS, "postgres"])
def test_each_commit_changes_it_also_in_a_table_that_a_store_made(bench):
    seen = [bench.clean_digest]
    for statement in [
        "INSERT INTO hens VALUES (1, NULL)",
        "UPDATE hens SET id = 2",
        "CREATE TABLE own (n INTEGER)",
        "INSERT INTO own VALUES (1)",
        "UPDATE own SET n = 2",
    ]:
        commit(bench.other, statement)
        digest = bench.workspace.digest()

        assert digest not in [None, *seen]
        assert digest == bench.workspace.digest()
        seen.append(digest)


@pytest.mark.parametrize(
    ("mode", "lock"),
    [
        ("sqlite", "BEGIN EXCLUSIVE"),
        ("postgres", "LOCK TABLE users"),
        ("mariadb", "LOCK TABLES users WRITE"),
    ],
)
def test_it_does_not_wait_for_a_lock_or_disturb_its_holder(bench, lock):
    with bench.engine.begin() as connection:
        send(connection, lock)

        assert bench.workspace.digest() is None

        send(connection, "INSERT INTO users (name) VALUES ('ann')")
    assert commit(bench.engine, "SELECT name FROM users") == [("ann",)]
    assert bench.reset() == []


@pytest.mark.parametrize("mode", PRODUCTS)
def test_a_product_with_no_fast_path_is_rebuilt_and_still_gives_evidence(pool: NamespaceCache):
    """As it is for a schema that no restorer understands. The seed differs in each build."""
    builds = []
    pool.provider.restorer = Restorer
    pool.provider.save_copy = partial(SqlProvider.save_copy, pool.provider)

    def schema(db):
        builds.append(len(builds))
        table = f"CREATE TABLE t (id {IDENTITY[family(db.engine)]}, n INTEGER)"
        commit(db.engine, table, f"INSERT INTO t (n) VALUES ({builds[-1]})")

    workspace = pool.take(schema)
    clean = workspace.digest()
    commit(workspace.engine, "INSERT INTO t (n) VALUES (9)")
    leaked = workspace.engine.connect()
    send(leaked, "SELECT * FROM t")
    assert workspace.digest() not in (None, clean)

    assert len(pool.reset(schema)) == 1

    assert commit(workspace.engine, "SELECT * FROM t") == [(1, 1)]
    assert workspace.digest() == clean is not None
