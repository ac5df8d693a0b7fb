import json
import shutil

import pytest
from click.testing import CliRunner

from storeproof.cli import main
from tests.support.names_project import NamesProject


def accept():
    return CliRunner().invoke(main, ["baseline"], catch_exceptions=False)


@pytest.fixture
def names(project):
    names = NamesProject(project, 'baseline = "ci/baseline.json"')
    names.env(CI="true")
    assert names.pytest().codes == {"missing-baseline"}
    assert accept().exit_code == 0
    names.file = names.path / "ci/baseline.json"
    return names


def test_formatting_moves_and_added_coverage_pass(names):
    names.file.write_bytes(b"\xef\xbb\xbf" + names.file.read_bytes().replace(b"\n", b"\r\n"))
    names.start_search_with('"""Now with a docstring."""', "# And a comment.")
    names.edit("suite.py", 'store.add("Ada")', "store.add(\n'Ada',\n)")
    names.append("suite.py", "")
    names.edit(
        "suite.py", "    @clause", "    def test_new(self, store): store.add('x')\n\n    @clause"
    )
    names.edit("tests/test_names.py", '["memory"]', '["memory", "files"]')
    (names.path / "tests/new").mkdir()
    shutil.move(names.path / "tests/test_names.py", names.path / "tests/new")

    run = names.pytest()

    assert (run.exit, run.verdict) == (0, "pass")


def test_an_edit_fails_until_it_is_accepted(names):
    names.edit(
        "suite.py", 'store.starting(prefix) == ["Ada"]', "store.starting(prefix) is not None"
    )
    names.edit("tests/test_plain.py", "def test_adds", "def test_other")

    run = names.pytest()
    assert (run.exit, run.codes) == (1, {"edited-clause", "lost-cell"})
    assert all(s in run.output for s in ["NameSuite SEARCH", "test_adds (removed)"])

    assert "accepted edited-clause" in accept().output
    assert names.pytest().verdict == "pass"


def test_a_laptop_does_not_give_up_the_cells_of_providers_that_it_lacks(names):
    pinned = json.loads(names.file.read_text())
    pinned["enrolments"][1]["providers"]["postgres"] = {}
    names.file.write_text(json.dumps(pinned))

    assert names.pytest().codes == {"lost-cell"}
    assert accept().exit_code == 0

    assert json.loads(names.file.read_text()) == pinned


def test_neither_a_partial_run_nor_a_damaged_file_is_written_over(names):
    good = names.file.read_text()
    for damaged in good[:50], good.replace('"format": 3', '"format": 4'), "[]":
        names.file.write_text(damaged)
        assert "bad-baseline" in accept().output
        assert names.file.read_text() == damaged
    assert names.pytest("--storeproof-gate=local").exit == 1

    names.file.write_text(good)
    names.pytest("-k", "memory")
    assert "incomplete-record" in accept().output
    assert names.file.read_text() == good
