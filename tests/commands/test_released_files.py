"""Commit cb60eda wrote the baseline and the record in `released/`, for the tests there."""

import json
import shutil
from pathlib import Path

import pytest

RELEASED = Path(__file__).with_name("released")
SOURCE = (RELEASED / "test_words.py.txt").read_text(encoding="utf-8")


@pytest.fixture
def words(project):
    project.configure('baseline = "baseline.json"')
    project.env(CI="true")
    project.write("test_words.py", SOURCE)
    shutil.copy(RELEASED / "baseline.json", project.path)
    return project


def edit(words, old, new):
    assert old in SOURCE
    words.write("test_words.py", SOURCE.replace(old, new))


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


def test_the_record_opens_whole_and_passes_either_baseline(words):
    stored = json.loads((RELEASED / "record.json").read_bytes())
    for _ in "format 1", "format 2":
        run = words.storeproof("check", RELEASED / "record.json")

        assert (run.exit, run.verdict) == (0, "pass")
        for part in "providers", "results":
            for old, new in zip(stored[part], run.record[part], strict=True):
                assert old.items() <= new.items()
        assert stored["results"][0]["enrolment"] in (
            words.path / "storeproof-report/matrix.html"
        ).read_text("utf-8")
        words.pytest()
        assert words.storeproof("baseline").exit == 0


def test_a_baseline_can_be_made_from_the_record(words):
    assert words.storeproof("baseline", RELEASED / "record.json").exit == 0

    made, stored = (json.loads((f / "baseline.json").read_bytes()) for f in (words.path, RELEASED))
    assert made["enrolments"] == stored["enrolments"]


def test_the_record_merges_with_a_new_one(words):
    words.pytest("--storeproof-out=new")

    assert words.storeproof("check", RELEASED / "record.json", "new").verdict == "pass"
