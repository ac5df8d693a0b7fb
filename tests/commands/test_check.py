"""Several CI jobs, merged."""

import json
import shutil

import pytest
from click.testing import CliRunner

from storeproof.cli import main
from tests.support.names_project import NamesProject


@pytest.fixture(scope="module")
def made():
    return {}


@pytest.fixture
def names(project, postgres, made):
    """Two shards that cover everything between them, one clause's cases included."""
    names = NamesProject(project, 'require = ["postgres"]')
    names.fix_search()
    names.env(STOREPROOF_POSTGRES=postgres, GITHUB_SHA="1" * 40)
    for job, tests in (
        ("one", "sqlite or test_search_ignores_case[postgres-A]"),
        ("two", "not sqlite"),
    ):
        if job not in made:
            deselect = "tests/test_names.py::TestSql::test_search_ignores_case[postgres-"
            arguments = ["--deselect", deselect + ("a]" if job == "one" else "A]"), "-k", tests]
            run = names.pytest(
                *arguments, "--storeproof-gate=shard", f"--storeproof-out={job}", out=job
            )
            assert (run.exit, run.verdict) == (0, "partial")
            made[job] = json.dumps(run.record)
        names.write(f"{job}/record.json", made[job])
    return names


def check(names, *jobs):
    done = CliRunner().invoke(main, ["check", *jobs, "--out", "all"], catch_exceptions=False)
    record = json.loads((names.path / "all/record.json").read_text())
    assert (done.exit_code == 0) == (record["verdict"] == "pass")
    return {problem["code"] for problem in record["problems"]}


def test_shards_that_cover_everything_pass(names):
    assert check(names, "one", "two") == set()
    assert "| postgres (required) | ran | PostgreSQL" in (names.path / "all/matrix.md").read_text()


def test_a_job_left_out_or_missing_fails(names):
    assert "not-run" in check(names, "one")
    assert check(names, "one", "two", "three") == {"missing-record"}


def test_a_failure_in_any_job_wins(names):
    names.edit("app/stores.py", ".ilike(", ".like(")
    names.pytest("--storeproof-out=three", "-n2")

    assert check(names, "one", "two", "three") == {"clause-failed"}
    assert check(names, "three", "one", "two") == {"clause-failed"}


def test_a_record_of_another_commit_or_other_clauses_fails(names):
    names.write("three/record.json", (names.path / "one/record.json").read_text())
    names.edit("three/record.json", "1" * 40, "2" * 40)
    assert check(names, "one", "two", "three") == {"mismatched-records"}

    names.start_search_with("assert store")
    names.pytest("--storeproof-out=three")
    assert check(names, "one", "two", "three") == {"mismatched-records"}


def test_agree_holds_across_jobs(project):
    test = "def test_it(provider_db, agree): agree(provider_db.provider)"
    marker = "@pytest.mark.storeproof(providers=['memory', 'files'])"
    project.write("test_it.py", "import pytest", marker, test)
    for job in "memory", "files":
        assert (
            project.pytest("-k", job, "--storeproof-gate=shard", f"--storeproof-out={job}").exit
            == 0
        )

    assert check(project, "memory", "files") == {"disagreement"}


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[: len(text) // 2],
        lambda text: "",
        lambda text: '{"name": "some other file"}',
        lambda text: '{"format": 1, "verdict": "pass"}',
        lambda text: text.replace('"format": 2', '"format": 3'),
        lambda text: text.replace('"passed"', '"splendid"'),
        lambda text: json.dumps(json.loads(text) | {"results": json.loads(text)["results"][:3]}),
        lambda text: '{"format": 1, "x": ' + "[" * 100_000,
    ],
    ids=[
        "cut",
        "empty",
        "foreign",
        "hollow",
        "newer",
        "unknown-outcome",
        "results-removed",
        "deep",
    ],
)
def test_a_damaged_record_is_refused(names, damage):
    names.write("three/record.json", damage((names.path / "one/record.json").read_text()))

    assert check(names, "one", "two", "three") == {"bad-record"}


def test_an_oversized_record_is_refused_unread(names):
    shutil.copytree(names.path / "one", names.path / "three")
    with open(names.path / "three/record.json", "ab") as file:
        file.truncate(257 << 20)

    assert check(names, "one", "two", "three") == {"bad-record"}
    assert "limit of 256 MB" in (names.path / "all/matrix.md").read_text()


def test_a_jobs_record_is_never_overwritten(names, made):
    CliRunner().invoke(main, ["check", "one", "two", "--out", "one"], catch_exceptions=False)

    assert (names.path / "one/record.json").read_text() == made["one"]
    assert (names.path / "one/merged/matrix.md").is_file()


def test_records_that_are_all_of_an_earlier_commit_fail(names):
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    assert names.run(*git, "init").exit == 0
    assert names.run(*git, "commit", "--allow-empty", "-m", "Later").exit == 0

    assert check(names, "one", "two") == {"mismatched-records"}
