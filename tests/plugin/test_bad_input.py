"""Each mistake gives one short message with its cure, no traceback and no password."""

import sys

import pytest
from sqlalchemy import make_url

from tests.support.names_project import NamesProject


@pytest.mark.parametrize(
    ("setting", "cure"),
    [
        ('requires = ["postgres"]', "Did you mean require?"),
        ('require = ["Postgres"]', "Did you mean postgres?"),
        ('require = "postgres"', 'require = ["postgres"]'),
    ],
)
def test_a_mistyped_setting(project, setting, cure):
    run = NamesProject(project, setting).pytest("-n2")

    assert (run.exit, run.verdict) == (pytest.ExitCode.USAGE_ERROR, "fail")
    assert cure in run.output
    assert "Traceback" not in run.output


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_a_closed_port_is_one_problem(project, workers):
    names = NamesProject(project, 'require = ["postgres"]')
    names.env(CI="1", STOREPROOF_POSTGRES="postgresql://app:Fake-pw1@127.0.0.1:1/none")

    run = names.pytest(workers)

    assert (run.exit, [p["code"] for p in run.record["problems"]]) == (1, ["unreachable"])
    assert "1 failed" in run.output
    assert run.outcomes(provider="postgres") == {"not_run"}
    assert "Fake-pw1" not in run.output + run.matrix + str(run.record)


def test_a_password_that_a_test_shows_is_scrubbed_everywhere(project, postgres):
    names = NamesProject(project)
    names.env(STOREPROOF_POSTGRES=postgres, GITHUB_STEP_SUMMARY=str(project.path / "summary.md"))
    names.append(
        "tests/test_plain.py",
        """
        import os, warnings

        def test_shows(provider_db, agree, record_property):
            print(provider_db.dsn)
            warnings.warn(provider_db.url)
            record_property("url", provider_db.url)
            raise RuntimeError(provider_db.url)

        def test_agrees(provider_db, agree):
            agree(provider_db.url)

        def test_skips(provider_db):
            pytest.skip(provider_db.url)

        def test_unrelated():
            assert not os.environ["STOREPROOF_POSTGRES"]
        """,
    )

    run = names.pytest("-l", "-rA", "--junitxml=junit.xml", "-o", "junit_logging=all")

    written = [(project.path / name).read_text() for name in ("junit.xml", "summary.md")]
    assert run.matrix in written[1]
    for text in run.output, run.matrix, str(run.record), *written:
        assert "127.0.0.1" in text
        assert make_url(postgres).password not in text


def test_a_report_that_cannot_be_written(project):
    names = NamesProject(project)

    run = names.pytest("--storeproof-out", "suite.py")

    assert run.exit == pytest.ExitCode.USAGE_ERROR
    assert "cannot-write" in run.output


def test_a_report_among_the_users_files_does_not_hide_them_from_git(project):
    names = NamesProject(project)

    assert names.pytest("--storeproof-out=app", out="app").verdict == "pass"
    assert not (project.path / "app/.gitignore").exists()


def test_require_on_the_command_line_fails_even_a_local_run(project):
    run = NamesProject(project).pytest("--storeproof-require", "postgres")

    assert (run.exit, run.codes) == (1, {"provider-not-covered"})


def test_an_existing_report_folder_elsewhere_does_not_lose_the_configuration(project, tmp_path):
    project.configure('require = ["postgres"]')
    project.write("test_it.py", "def test_it(provider_db): provider_db.engine.connect().close()")

    run = project.pytest("--storeproof-gate=strict", "--storeproof-out", tmp_path, out=tmp_path)

    assert "postgres is required" in run.message("provider-not-covered")


def test_a_marker_from_a_hook_is_refused_and_not_ignored(project):
    names = NamesProject(project)
    hook = (
        "def pytest_itemcollected(item): item.add_marker(pytest.mark.storeproof(providers='files'))"
    )
    names.write("conftest.py", "import pytest", hook)

    assert "too late" in names.pytest().message("bad-declaration")


def test_a_run_that_cannot_write_takes_the_old_green_record_away(project):
    names = NamesProject(project)
    assert names.pytest().verdict == "pass"
    full_disk = 'ulimit -f 0; trap "" XFSZ; "$0" -B -m pytest -s -p no:cacheprovider'

    run = project.run("bash", "-c", f"set -o pipefail; ({full_disk}) 2>&1 | cat", sys.executable)

    assert (run.exit != 0, "cannot-write" in run.output, run.record, run.matrix) == (
        True,
        True,
        None,
        None,
    )
    assert names.storeproof("check", "storeproof-report").exit == 1


def test_a_summary_that_cannot_be_written_leaves_no_green_record(project):
    names = NamesProject(project)
    names.env(GITHUB_STEP_SUMMARY=str(project.path / "app"))

    run = names.pytest()

    assert (run.exit, run.verdict, run.codes) == (1, "fail", {"cannot-write"})


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_text_that_is_not_unicode_is_escaped(project, workers):
    project.configure('providers = ["sqlite"]')
    project.write(
        "test_skipped.py",
        "import pytest",
        "pytest.skip('caf\\udce9', allow_module_level=True)",
        "def test_it(provider_db): ...",
    )
    project.write(
        "test_it.py",
        """
        import pytest
        from storeproof import KnownFailure

        NAME = "caf\\udce9"
        known = KnownFailure("test_known", reason=NAME)
        pytestmark = pytest.mark.storeproof(suite=NAME, unobserved=NAME, known_failures=[known])

        @pytest.mark.skip(reason=NAME)
        def test_skipped(provider_db): ...

        @pytest.mark.xfail(reason=NAME)
        def test_xfailed(provider_db): raise ValueError(NAME)

        def test_known(provider_db): raise ValueError(NAME)

        def test_passes(provider_db): assert provider_db
        """,
    )

    run = project.pytest(workers)

    assert (run.exit, run.verdict) == (0, "partial")
    assert run.outcomes() == {"unsupported", "known_failure", "passed"}
    assert {r["reason"] for r in run.results(suite="caf\\udce9")} == {"caf\\udce9", ""}


@pytest.mark.parametrize("command", ["pytest", "storeproof"])
@pytest.mark.parametrize(
    "line",
    ["a = " + "[" * 100_000, "a = " + "{a = " * 100_000, "a." * 100_000 + "a = 1"],
    ids=["arrays", "tables", "keys"],
)
def test_a_file_that_is_nested_too_deeply(project, command, line):
    project.write("tests/pytest.ini", "[pytest]")  # Or pytest would parse the file before we can.
    project.configure(line)

    run = project.pytest("tests") if command == "pytest" else project.storeproof("providers")

    assert (run.exit != 0, "bad-config" in run.output, "Traceback" in run.output) == (
        True,
        True,
        False,
    )
