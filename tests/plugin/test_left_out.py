"""What makes a local run partial fails a strict one, unless it is `out_of_scope`."""

import json

import pytest

TEST = """
    import pytest

    def use(db):
        with db.engine.connect() as connection:
            connection.exec_driver_sql("SELECT 1")

    def test_it(provider_db):
        use(provider_db)
"""
MARKED = """
    @pytest.mark.slow
    def test_slow(provider_db):
        use(provider_db)

    @pytest.mark.parametrize("n", [1, 2, pytest.param(3, marks=pytest.mark.slow)])
    def test_cases(provider_db, n):
        use(provider_db)
"""
SCOPE = 'out_of_scope = { "./tests/load/" = "runs nightly", "mark: slow" = "only measures" }'
NARROW = "--ignore=tests/load", "-m", "not slow"


@pytest.fixture
def app(project):
    project.configure('providers = ["sqlite"]')
    project.env(CI="true")
    project.write("tests/test_a.py", TEST, MARKED)
    project.write("tests/load/test_load.py", TEST)
    project.write("tests/test_unit.py", "def test_unit(): assert True")
    return project


@pytest.mark.parametrize(
    "narrowed",
    [["tests/test_a.py"], ["--ignore=tests/load"], ["--ignore-glob=*load*", "-n2"]],
    ids=" ".join,
)
def test_strict_fails_where_local_is_partial(app, narrowed):
    local = app.pytest("--storeproof-gate=local", *narrowed)
    strict = app.pytest(*narrowed)

    assert (local.exit, local.verdict, strict.exit, strict.verdict) == (0, "partial", 1, "fail")
    assert local.record["problems"] == strict.record["problems"]
    assert all(s in strict.message("not-run") for s in ["load/test_load.py", "out_of_scope"])


@pytest.mark.parametrize(
    "files",
    [
        {"test_it.py": "def test_it(interleave): ..."},
        {"test_it.py": "from storeproof.suites.leases.enrolments import *"},
        {"test_it.py": TEST, "pyproject.toml": "[project]"},
        {
            "conftest.py": "import pytest\n@pytest.fixture\ndef session(provider_db): ...",
            "test_it.py": "def test_it(session): ...",
        },
    ],
    ids=["hazard", "shipped", "package", "unloaded-conftest"],
)
def test_a_file_that_was_left_out_is_known_however_it_joins(app, files):
    for name, text in files.items():
        app.write(f"other/deep/{name}", text)

    assert app.pytest("tests").record["uncollected"] == {"other/deep/test_it.py": "not selected"}


def test_check_misses_a_file_that_no_shard_ran(app):
    unused = "import pytest\n@pytest.fixture\ndef unused(provider_db): ..."
    app.write("tests/test_unit.py", unused, "def test_unit(): assert True")
    for name, path in (
        ("a", "tests/test_a.py"),
        ("load", "tests/load"),
        ("unit", "tests/test_unit.py"),
    ):
        assert app.pytest("--storeproof-gate=shard", f"--storeproof-out={name}", path).exit == 0

    assert app.storeproof("check", "a", "unit").codes == {"not-run"}
    assert app.storeproof("check", "a", "load", "unit").verdict == "pass"


@pytest.mark.parametrize("selection", [["tests/test_unit.py"], ["-k", "unit"]], ids=" ".join)
def test_a_job_with_no_database_tests_is_told_to_be_a_shard(app, selection):
    assert "--storeproof-gate=shard" in app.pytest(*selection).message("nothing-ran")


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_what_is_out_of_scope_may_be_left_out_and_the_matrix_says_why(app, workers):
    app.configure('providers = ["sqlite"]', SCOPE)

    run = app.pytest(*NARROW, workers)

    assert (run.exit, run.verdict) == (0, "pass")
    assert "| 3 passed, 2 out of scope |" in run.matrix
    assert "| ./tests/load/ | runs nightly |" in run.matrix
    assert app.storeproof("check", "storeproof-report").exit == 0


def test_it_excuses_nothing_else(app):
    app.configure('providers = ["sqlite"]', SCOPE)
    assert app.pytest(*NARROW, "-k", "not sqlite-2").codes == {"not-run"}

    app.write("tests/load/test_load.py", TEST, "def test_fails(provider_db): assert False")
    assert app.pytest().codes == {"clause-failed"}


@pytest.mark.parametrize("key", ["tests/lod", "tests/load/*", ".", "marks:slow"])
def test_an_entry_that_names_nothing_or_everything_is_refused(app, key):
    app.configure('providers = ["sqlite"]', f'out_of_scope = {{ "{key}" = "why" }}')

    assert app.pytest("--ignore=tests/load").codes == {"not-run", "stale-exemption"}


def test_moving_tests_out_of_scope_is_a_fall_from_the_baseline_until_accepted(app):
    settings = 'providers = ["sqlite"]', 'baseline = "baseline.json"'
    app.configure(*settings)
    app.pytest()
    assert app.storeproof("baseline").exit == 0
    app.configure(*settings, SCOPE)
    assert app.pytest(*NARROW).codes == {"lost-cell", "new-gap"}

    accepted = []
    for arguments in (), NARROW:
        app.pytest(*arguments)
        assert app.storeproof("baseline").exit == 0
        accepted.append(json.loads((app.path / "baseline.json").read_text()))

    assert accepted[0] == accepted[1]
    assert (app.pytest().verdict, app.pytest(*NARROW).verdict) == ("pass", "pass")


def test_a_job_that_ran_it_outweighs_one_that_left_it_out(app):
    app.configure('providers = ["sqlite"]', SCOPE)
    app.pytest(*NARROW, "--storeproof-out=day")
    app.pytest("-m", "slow", "--storeproof-gate=shard", "--storeproof-out=night")

    run = app.storeproof("check", "day", "night")

    assert (run.verdict, run.outcomes(module="tests/test_a.py")) == ("pass", {"passed"})
