"""Many seeds: only the changed ones are written, and an unwritten table is not read."""

import subprocess
import sys
from contextlib import closing

import psycopg
import pytest

from storeproof.providers.backends.postgres.reset.seeds import Seeds
from tests.providers.reset.modes import pool_in
from tests.providers.reset.shop import STOCK, Bench, Shop, commit

CHANGE = "UPDATE goods SET price = -1 WHERE id = 7"


@pytest.fixture(scope="module", params=["postgres-superuser", "postgres"])
def stocked(request):
    with pool_in(request.param) as pool:
        yield Bench(pool, Shop(stock=STOCK))


@pytest.fixture
def bench(stocked):
    """With the tables verified, so that the reset goes by the server's counters."""
    stocked.reset()
    stocked.reset()
    return stocked


def test_one_changed_row_is_the_only_one_written(bench):
    versions = "SELECT id, xmin::text FROM goods UNION ALL SELECT -id, xmin::text FROM shelves"
    before = set(commit(bench.engine, versions))
    commit(bench.engine, CHANGE)

    bench.reset()

    assert [number for number, _ in before - set(commit(bench.engine, versions))] == [7]


@pytest.mark.parametrize("mode", ["mariadb"])
def test_on_mariadb_too(pool):
    bench = Bench(pool, Shop(stock=STOCK))
    commit(bench.engine, CHANGE)
    session = bench.workspace._restorer.session
    deleted = "SHOW SESSION STATUS LIKE 'Handler_delete'"
    before = int(session.run(deleted)[0][1])

    bench.reset()

    assert int(session.run(deleted)[0][1]) == before + 1


def test_only_a_written_table_is_read_and_only_once(bench, monkeypatch):
    read, compare = [], Seeds.compare

    def noting(seeds, *arguments):
        read.append(seeds._table)
        return compare(seeds, *arguments)

    monkeypatch.setattr(Seeds, "compare", noting)
    commit(bench.engine, "INSERT INTO users (name) VALUES ('ann')", "SELECT * FROM goods")
    bench.reset()
    assert read == []

    commit(bench.engine, CHANGE)
    bench.reset()
    assert read == ["public.goods"]


@pytest.mark.parametrize("sql", ["INSERT INTO sales VALUES (7)", "DELETE FROM tags", CHANGE])
def test_a_subprocess_is_noticed(bench, sql):
    script = f"import psycopg\nwith psycopg.connect(input()) as c: c.execute({sql!r})"
    subprocess.run([sys.executable, "-c", script], input=bench.workspace.dsn, text=True, check=True)

    assert bench.reset() == []


def test_so_is_a_session_that_has_not_reported_its_writes(bench):
    with closing(psycopg.connect(bench.workspace.dsn, autocommit=True)) as staying:
        for _ in range(3):
            staying.execute(CHANGE)
            assert bench.reset() == []


@pytest.mark.parametrize("mode", ["postgres-superuser"])
@pytest.mark.parametrize(
    "zero", ["pg_stat_reset()", "pg_stat_reset_single_table_counters('goods'::regclass)"]
)
def test_so_is_a_write_whose_count_was_erased(pool, zero):
    bench = Bench(pool, Shop(stock=STOCK))
    bench.reset()
    for _ in range(2):
        commit(bench.engine, CHANGE, "SELECT pg_stat_force_next_flush()")
        commit(bench.engine, f"SELECT {zero}")
        assert bench.reset() == []
        commit(bench.engine, f"SELECT {zero}")
        bench.reset()
