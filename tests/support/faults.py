"""Shows that a suite catches the faults planted in a module of enrolments.

Each enrolment in that module names, in `caught_by`, the clauses that must fail on it. Only those
are run, in a pytest process of their own, so that they stay out of this project's matrix.

A clause must fail by an assertion or by an error of the contract. An error of Python or of a driver
may come from a typo in the plant, so it counts only if the plant names it in `fails_with`.
"""

import builtins
import re
import runpy
from dataclasses import dataclass
from pathlib import Path

import pytest
import sqlalchemy.exc

from storeproof.declarations.suite import DEFINED
from tests.support.shared_runs import run_once, selected

CONFTEST = """
    def pytest_collection_modifyitems(items):
        chosen = [item for item in items if item.cls.__name__ in {names!r}]
        items[:] = [i for i in chosen if i.extra_keyword_matches & set(i.cls.caught_by)]
"""
_ERRORS = {name for name in (*dir(builtins), *dir(sqlalchemy.exc)) if name.endswith("Error")}
_SUSPECT_ERRORS = _ERRORS - {"AssertionError"} | {"StoreproofError"}


@dataclass(frozen=True)
class Plant:
    module: Path
    enrolment: str
    caught_by: tuple[str, ...]
    fails_with: tuple[str, ...] = ()


def each_plant(module, count):
    """Parametrises `plant`. `count` is how many faults the module plants."""
    before = set(DEFINED)
    classes = runpy.run_path(str(module), run_name="planted")
    # Otherwise this project's own gate would expect them to run.
    for cls in [cls for cls in DEFINED if cls not in before and cls.__module__ == "planted"]:
        del DEFINED[cls]
    plants = [
        Plant(module, name, tuple(cls.caught_by), tuple(getattr(cls, "fails_with", ())))
        for name, cls in classes.items()
        if name.startswith("Test") and hasattr(cls, "caught_by")
    ]
    assert len(plants) == count
    return pytest.mark.parametrize("plant", plants, ids=lambda plant: plant.enrolment)


def assert_caught(request, plant):
    def start():
        project = request.getfixturevalue("project")
        names = [one.enrolment for one in selected(request, "plant") if one.module == plant.module]
        project.write("conftest.py", CONFTEST.format(names=names))
        project.write("test_planted.py", plant.module.read_text(encoding="utf-8"))
        return project.pytest("--tb=line")

    run = run_once(request, f"{plant.module.parent.name}-{plant.module.stem}", start)

    assert run.codes <= {"clause-failed", "not-run", "nothing-ran"}, run.output
    for clause in plant.caught_by:
        where = {"enrolment": plant.enrolment, "clause": clause}
        outcomes = {one["outcome"] for one in run.clauses(**where)}
        assert outcomes - {"unavailable"} == {"failed"}, clause
        for result in run.clauses(**where, outcome="failed"):
            assert is_caught(result["reason"], plant.fails_with), (clause, result["reason"])


def is_caught(reason, fails_with=()):
    """An assertion's message may quote the error of an actor, so all of the reason is searched."""
    named = set(re.findall(r"(?:^|\b(?=\w+Error[(:]))(\w+Error)", reason))
    is_in_body = not reason.startswith(("in set-up", "in clean-up"))
    return is_in_body and named & _SUSPECT_ERRORS <= set(fails_with)
