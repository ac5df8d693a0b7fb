import os
from pathlib import Path

import pytest

from storeproof.coverage_gate.record import Record
from storeproof.problems import StoreproofError
from storeproof.report.files import write_report
from storeproof.systems import IS_WINDOWS


@pytest.mark.skipif(IS_WINDOWS, reason="a link takes a privilege")
def test_in_a_read_only_folder_the_old_record_is_emptied_and_a_links_target_kept(
    tmp_path, monkeypatch
):
    def refuse(*arguments, **options):
        raise PermissionError(13, "Permission denied")

    (tmp_path / "record.json").write_text("an old green record")
    (tmp_path / "notes.md").write_text("the user's own")
    (tmp_path / "matrix.md").symlink_to(tmp_path / "notes.md")

    # Permissions would not stop root, which CI runs as.
    with monkeypatch.context() as patched:
        patched.setattr(os, "replace", refuse)
        patched.setattr(Path, "unlink", refuse)
        with pytest.raises(StoreproofError, match=r"Do not rely on \S+matrix\.md,"):
            write_report(tmp_path, Record(verdict="unfinished"))

    assert (tmp_path / "record.json").read_text() == ""
    assert (tmp_path / "notes.md").read_text() == "the user's own"
