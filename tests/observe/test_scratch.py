"""When a file that no audit event showed counts as the run's own."""

import shutil
import time

import pytest

from storeproof.observe.guard import scratch
from storeproof.observe.guard.journal import Journal

TICK = 3 * scratch.CLOCK_TICK_SECONDS


@pytest.fixture
def journal(tmp_path):
    (tmp_path / "journal").mkdir()
    return Journal(str(tmp_path / "journal"))


def test_only_a_file_born_while_the_run_was_unwatched_is_its_own(journal, tmp_path):
    before, during, copied, after = (tmp_path / name for name in "abcd")
    before.write_text("rows")
    born = scratch.birth_time(str(before))
    time.sleep(TICK)
    before.write_text("more rows")
    if born is None or born != scratch.birth_time(str(before)):
        pytest.skip("This file system keeps no time of birth.")
    with scratch.unwatched(journal):
        during.write_text("rows")
        shutil.copy2(before, copied)
        before.write_text("changed, but not born")
    time.sleep(TICK)
    after.write_text("rows")

    made = [scratch.is_made(journal, str(file)) for file in (before, during, copied, after)]
    assert made == [False, True, True, False]


def test_with_no_time_of_birth_only_an_empty_file_is_its_own(journal, tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "birth_time", lambda path: None)
    with scratch.unwatched(journal):
        (tmp_path / "empty").touch()
        (tmp_path / "full").write_text("rows")

    assert scratch.is_made(journal, str(tmp_path / "empty"))
    assert not scratch.is_made(journal, str(tmp_path / "full"))
