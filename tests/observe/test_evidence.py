"""Which passes are proven, each judged by itself."""

APP = """
    import sqlite3

    def work(connection):
        connection.execute("CREATE TABLE IF NOT EXISTS t (n)")

    def work_in_memory():
        work(sqlite3.connect(":memory:"))
"""
TESTS = """
    import asyncio, sqlite3, subprocess, sys
    from contextlib import closing
    import pytest
    from sqlalchemy import text
    from sqlalchemy.ext.asyncio import create_async_engine
    import app

    pytestmark = pytest.mark.storeproof(providers=["sqlite"])

    @pytest.fixture(autouse=True)
    def own(provider_db):
        with closing(sqlite3.connect(provider_db.dsn)) as connection:
            yield connection

    def helper_in_memory():
        sqlite3.connect(":memory:").execute("CREATE TABLE t (n)")

    def test_passed_on_a_raw_driver(own): own.execute("SELECT 1")
    def test_passed_with_a_cache_in_memory(own): app.work(own), app.work_in_memory()

    def test_passed_beside_a_reference(own):
        app.work(own)
        helper_in_memory()

    def test_passed_in_a_subprocess(provider_db):
        script = f"import app, sqlite3; app.work(sqlite3.connect({provider_db.dsn!r}))"
        subprocess.run([sys.executable, "-c", script], check=True)

    def test_passed_through_the_async_url(provider_db):
        async def look():
            engine = create_async_engine(provider_db.async_url)
            async with engine.connect() as connection:
                await connection.execute(text("SELECT 1"))
            await engine.dispose()

        asyncio.run(look())

    def test_no_database_at_all(): pass
    def test_no_database_but_set_up(own): own.execute("PRAGMA foreign_keys = ON")
    def test_unproven_only_in_memory(): app.work_in_memory()

    def test_unproven_beside_a_trivial_statement(own):
        own.execute("SELECT 1")
        sqlite3.connect(":memory:").execute("CREATE TABLE t (n)")

    def test_unproven_although_the_test_arranged_rows(own):
        own.execute("CREATE TABLE t (n)")
        app.work_in_memory()
"""


def test_each_test_has_the_outcome_in_its_name(project):
    project.write("app.py", APP)
    project.write("test_it.py", TESTS)

    run = project.pytest("--storeproof-gate=strict")

    assert len(run.results()) == 10
    assert [r for r in run.results() if not r["clause"].startswith(f"test_{r['outcome']}")] == []
    assert run.codes == {"unproven"}
    assert "statements went to sqlite:// from " in run.message("unproven")


def test_a_test_with_no_database_is_neutral_until_the_baseline_or_the_whole_run_needs_it(project):
    project.configure('baseline = "baseline.json"', 'providers = ["sqlite"]')
    uses = "def test_{}(provider_db): provider_db.engine.connect().exec_driver_sql('SELECT 1')"
    pure = "def test_{}(provider_db): pass"

    def run(a, b):
        project.write("test_it.py", a.format("a"), b.format("b"))
        return project.pytest("--storeproof-gate=strict")

    assert run(pure, pure).codes == {"nothing-ran", "missing-baseline"}
    assert run(uses, pure).codes == {"missing-baseline"}
    assert project.storeproof("baseline").exit == 0
    assert run(uses, pure).verdict == "pass"
    assert "test_a was passed and is no_database" in run(pure, uses).message("new-gap")
