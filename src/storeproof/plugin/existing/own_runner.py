"""Finds out whether a project runs its tests with pytest, or with unittest or Django's runner."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

_USUAL_FILES = ["test_*.py", "*_test.py"]


def uses_pytest(config: pytest.Config, root: Path) -> bool:
    """Whether it has a conftest, or settings that tell pytest where its tests or Django's are."""
    if config.getini("python_files") != _USUAL_FILES or config.getini("testpaths"):
        return True
    text = config.inipath.read_text("utf-8", "replace") if config.inipath else ""
    sections = re.findall(r"(?ms)^\[(?:tool[.:])?pytest[\w.]*\]$(.*?)(?=^\[|\Z)", text)
    names_settings = re.search(r"DJANGO_SETTINGS_MODULE|--ds\b", "".join(sections))
    return bool(names_settings) or has_conftest(root)


def collect_unittest_files(config: pytest.Config) -> None:
    """Adds the files that unittest runs, and that pytest would leave out without a word."""
    for pattern in "tests.py", "tests_*.py":
        config.addinivalue_line("python_files", pattern)


def has_conftest(root: Path) -> bool:
    """Looks three folders down, and not into a virtual environment."""
    for parent, folders, files in os.walk(root):
        if "conftest.py" in files:
            return True
        is_last = len(Path(parent).relative_to(root).parts) == 3
        if is_last or "pyvenv.cfg" in files or "conda-meta" in folders:
            folders.clear()
        folders[:] = [name for name in folders if name[0] != "." and name != "node_modules"]
    return False


def discoverable_files(folder: Path) -> Iterator[Path]:
    """Yields the files that unittest's discovery loads from this folder, without loading them."""
    yield from sorted(folder.glob("test*.py"))
    for package in sorted(folder.glob("*/__init__.py")):
        if not package.parent.is_symlink():
            yield package
            yield from discoverable_files(package.parent)
