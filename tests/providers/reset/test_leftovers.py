"""Whatever a test commits, the next one sees what the schema built."""

import subprocess
import sys

import pytest

from tests.providers.reset.leftovers import DDL, ROWS, cases
from tests.providers.reset.modes import EVERYWHERE, PRODUCTS
from tests.providers.reset.shop import Bench, Shop, commit, dump, send


@pytest.mark.parametrize(("mode", "name"), cases(ROWS, [*PRODUCTS, "postgres"]))
def test_rows_are_restored_without_running_the_schema(bench, name):
    commit(bench.engine, *ROWS[name][1:])

    assert dump(bench.engine) != bench.built
    assert bench.workspace.digest() not in (None, bench.clean_digest)
    assert bench.reset() == []


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        *cases(DDL, [*PRODUCTS, "postgres"]),
        *((mode, "added-column") for mode in EVERYWHERE if "disposable" in mode),
    ],
)
def test_the_catalog_is_restored(bench, name):
    commit(bench.engine, *DDL[name][1:])

    assert dump(bench.engine) != bench.built
    assert bench.workspace.digest() not in (None, bench.clean_digest)
    assert bench.reset(rebuilds=True) == []


@pytest.mark.parametrize("mode", EVERYWHERE)
def test_a_rolled_back_insert_leaves_no_gap(bench):
    with bench.engine.connect() as connection:
        send(connection, "INSERT INTO users (name) VALUES ('ann')")

    bench.reset()

    insert = "INSERT INTO users (name) VALUES ('bob')"
    assert commit(bench.engine, insert, "SELECT id FROM users") == [(1,)]


@pytest.mark.parametrize("mode", PRODUCTS)
def test_writes_from_another_engine_and_another_process_are_undone(bench):
    commit(bench.other, "INSERT INTO users (name) VALUES ('ann')")
    script = (
        "import sys, sqlalchemy\n"
        "with sqlalchemy.create_engine(input()).begin() as connection:\n"
        "    connection.exec_driver_sql('DELETE FROM perks')"
    )
    url = bench.workspace.url
    subprocess.run([sys.executable, "-c", script], input=url, text=True, check=True)

    assert bench.reset() == []


@pytest.mark.parametrize("mode", ["postgres"])
@pytest.mark.parametrize(
    "obstacle",
    [
        ["CREATE RULE keep AS ON DELETE TO users DO INSTEAD NOTHING"],
        [
            "CREATE POLICY hide ON users FOR INSERT WITH CHECK (true)",
            "ALTER TABLE users ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
        ],
        ["CREATE TRIGGER cascaded AFTER DELETE ON perks EXECUTE FUNCTION note()"],
    ],
    ids=["rule", "row-security", "cascade-into-trigger"],
)
def test_what_hides_or_keeps_rows_does_not_fool_the_reset(pool, obstacle):
    bench = Bench(pool, Shop(*obstacle))
    commit(bench.engine, *ROWS["rows"][1:], *ROWS["seeds-joined"][1:])

    bench.reset(rebuilds=None)

    unhide = "ALTER TABLE users DISABLE ROW LEVEL SECURITY"
    assert commit(bench.engine, unhide, "SELECT * FROM users") == []


@pytest.mark.parametrize("mode", ["postgres-superuser"])
@pytest.mark.parametrize(
    ("change", "look"),
    [
        ("ALTER DATABASE {name} SET work_mem = 12345", "SHOW work_mem"),
        ("CREATE SCHEMA extra CREATE TABLE t (n int)", "SELECT to_regnamespace('extra')"),
        ("CREATE EXTENSION citext", "SELECT to_regtype('citext')"),
        ("SELECT lo_create(0)", "SELECT count(*) FROM pg_largeobject_metadata"),
        ("DROP SCHEMA public CASCADE", "SELECT count(*) FROM plans"),
    ],
)
def test_what_lies_outside_tables_is_restored(bench, change, look):
    before = commit(bench.engine, look)
    commit(bench.engine, change.format(name=bench.workspace.name))

    bench.reset(rebuilds=None)

    assert commit(bench.other, look) == before


@pytest.mark.parametrize("mode", ["mariadb"])
def test_a_table_with_a_history_is_rebuilt(pool):
    bench = Bench(
        pool, Shop("CREATE TABLE prices (n INTEGER) WITH SYSTEM VERSIONING"), has_copy=False
    )
    commit(bench.engine, "INSERT INTO prices VALUES (1)")
    commit(bench.engine, "DELETE FROM prices")

    bench.reset(rebuilds=True)

    assert commit(bench.engine, "SELECT n FROM prices FOR SYSTEM_TIME ALL") == []
