"""Each folder of `released/` has the files that its commit wrote, for the tests beside it."""

import json
import shutil
from pathlib import Path

import pytest

from storeproof.mutation.model import load_mutants

RELEASED = Path(__file__).with_name("released")
SOURCE = (RELEASED / "test_words.py.txt").read_text(encoding="utf-8")


@pytest.fixture(params=["cb60eda", "07cf638"])
def stored(request):
    return RELEASED / request.param


@pytest.fixture
def words(project, stored):
    project.configure('baseline = "baseline.json"')
    project.env(CI="true")
    project.write("test_words.py", SOURCE)
    shutil.copy(stored / "baseline.json", project.path)
    return project


def edit(words, old, new):
    assert old in SOURCE
    words.write("test_words.py", SOURCE.replace(old, new))


def assert_opens_whole(project, file):
    stored, run = json.loads(file.read_bytes()), project.storeproof("check", file)

    assert (run.exit, run.verdict) == (0, "pass")
    for part in "providers", "results":
        for old, new in zip(stored[part], run.record[part], strict=True):
            assert old.items() <= new.items()
    page = (project.path / "storeproof-report/matrix.html").read_text("utf-8")
    assert stored["results"][0]["enrolment"] in page


def test_the_baseline_passes_on_unchanged_code(words):
    assert words.pytest().verdict == "pass"


@pytest.mark.parametrize(
    ("old", "new", "codes"),
    [
        ("word in store and ", "", {"edited-clause"}),
        ("[1, 2]", "[1]", {"edited-clause", "new-gap"}),
        ('"memory", "files"', '"memory"', {"lost-cell"}),
    ],
)
def test_the_baseline_catches_what_it_caught(words, old, new, codes):
    edit(words, old, new)

    assert words.pytest().codes == codes


@pytest.mark.parametrize(("old", "new"), [('["a", ""]', "[]"), ('{"x"}', "()")])
def test_once_accepted_again_it_catches_emptied_data(words, old, new):
    words.pytest()
    assert "accepted" not in words.storeproof("baseline").output
    edit(words, old, new)

    assert words.pytest().codes == {"edited-clause"}


def test_the_record_opens_whole_and_passes_either_baseline(words, stored):
    for _ in "the stored baseline", "a new one":
        assert_opens_whole(words, stored / "record.json")
        words.pytest()
        assert words.storeproof("baseline").exit == 0


def test_a_baseline_can_be_made_from_the_record(words, stored):
    assert words.storeproof("baseline", stored / "record.json").exit == 0

    made, old = (json.loads((f / "baseline.json").read_bytes()) for f in (words.path, stored))
    plain = old["enrolments"][1]
    plain["clauses"] = {"test_reads": ""}
    plain.pop("data", None)
    assert made["enrolments"] == old["enrolments"]


def test_the_record_merges_with_a_new_one(words, stored):
    words.pytest("--storeproof-out=new")

    assert words.storeproof("check", stored / "record.json", "new").verdict == "pass"


@pytest.fixture
def bank(project):
    """An existing suite, with a skipped case and two statements that had one mutant."""
    app = "[tool.storeproof.app]", 'env = { DATABASE = "{dsn}" }'
    project.configure('baseline = "bank-baseline.json"', *app)
    project.env(CI="true")
    for name in "bank.py", "test_bank.py":
        shutil.copy(RELEASED / f"{name}.txt", project.path / name)
    for name in "bank-baseline.json", "storeproof-accepted.toml":
        shutil.copy(RELEASED / "07cf638" / name, project.path)
    return project


def test_an_existing_suites_record_and_baseline(bank):
    record = RELEASED / "07cf638/bank-record.json"
    assert_opens_whole(bank, record)
    tests = (bank.path / "test_bank.py").read_text()

    bank.write("test_bank.py", tests.replace("== 10", "> 9"))
    assert bank.storeproof("run").verdict == "pass"
    assert bank.storeproof("check", record, "storeproof-report").verdict == "pass"

    bank.write("test_bank.py", tests.replace("[1, 2, ", "[1, ").replace("test_total", "total"))
    assert bank.storeproof("run").codes == {"lost-cell", "new-gap"}


def test_accepted_mutants_stay_accepted_and_can_be_tried_alone(bank):
    old = load_mutants(RELEASED / "07cf638")
    [skipped] = (mutant for mutant in old.mutants if mutant.operator == "skip_write")

    assert bank.storeproof("mutate", "--fail-on-new").exit == 0
    assert len(load_mutants(bank.path / "storeproof-report").mutants) == len(old.mutants) + 3

    bank.storeproof("mutate", "--only", skipped.id)
    found = load_mutants(bank.path / "storeproof-report").mutants
    assert sorted((one.line, one.operator) for one in found) == [(n, "skip_write") for n in (2, 3)]
