"""Wiring errors that show only in how pytest collects."""

import inspect
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from unittest import TestCase

import pytest

from storeproof import pyproject
from storeproof.coverage_gate.record import Key
from storeproof.coverage_gate.tally import Expected
from storeproof.declarations.enrolment import EnrolmentSpec, SuiteClass
from storeproof.declarations.suite import DEFINED, tests_of
from storeproof.plugin.paths import Paths
from storeproof.plugin.pytest_private import fixture_definitions
from storeproof.problems import Problem, abbreviate, choices, problem

HAZARDS = ("agree", "race", "interleave", "crash", "faulty")


def is_unittest(cls: type | None) -> bool:
    return cls is not None and issubclass(cls, TestCase)


def is_base(cls: SuiteClass) -> bool:
    """Whether the class is there to be subclassed, so that it is no loss if it does not run."""
    heirs = [other for other in DEFINED if other is not cls and cls in other.__mro__]
    create = getattr(cls, "create", None)
    if create and cls.providers:
        return any(getattr(heir, "create", None) is create for heir in heirs)
    return bool(heirs)


def without_create(cls: SuiteClass) -> Iterator[Problem]:
    inherits_clauses = bool(DEFINED[cls]) and not tests_of(cls)
    is_subclass = sum(base in DEFINED for base in cls.__mro__) > 1
    if is_subclass and (
        "providers" in vars(cls) or (inherits_clauses and cls.__name__.startswith("Test"))
    ):
        cause = f"{cls.__name__} looks like an enrolment, but has no `create`, so it never runs."
        yield problem("not-collected", cause, "Define create(self, db) to return the store.")


def refuse_uncollected(cls: SuiteClass, spec: EnrolmentSpec) -> None:
    if is_unittest(cls) or not spec.providers or not spec.tests:
        return
    name = cls.__name__
    if cls.__init__ is not object.__init__ or cls.__new__ is not object.__new__:
        why, cure = "it has a constructor", "Remove __init__ or __new__, and do that in `create`."
    elif inspect.isabstract(cls):
        why, cure = "it is abstract", "Define each of its abstract methods."
    elif not getattr(cls, "__test__", True):
        why, cure = "its __test__ is false", "Remove __test__."
    elif getattr(sys.modules[cls.__module__], name, None) is not cls:
        why, cure = "its name no longer refers to it", "Give each enrolment a name of its own."
    else:
        why = "its name, or that of its tests, is not one that pytest looks for"
        cure = f"Name it as pytest expects, such as Test{name.removeprefix('Test')}."
    spec.refuse("not-collected", f"is an enrolment that pytest passes over: {why}.", cure)


def shadowed_hazards(metafunc: pytest.Metafunc, suite: SuiteClass) -> Iterator[Problem]:
    for name in HAZARDS:
        if name in metafunc.fixturenames and not hasattr(suite, name):
            nearest = fixture_definitions(metafunc.definition, name)[-1:]
            for fixture in nearest:
                home = fixture.func.__module__
                if not home.startswith("storeproof.") and name not in fixture.argnames:
                    yield _shadowed(name, home)


def parametrised_away(item: pytest.Item) -> Iterator[Problem]:
    """Reports a parameter that hides one of a suite's fixtures by having its name."""
    given = getattr(item, "callspec").params  # noqa: B009
    for name in ("store", "open_store", "fresh_store"):
        if name in given:
            yield _shadowed(name, item.path.name)


def _shadowed(name: str, where: str) -> Problem:
    cause = f"In {where}, something else named {name} takes the place of Storeproof's fixture."
    return problem("shadowed-fixture", cause, "Give it another name.")


def unparametrised(
    items: Sequence[pytest.Item], shadowed: Sequence[pytest.Function], has_app: bool
) -> Iterator[Problem]:
    for file in sorted({definition.path.name for definition in shadowed}):
        yield _shadowed("provider_db", file)
    refused = {
        item.cls.__name__: None
        for item in items
        if isinstance(item, pytest.Function) and item.cls and is_unittest(item.cls)
        if "_storeproof" in item.fixturenames or (_has_own_marker(item) and not has_app)
    }
    if refused:
        cause = f"{abbreviate(refused)}: pytest cannot run a unittest.TestCase once per provider."
        cure = "Use `storeproof run`, which starts a process for each. Or remove TestCase."
        yield problem("unittest", cause, cure)


def _has_own_marker(item: pytest.Item) -> bool:
    """Says whether the test or its class is marked.

    A module's marker is for its tests that ask for provider_db, not for all of them.
    """
    marked = item.iter_markers_with_node("storeproof")
    return any(not isinstance(node, pytest.Module) for node, _ in marked)


def ignored_tables(files: Iterable[Path], paths: Paths) -> Iterator[Problem]:
    """Reports each `[tool.storeproof]` that this run does not use.

    A run has one configuration, so tests that have their own would run without its demands.
    """
    folders = {file.parent for file in files}
    tables = (pyproject.nearest_table_below(paths.project, folder) for folder in folders)
    for table in sorted(set(filter(None, tables))):
        cause = f"{table} has a [tool.storeproof] that this run does not use: "
        if paths.table:
            cause += f"the one in {paths.table} counts."
            cure = f"Move its settings there, or run its tests apart, with -c {table}."
        else:
            cause += "none counts, since the run also has tests outside that folder."
            cure = f"Run pytest on {table.parent} alone, or move the table to {paths.root}."
        yield problem("bad-config", cause, cure)


def asserts_disabled() -> Iterator[Problem]:
    if sys.flags.optimize:
        cause = (
            "Python runs with -O or PYTHONOPTIMIZE, so asserts outside test modules are skipped."
        )
        yield problem("asserts-disabled", cause, "Run the tests without it.")


def stray_known_failures(
    everyone: list[EnrolmentSpec], plain: list[EnrolmentSpec], expected: list[Expected]
) -> Iterator[Problem]:
    """Reports known failures that name no test or no case.

    A plain test's marker may be the module's, and so name any test of the module.
    """
    clauses: dict[str, set[str]] = defaultdict(set)
    for spec in plain:
        clauses[spec.key.module].update(test.clause for test in spec.tests.values())
    for spec in plain:
        spec.check_known_clauses(clauses[spec.key.module])
    cases: dict[tuple[Key, str], set[str]] = defaultdict(set)
    for one in expected:
        cases[one.key, one.clause].add(one.case)
    for spec in everyone:
        for failure, _ in spec.known_failures:
            known = cases.get((spec.key, failure.clause))
            if known and failure.case is not None and failure.case not in known:
                cause = (
                    f"{spec.key.enrolment} has a known failure of {failure.clause} "
                    f"for an unknown case, {failure.case}."
                )
                yield problem("unknown-clause", cause, choices(failure.case, known - {""}))
