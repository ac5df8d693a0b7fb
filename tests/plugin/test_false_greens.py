"""Runs that must be red."""

import pytest
from sqlalchemy import NullPool, create_engine, make_url

from tests.plugin.false_greens import SCENARIOS, SECOND_DATABASE
from tests.support.names_project import NamesProject


@pytest.fixture(scope="module")
def accepted():
    """The baseline from before the fault went in. It is made once, by the first test to need it."""
    return {}


def pin(names, accepted):
    names.append("pyproject.toml", 'baseline = "baseline.json"')
    if not accepted:
        names.fix_search()
        names.pytest()
        assert names.storeproof("baseline").exit == 0
        names.edit("app/stores.py", ".ilike(", ".like(")
        accepted["text"] = (names.path / "baseline.json").read_text()
    names.write("baseline.json", accepted["text"])


@pytest.fixture
def names(project, postgres):
    names = NamesProject(project, 'require = ["postgres"]')
    names.url = postgres
    names.env(CI="true", STOREPROOF_POSTGRES=postgres)
    return names


# One worker is enough for every result to pass from a worker to the controller.
@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("name", SCENARIOS)
def test_the_run_is_red(names, accepted, name, workers):
    scenario, codes, saying, baseline = SCENARIOS[name]
    if baseline:
        pin(names, accepted)

    run = names.pytest(*(scenario(names) or []), f"-n{workers}")

    assert run.exit != 0
    if codes == {"unfinished"}:
        # What else is missing depends on how far the run had come.
        assert (run.verdict, run.codes & codes) == ("unfinished", codes)
    else:
        assert (run.verdict, run.codes) == ("fail", codes)
    assert saying in "\n".join(map(run.message, run.codes))
    assert run.matrix.startswith(f"# Storeproof: {run.verdict.upper()}")


def test_a_worker_that_dies_is_red_and_leaves_no_database(names, postgres):
    names.start_search_with(
        "if (db.provider, prefix) == ('postgres', 'a'):",
        "    Path('database.txt').write_text(db.engine.url.database)",
        "    os._exit(0)",
    )
    names.edit("suite.py", "import os", "import os\nfrom pathlib import Path")

    run = names.pytest("-n2")

    assert (run.exit, run.verdict, run.codes) == (1, "fail", {"worker-died", "not-run"})
    engine = create_engine(
        make_url(postgres).set(drivername="postgresql+psycopg"), poolclass=NullPool
    )
    with engine.connect() as connection:
        databases = connection.exec_driver_sql("SELECT datname FROM pg_database").scalars().all()
    assert (names.path / "database.txt").read_text() not in databases


def test_only_check_can_see_a_process_that_exits_with_zero(names):
    names.fix_search()
    assert names.pytest().verdict == "pass"
    names.start_search_with("os._exit(0)")

    assert names.pytest("-k", "memory").verdict == "unfinished"

    checked = names.storeproof("check", "storeproof-report", "--out", "merged", out="merged")
    assert (checked.exit, checked.verdict) == (1, "fail")
    assert "unfinished" in checked.codes


def test_a_conftest_that_crashes_does_not_leave_the_last_green_record(project):
    names = NamesProject(project)
    assert names.pytest().verdict == "pass"
    names.write("conftest.py", "import os\nos._exit(0)")

    run = names.pytest()

    assert (run.verdict, run.matrix.splitlines()[0]) == ("unfinished", "# Storeproof: UNFINISHED")


@pytest.mark.parametrize(
    ("conftest", "saying"),
    [
        ("raise SystemExit(0)", "before any test ran"),
        ("def pytest_configure(): pytest.exit('no server', returncode=0)", "before any test ran"),
        (
            "def pytest_sessionstart(): pytest.exit('no server', returncode=0)",
            "before any test ran",
        ),
        ("def pytest_sessionfinish(): pytest.exit('all is well', returncode=0)", "not-run"),
    ],
    ids=["import", "configure", "sessionstart", "sessionfinish"],
)
def test_a_conftest_cannot_end_the_run_with_zero(project, tmp_path, conftest, saying):
    project.env(TMPDIR=str(tmp_path))
    names = NamesProject(project)
    names.write("conftest.py", "import pytest", conftest)

    run = names.pytest("--storeproof-gate=strict", "-k", "keeps")

    assert run.exit == 1
    assert saying in run.output + (run.matrix or "")
    assert list(tmp_path.rglob("storeproof_*")) == []


def test_a_test_that_uses_another_database_on_every_provider_is_unproven(project):
    names = NamesProject(project)
    names.append("tests/test_plain.py", "from sqlalchemy import create_engine")
    body = "; ".join([*SECOND_DATABASE, "SqlNames(engine).add('Ada')"])
    names.append("tests/test_plain.py", f"def test_strays(provider_db): {body}")

    run = names.pytest("--storeproof-gate=strict")

    assert [result["clause"] for result in run.results(outcome="unproven")] == ["test_strays"]
