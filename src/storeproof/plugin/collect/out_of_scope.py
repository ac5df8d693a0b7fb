"""The tests that a project leaves out on purpose: `out_of_scope` in its configuration."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import pytest

from storeproof.config import Project
from storeproof.problems import Problem, problem

MARK = "mark:"


class OutOfScope:
    def __init__(self, project: Project) -> None:
        self._root = project.root
        self._marks: dict[str, str] = {}
        self._paths: dict[Path, str] = {}
        self._unknown: list[str] = []
        for key, reason in project.config.out_of_scope.items():
            name = key.strip().replace("\\", "/")
            path = Path(os.path.normpath(project.root / name))
            if name.startswith(MARK):
                self._marks[name.removeprefix(MARK).strip()] = reason
            elif os.path.exists(path) and not project.root.is_relative_to(path):
                self._paths[path] = reason
            else:
                self._unknown.append(key)

    def reason(self, file: Path | str, marks: Iterable[pytest.Mark] = ()) -> str:
        """Gives the project's reason, or a blank for a file or a test that is in scope."""
        for mark in marks if self._marks else ():
            if mark.name in self._marks:
                return self._marks[mark.name]
        paths = self._paths.items()
        return next((why for path, why in paths if (self._root / file).is_relative_to(path)), "")

    def problems(self) -> Iterator[Problem]:
        for key in self._unknown:
            yield problem(
                "stale-exemption",
                f"`out_of_scope` names {key!r}, which is no file or folder below {self._root}.",
                'Remove or correct it. It takes no patterns; for single tests, use "mark:NAME".',
            )
