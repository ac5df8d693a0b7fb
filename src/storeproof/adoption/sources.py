"""The files of a project, read as text."""

import ast
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

_NOT_SOURCE = ("node_modules", "site-packages", "build", "dist", "__pycache__")
_SHOWCASE = re.compile(r"(docs?|examples?|demos?|samples?|benchmarks?)([_-].*)?")
_TEST_FILE = re.compile(r"(test(?!_storeproof\.).*|.*_tests?)\.py")
_SET_UP_FILES = (
    *(".github/workflows/*.y*ml", ".gitlab-ci.yml", ".circleci/config.yml", "*compose*.y*ml"),
    *("tox.ini", "pytest.ini", "setup.cfg", "pyproject.toml", "Makefile", "[jJ]ustfile"),
    *(".env.*", "env.*", "*.env", "alembic.ini"),
)


class Sources:
    """The Python files in and below the working folder, without docs and examples."""

    def __init__(self) -> None:
        self.everything = {file: read(file) for file in _python_files()}
        self.code = {
            file: text
            for file, text in self.everything.items()
            if not (len(file.parts) > 1 and _SHOWCASE.fullmatch(file.parts[0]))
        }
        if not any(map(self._has_tests, self.code)):
            self.code = self.everything

    @cached_property
    def has_tests(self) -> bool:
        return any(map(self._has_tests, self.code))

    @cached_property
    def test_code(self) -> dict[Path, str]:
        """The tests, their conftests and their helpers."""
        return {file: text for file, text in self.code.items() if is_test_code(file)}

    @cached_property
    def imported(self) -> set[str]:
        """The top-level packages that the code imports."""
        text = "\n".join(self.code.values())
        lines = re.findall(r"(?m)^[ \t]*(?:import +([\w., ]+)|from +(\w+)[\w.]* +import)", text)
        return set(re.findall(r"(?:^|,) *(\w+)", ",".join(map("".join, lines))))

    @cached_property
    def set_up(self) -> str:
        """The text of the files that say how the project is tested and deployed."""
        files = [file for pattern in _SET_UP_FILES for file in sorted(Path().glob(pattern))]
        return "\n".join(read(file) for file in files if file.name != "storeproof.yml")

    def mentions(self, pattern: str) -> bool:
        return any(re.search(pattern, text) for text in self.code.values())

    def trees(self, pattern: str) -> Iterator[tuple[Path, ast.Module]]:
        """Parses the files in which the pattern is found, and leaves out any that is not Python."""
        for file, text in self.code.items():
            if re.search(pattern, text):
                with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # A bad escape in the project is not ours.
                    tree = ast.parse(text)
                    yield file, tree

    def _has_tests(self, file: Path) -> bool:
        if file.name == "test_storeproof.py":
            return False
        is_usual = re.fullmatch(r"(test_.*|.*_test|tests)\.py", file.name)
        has_test = re.search(r"(?m)^\s*(async )?def test", self.everything[file])
        return bool(is_usual or (is_test_code(file) and has_test))


def is_test_code(file: Path) -> bool:
    in_tests = any(part in ("test", "tests", "testing") for part in file.parts[:-1])
    return in_tests or file.name == "conftest.py" or bool(_TEST_FILE.fullmatch(file.name))


def read(file: Path) -> str:
    """Gives a file's text, or a blank if it cannot be read."""
    with suppress(OSError):
        if file.is_file():
            return file.read_text(encoding="utf-8-sig", errors="replace")
    return ""


def _python_files() -> Iterator[Path]:
    for parent, folders, files in os.walk("."):
        folders[:] = sorted(
            name
            for name in folders
            if name[0] != "." and name not in _NOT_SOURCE
            if not os.path.exists(os.path.join(parent, name, "pyvenv.cfg"))
        )
        yield from (Path(parent, name) for name in sorted(files) if name.endswith(".py"))
