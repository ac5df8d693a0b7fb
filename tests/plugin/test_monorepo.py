"""A `[tool.storeproof]` below pytest's rootdir is used, or the run says which one counts."""

import pytest

from tests.plugin.test_left_out import TEST

REQUIRE = '[tool.storeproof]\nrequire = ["postgres"]'


@pytest.fixture
def repository(project):
    project.env(CI="true")
    project.write("pyproject.toml", "[tool.pytest.ini_options]")
    project.write("svc/pyproject.toml", REQUIRE)
    project.write("svc/tests/test_svc.py", TEST)
    project.write("other/test_other.py", TEST)
    return project


@pytest.mark.parametrize(
    ("folder", "arguments"),
    [
        ("svc", []),
        ("svc/tests", ["-n2"]),
        (".", ["svc/tests/test_svc.py::test_it"]),
        (".", ["-o", "testpaths=svc/tests"]),
    ],
)
def test_the_table_of_the_tests_that_run_is_used(repository, monkeypatch, folder, arguments):
    monkeypatch.chdir(folder)

    run = repository.pytest(*arguments, out="svc/storeproof-report")

    assert (run.exit, run.codes) == (1, {"provider-not-covered"})


def test_a_run_across_packages_says_that_none_counts(repository):
    run = repository.pytest("--storeproof-gate=local")

    assert run.exit == 1
    assert all(s in run.message("bad-config") for s in ["svc/pyproject.toml", "none counts"])


def test_of_two_tables_the_roots_counts_and_the_cure_works(repository):
    repository.configure()

    assert f"{repository.path}/pyproject.toml counts" in repository.pytest("svc").message(
        "bad-config"
    )
    cured = repository.pytest("-c", "svc/pyproject.toml", "svc", out="svc/storeproof-report")
    assert cured.codes == {"provider-not-covered"}


def test_a_package_whose_tests_do_not_run_is_no_concern(repository):
    assert repository.pytest("other").verdict == "pass"
