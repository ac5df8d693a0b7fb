"""Providers of `storeproof run` that run at the same time, and share what a suite shares."""

import json
import os
import sys
from xml.etree import ElementTree

import pytest
from coverage import CoverageData

from storeproof.systems import usable_cores
from tests.commands.test_run import COUNT, write_suite

pytestmark = pytest.mark.skipif(usable_cores() < 2, reason="needs two cores")

MEETING = """
        import pathlib, time
        ME, OTHER = ("a", "b") if on_sqlite else ("b", "a")
        def meet():
            "True if the other provider is running too, the first time that this one asks."
            if pathlib.Path(ME).exists():
                return False
            pathlib.Path(ME).touch()
            while not pathlib.Path(OTHER).exists(): time.sleep(0.01)
            return True
"""
MANY = f"""
        @pytest.mark.parametrize("case", range(4))
        def test_many(case): {COUNT}
"""


def run_beside(project, postgres, *arguments):
    project.env(STOREPROOF_POSTGRES=postgres)
    return project.run(sys.executable, "-m", "storeproof", "run", "--timeout=60", *arguments)


@pytest.fixture(autouse=True)
def _with_a_timeout(project):
    project.env(PYTEST_ADDOPTS="-p pytest_timeout")


def test_a_test_that_fails_only_beside_another_provider_is_judged_alone(project, postgres):
    tests = f"""
        def test_takes_a_port(): assert not meet() or on_sqlite; {COUNT}
    """
    write_suite(project, MEETING + tests + MANY)

    run = run_beside(project, postgres, "--junitxml=junit.xml")

    assert (run.exit, run.outcomes(provider="postgres")) == (0, {"passed"}), run.output
    assert "test_takes_a_port failed beside another provider and passed alone" in run.output
    assert "failed beside another provider" in run.matrix
    assert " failed" not in (project.path / "storeproof-report/pytest-postgres.log").read_text()
    assert json.loads((project.path / ".pytest_cache/v/cache/lastfailed").read_text()) == {}
    suite = ElementTree.parse(project.path / "junit-postgres.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("5", "0")


def test_a_test_that_passes_only_without_the_tests_before_it_still_fails(project, postgres):
    tests = f"""
        def test_leaves_a_row(): send("INSERT INTO notes VALUES (1)")
        def test_needs_none(): assert {COUNT} == 0 or on_sqlite
    """
    write_suite(project, tests + MANY)

    run = run_beside(project, postgres)

    assert run.by_provider("test_needs_none") == {"sqlite": "passed", "postgres": "failed"}
    assert run.exit == 1 and "passed alone" not in run.output


def test_coverage_the_cache_and_junit_files_speak_for_every_provider(project, postgres):
    tests = f"""
        import branches
        def test_branches(): meet(); branches.take(on_sqlite); {COUNT}
        def test_on_sqlite(): assert {COUNT} == 0 and on_sqlite
        def test_on_a_server(): assert {COUNT} == 0 and not on_sqlite
    """
    write_suite(project, MEETING + tests + MANY)
    project.write("branches.py", "def take(one):\n    if one:\n        return 1\n    return 2\n")
    stale = CoverageData(project.path / ".coverage")
    stale.add_lines({"stale.py": [1]})
    stale.write()

    covering = ["-p", "pytest_cov.plugin", "--cov=branches", "--cov-fail-under=100"]
    run = run_beside(project, postgres, *covering, "--junitxml=junit.xml")

    assert run.codes - {"provider-not-covered"} == {"clause-failed"}, run.output
    assert run.output.count("Total coverage: 100.00%") == run.output.count("Total coverage") == 1
    data = CoverageData(project.path / ".coverage")
    data.read()
    assert [sorted(data.lines(file)) for file in data.measured_files()] == [[1, 2, 3, 4]]
    failed = json.loads((project.path / ".pytest_cache/v/cache/lastfailed").read_text())
    assert sorted(failed) == ["test_shop.py::test_on_a_server", "test_shop.py::test_on_sqlite"]
    for name in "sqlite", "postgres":
        suite = ElementTree.parse(project.path / f"junit-{name}.xml").find("testsuite")
        assert (suite.get("tests"), suite.get("failures")) == ("7", "1")


def test_x_stops_the_other_provider_and_resumes_it_if_the_failure_does_not_hold(project, postgres):
    tests = f"""
        def test_first():
            if meet():
                assert on_sqlite
                time.sleep(120)
            {COUNT}
    """
    write_suite(project, MEETING + tests)

    run = run_beside(project, postgres, "-x")

    assert run.by_provider("test_first") == {"sqlite": "passed", "postgres": "passed"}, run.output
    assert run.exit == 0


def test_a_breakpoint_gets_the_terminal(project, postgres):
    write_suite(project, f"def test_it(): on_sqlite or breakpoint(); {COUNT}")
    project.write(".pdbrc", "p 'stopped ' + engine.name", "continue")

    run = run_beside(project, postgres)

    assert (run.exit, run.output.count("stopped postgresql")) == (0, 1), run.output


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="only Linux can limit the cores")
def test_workers_that_need_every_core_make_providers_run_in_turn(project, postgres):
    cores = set(sorted(os.sched_getaffinity(0))[:2])
    tests = f"""
        def test_it():
            for _ in 0, 1:
                with open("order", "a") as order: print(engine.name, file=order)
                {COUNT}
    """
    write_suite(project, tests)
    project.env(STOREPROOF_POSTGRES=postgres, PYTEST_ADDOPTS="-n 2")
    start = f"import os; os.sched_setaffinity(0, {cores}); import storeproof.__main__"

    run = project.run(sys.executable, "-c", start, "run")

    assert run.exit == 0, run.output
    assert (project.path / "order").read_text().split() == 2 * ["sqlite"] + 2 * ["postgresql"]
