"""What a reviewer of plain tests reads, in the terminal and in Markdown."""

import re

TESTS = """
    import pytest
    from sqlalchemy import text

    def ask(db):
        with db.engine.connect() as connection:
            return connection.scalar(text("SELECT 1"))

    @pytest.mark.parametrize("n", range(3))
    def test_asks(provider_db, n):
        assert ask(provider_db) == 1
"""
TWO_SQLITES = 'provider.other = { kind = "sqlite" }', 'providers = ["sqlite", "other"]'


def test_a_green_local_run_is_short_and_adds_no_skips(project):
    project.write("test_it.py", TESTS)

    run = project.pytest()

    assert "collected 3 items" in run.output
    assert "skipped" not in run.output
    counts, verdict, _ = run.output.partition("= storeproof =")[2].splitlines()[1:]
    assert counts == "sqlite: 3 passed"
    assert "postgres (STOREPROOF_POSTGRES is not set)" in run.matrix
    assert verdict.startswith("verdict: pass")
    assert run.outcomes(provider="postgres") == {"unavailable"}
    assert "| File or group | sqlite |\n| --- | --- |\n| test_it.py | ✓ 3 passed |" in run.matrix
    assert not re.search("clause|cell|memory", run.matrix, re.IGNORECASE)


def test_a_required_provider_keeps_its_skips(project):
    project.write("test_it.py", TESTS)

    run = project.pytest("--storeproof-require=postgres")

    assert "3 skipped" in run.output
    assert "| postgres (required) | not covered | STOREPROOF_POSTGRES is not set |" in run.matrix


def test_what_changed_comes_first_and_then_what_differs(project):
    project.configure(*TWO_SQLITES, 'baseline = "baseline.json"')
    project.write("test_it.py", TESTS)
    project.pytest()
    project.storeproof("baseline")
    new = """
        @pytest.mark.parametrize("n", range(3))
        def test_new(provider_db, n):
            assert ask(provider_db) and (n or provider_db.provider == "sqlite")
    """
    project.write("test_it.py", TESTS.replace("range(3)", "range(2)"), new)

    matrix = project.pytest().matrix

    assert re.findall("## (.*)", matrix)[:3] == [
        "Against the baseline",
        "Failures",
        "What differs between backends",
    ]
    assert "| gained | test_it.py on sqlite: test_new |" in matrix
    assert "| weaker | test_it.py on other: test_asks had 3 cases and has 2 |" in matrix
    assert "| test_it.py | test_new\\[0\\] | passed | FAILED |" in matrix
    assert "| test_it.py | ✓ 5 passed | 4 passed, 1 FAILED |" in matrix
    assert "1 test failed" in matrix


BAD_SCHEMA = """
    def migrate(db):
        with db.engine.begin() as connection:
            connection.exec_driver_sql("CREATE TABEL t (a int)")
"""


def test_a_bad_schema_is_one_problem_with_one_traceback(project):
    project.configure(*TWO_SQLITES, 'schema = "tables:migrate"')
    project.write("tables.py", BAD_SCHEMA)
    project.write("test_it.py", TESTS)

    for run in project.pytest("-n2"), project.storeproof("run"):
        assert (run.exit, run.verdict) == (1, "fail")
        assert [problem["code"] for problem in run.record["problems"]] == ["schema-failed"]
        assert run.output.count('tables.py", line 4, in migrate') == 1
        assert "syntax error" in run.output
