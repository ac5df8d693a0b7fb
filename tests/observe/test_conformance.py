"""What every driver must do, on a real server. oracledb has none here, so it is not among them."""

import re
from pathlib import Path

import pytest

from tests.support.servers import ENVIRON, live, require_driver
from tests.support.shared_runs import run_once

SCENARIOS = Path(__file__).with_name("scenarios")
CLIENTS = {
    "sqlite3": ("sqlite", "sqlite3"),
    "aiosqlite": ("sqlite", "aiosqlite"),
    "psycopg": ("postgres", "psycopg"),
    "psycopg_async": ("postgres", "psycopg"),
    "psycopg_pipeline": ("postgres", "psycopg"),
    "psycopg_pool": ("postgres", "psycopg"),
    "psycopg2": ("postgres", "psycopg2"),
    "asyncpg": ("postgres", "asyncpg"),
    "asyncpg_prepared": ("postgres", "asyncpg"),
    "pyodbc": ("postgres", "pyodbc"),
    "pg8000": ("postgres", "pg8000"),
    "pg8000_native": ("postgres", "pg8000"),
    "pg8000_under_sqlalchemy": ("postgres", "pg8000"),
    "pymysql": ("mariadb", "pymysql"),
    "mysqlclient": ("mariadb", "mysqlclient"),
    "aiomysql": ("mariadb", "aiomysql"),
    "mysql_connector": ("mariadb", "mysql-connector"),
    "mysql_connector_pure": ("mariadb", "mysql-connector"),
    "mysql_connector_async": ("mariadb", "mysql-connector"),
    "mariadb_under_sqlalchemy": ("mariadb", "mariadbconnector"),
}
if ENVIRON.get("STOREPROOF_MYSQL"):
    CLIENTS |= {
        name: ("mysql", driver)
        for name, (on, driver) in CLIENTS.items()
        if on == "mariadb" and "mariadb" not in name
    }

pytestmark = pytest.mark.parametrize("client", CLIENTS)


@pytest.fixture
def run(request, client):
    provider = CLIENTS[client][0]
    require_driver(client)
    if provider != "sqlite":
        live(f"STOREPROOF_{provider.upper()}")

    def start():
        project, theirs = (
            request.getfixturevalue("project"),
            request.getfixturevalue("developers")(provider),
        )
        project.env(**{f"DEVELOPER_{provider}": theirs.text})
        project.write("clients.py", (SCENARIOS / "clients.py").read_text())
        project.write(f"test_{client}__{provider}.py", (SCENARIOS / "conformance.py").read_text())
        done = project.pytest("--tb=short")
        done.is_intact = theirs.is_intact
        done.points = [
            line for f in project.path.glob("*.txt") for line in f.read_text().splitlines()
        ]
        return done

    return run_once(request, f"conformance-{client}", start)


def result(run, name):
    [found] = run.results(clause=f"test_{name}")
    return found


def test_a_read_is_evidence_and_connecting_is_not(run, client):
    provider, driver = CLIENTS[client]
    assert result(run, "only_reads")["outcome"] == "passed", run.output
    assert result(run, "only_connects")["outcome"] == "no_database", run.output
    assert re.search(rf"\| {provider} \| ran \| .*through.* {driver}\b", run.matrix)


def test_a_lost_update_is_found(run):
    assert result(run, "lost_update")["reason"].startswith("AssertionError: assert 1 == 2"), (
        run.output
    )
    assert "SELECT n FROM stock WHERE id = 1" in run.output


def test_its_fix_passes_with_each_lock_wait_known(run):
    fixed = result(run, "fixed")
    assert (fixed["outcome"], fixed["exhaustive"], fixed["orders"]) == ("passed", True, 14), (
        run.output
    )


def test_every_crash_point_is_tried(run):
    assert result(run, "crash")["outcome"] == "passed", run.output
    before = ["before UPDATE False", "before UPDATE False", "before COMMIT False"]
    assert run.points == [*before, "after COMMIT True"]


def test_a_leak_is_named_and_ended(run):
    [leak] = re.findall(r"LeakWarning: (.*)", run.output)
    assert re.search(r"::test_leak\S* left a transaction open.*begun at \S+clients.py:\d+", leak)
    assert result(run, "after_the_leak")["outcome"] == "passed", run.output


def test_another_database_is_refused_although_the_error_is_swallowed(run):
    assert run.is_intact
    assert result(run, "guard")["outcome"] == "failed"
    assert re.search(
        r"clients.py:\d+ was refused: it is for \S+developer", run.message("foreign-database")
    )
