"""What `storeproof run` makes of skips, excuses and swallowed errors, in one run of many tests."""

import subprocess

import pytest

from storeproof.coverage_gate.accepting import lines_to_paste
from tests.commands.test_run import COUNT, write_suite
from tests.support.servers import live
from tests.support.shared_runs import run_once

REPORTS = """
    import logging
    from shop import *
    from sqlalchemy import inspect

    GROUPED = "SELECT id, count(*) FROM notes GROUP BY id + 1"

    def logged(sql):
        try:
            return send(sql)
        except Exception:
            logging.exception("The report failed")

    def report(): return logged(GROUPED)
    def passes_the_error_on(): return send(GROUPED)
    def is_wrong_everywhere(): return logged("SELECT missing FROM notes")

    def add_twice():
        send("CREATE TABLE IF NOT EXISTS keys (id int PRIMARY KEY)")
        for _ in "ab":
            logged("INSERT INTO keys VALUES (1)" + " ON CONFLICT DO NOTHING" * on_sqlite)

    def has_table(): return inspect(engine).has_table("missing")
"""
TESTS = f"""
    import contextlib, threading, reports

    def in_memory():
        with create_engine("sqlite://").begin() as connection:
            connection.execute(text("CREATE TABLE t (n int)"))

    @pytest.mark.parametrize("n", range(12))
    def test_real(n): {COUNT}

    @pytest.mark.parametrize("n", [1, pytest.param(2, marks=pytest.mark.skip(reason="later"))])
    def test_beside_a_skipped_case(n): in_memory()

    @pytest.mark.parametrize("n", [1, pytest.param(2, marks=pytest.mark.xfail)])
    def test_beside_an_xfailed_case(n):
        in_memory()
        assert n == 1

    @pytest.mark.storeproof(unobserved="it is about SQLite")
    def test_unobserved(): in_memory()
    def test_beside_an_unobserved_test(): in_memory()

    @pytest.fixture
    def fussy():
        if not on_sqlite: pytest.skip("database not available")

    @pytest.fixture(scope="module")
    def wide():
        if not on_sqlite: pytest.xfail("no extension")

    @pytest.fixture
    def browser(): pytest.skip("no browser")

    def test_fixture_skips(fussy): {COUNT}
    def test_asks_for_the_fixture_late(request):
        request.getfixturevalue("fussy")
        {COUNT}
    @pytest.mark.parametrize("n", [1, 2])
    def test_wider_fixture_skips(wide, n): {COUNT}
    def test_fixture_skips_everywhere(browser): {COUNT}
    @pytest.mark.skipif(not on_sqlite, reason="only for SQLite")
    def test_mark_skips(): {COUNT}
    def test_body_skips():
        if not on_sqlite: pytest.skip("only for SQLite")
        {COUNT}

    class SetUp(unittest.TestCase):
        def setUp(self):
            if not on_sqlite: self.skipTest("cannot set up")
        def test_skips(self): {COUNT}

    class SetUpClass(unittest.TestCase):
        @classmethod
        def setUpClass(cls):
            if not on_sqlite: raise unittest.SkipTest("cannot set up")
        def test_skips(self): {COUNT}

    class Own(unittest.TestCase):
        @unittest.skipUnless(on_sqlite, "only for SQLite")
        def test_decorator_skips(self): {COUNT}
        def test_body_skips(self):
            if not on_sqlite: self.skipTest("only for SQLite")
            {COUNT}

    def test_swallows(): reports.report()
    def test_swallows_on_a_thread():
        thread = threading.Thread(target=reports.report)
        thread.start()
        thread.join()
    def test_sees_the_error():
        with contextlib.suppress(Exception): reports.passes_the_error_on()
    def test_swallows_everywhere():
        {COUNT}
        reports.is_wrong_everywhere()
    def test_swallows_a_constraint(): reports.add_twice()
    def test_introspects(): assert not reports.has_table()
"""


@pytest.fixture
def runs(request):
    """A strict run, and a second one after each line that the first printed was pasted."""
    postgres = live("STOREPROOF_POSTGRES")

    def start():
        project = request.getfixturevalue("project")
        project.env(STOREPROOF_POSTGRES=postgres, CI="true")
        write_suite(project, TESTS)
        project.write("reports.py", REPORTS)
        first = project.storeproof("run", "-q")
        lines = [line for p in first.record["problems"] for line in lines_to_paste(p["message"])]
        project.write("storeproof-accepted.toml", *lines, '"test_gone.py" = "it was slow"')
        return first, project.storeproof("run", "-q")

    return run_once(request, "verdicts", start)


OUTCOMES = {
    "test_real[0]": "passed",
    "test_beside_a_skipped_case[1]": "unproven",
    "test_beside_a_skipped_case[2]": "unsupported",
    "test_beside_an_xfailed_case[1]": "unproven",
    "test_unobserved": "passed",
    "test_beside_an_unobserved_test": "unproven",
    "test_fixture_skips": "not_run",
    "test_asks_for_the_fixture_late": "not_run",
    "test_wider_fixture_skips[1]": "not_run",
    "test_wider_fixture_skips[2]": "not_run",
    "test_fixture_skips_everywhere": "unsupported",
    "test_mark_skips": "unsupported",
    "test_body_skips": "unsupported",
    "SetUp::test_skips": "not_run",
    "SetUpClass::test_skips": "not_run",
    "Own::test_decorator_skips": "unsupported",
    "Own::test_body_skips": "unsupported",
    "test_swallows": "unproven",
    "test_swallows_on_a_thread": "unproven",
    "test_sees_the_error": "passed",
    "test_swallows_everywhere": "passed",
    "test_swallows_a_constraint": "passed",
    "test_introspects": "passed",
}


def on_postgres(run):
    results = run.results(provider="postgres")
    return {result["test"].partition("::")[2]: result["outcome"] for result in results}


def test_each_test_has_its_own_outcome(runs):
    run, _ = runs

    assert {test: on_postgres(run)[test] for test in OUTCOMES} == OUTCOMES
    assert (run.exit, run.codes) == (1, {"unproven", "not-run", "swallowed-error"})
    assert run.message("unproven").startswith("3 tests passed with no sign")


def test_a_swallowed_error_is_shown_with_its_line_and_statement(runs):
    message = runs[0].message("swallowed-error")

    assert "postgres rejected the statement at shop.py:" in message
    assert "GROUP BY id + 1" in message and "must appear in the GROUP BY" in message


def test_the_printed_lines_make_declared_gaps_of_them(runs):
    _, run = runs
    expected = {
        test: "unsupported" if outcome in ("unproven", "not_run") else outcome
        for test, outcome in OUTCOMES.items()
    }

    assert (run.exit, run.verdict) == (0, "pass")
    assert {test: on_postgres(run)[test] for test in OUTCOMES} == expected
    assert "accepted: the reason" in run.matrix
    assert "entries that match no test: test_gone.py" in run.output


@pytest.mark.parametrize(
    ("skip", "codes"),
    [
        ("@pytest.mark.skipif(not on_sqlite, reason='slow')", {"not-run", "provider-not-covered"}),
        ("", set()),
    ],
)
def test_a_health_check_covers_no_provider_whose_other_tests_skip(project, postgres, skip, codes):
    project.env(STOREPROOF_POSTGRES=postgres, CI="true")
    write_suite(
        project,
        f"""
        def test_health(): send("SELECT 1")

        {skip}
        @pytest.mark.parametrize("n", range(3))
        def test_reads(n): {COUNT}
        """,
    )

    assert project.storeproof("run").codes == codes


def test_one_selected_case_is_a_pass(project):
    write_suite(project, f"@pytest.mark.parametrize('n', [1, 2])\ndef test_reads(n): {COUNT}")

    run = project.storeproof("run", "test_shop.py::test_reads[1]")

    assert (run.exit, run.codes) == (0, {"not-run"})
    assert run.outcomes(provider="sqlite", test="test_shop.py::test_reads[1]") == {"passed"}


def test_an_unobserved_marker_leaves_plain_pytest_as_it_was(project):
    project.env(CI="true", DATABASE_URL="sqlite://")
    write_suite(project, "@pytest.mark.storeproof(unobserved='why')\ndef test_export(): pass")

    run = project.pytest()

    assert (run.exit, run.record) == (0, None)
    assert "1 passed" in run.output


def test_a_pull_request_shows_the_loss_that_it_accepts_and_may_edit_a_test(project):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        subprocess.run(["git", *identity, *arguments], cwd=project.path, check=True)

    def write(*tests):
        write_suite(project, "\n".join(tests))
        settings = (project.path / "pyproject.toml").read_text()
        table = "[tool.storeproof]\n"
        project.write("pyproject.toml", settings.replace(table, f"{table}baseline = 'b.json'\n"))

    project.env(CI="true")
    write(f"def test_kept(): {COUNT}", f"def test_dropped(): {COUNT}")
    project.storeproof("run")
    project.storeproof("baseline")
    git("init", "-qb", "main")
    git("add", "b.json")
    git("commit", "-qm", "Accept")
    git("checkout", "-qb", "change")
    write(f"def test_kept(): assert {COUNT} == 0")

    run = project.storeproof("run")
    assert run.codes == {"lost-cell"} and "test_dropped" in run.message("lost-cell")

    project.storeproof("baseline")
    git("commit", "-qam", "Drop a test")
    project.env(GITHUB_BASE_REF="main")
    run = project.storeproof("run")
    assert (run.exit, run.verdict) == (0, "pass")
    assert [(c["kind"], c["since"]) for c in run.record["changes"]] == [("lost", "main")]
    assert "test_dropped" in run.matrix

    project.env(GITHUB_BASE_REF="develop")
    assert "fetch-depth: 0" in project.storeproof("run").matrix
