"""Reads the `storeproof` marker of plain tests."""

from functools import cached_property
from pkgutil import resolve_name
from typing import Any

import pytest

from storeproof.config import Project
from storeproof.coverage_gate.record import Key
from storeproof.declarations.enrolment import ClauseSpec, EnrolmentSpec
from storeproof.declarations.suite import SQL
from storeproof.integrations.alembic import alembic
from storeproof.problems import choices
from storeproof.providers.registry import Registry

DEFAULTS = {
    "suite": None,
    "schema": None,
    "providers": SQL,
    "known_failures": (),
    "unobserved": None,
}


class Markers:
    def __init__(self, project: Project, registry: Registry) -> None:
        self._project = project
        self._registry = registry
        self._read: dict[int, dict[str, Any]] = {}

    def declare(self, test: pytest.Function, module: str, existing: bool = False) -> EnrolmentSpec:
        """Reads a plain test's marker.

        A test of an `existing` suite has the application's database, with its schema.
        """
        given = _arguments(test)
        suite = str(given.get("suite") or test.path.stem)
        spec = EnrolmentSpec(Key(suite, test.path.name, module), plain=True, existing=existing)
        self._read[id(spec)] = given
        for name in sorted(given.keys() - DEFAULTS.keys()):
            cause = f"has a storeproof marker with an unknown argument, {name}."
            spec.refuse("bad-declaration", cause, choices(name, DEFAULTS))
        if any(mark.args for mark in test.iter_markers("storeproof")):
            cause = "has a storeproof marker with a positional argument."
            spec.refuse("bad-declaration", cause, 'Name it, as in suite="Accounts".')
        fallback = {} if "schema" in given or existing else {"schema": self._default_schema}
        spec.read(DEFAULTS | fallback | given, self._registry)
        if existing:
            # Its data may well hold the database's address, which differs from run to run.
            spec.tests[name_of(test)] = ClauseSpec.of(name_of(test), test.function, test.cls, False)
        else:
            spec.add_test(name_of(test), test.function, test.cls)
        return spec

    def route(self, item: pytest.Item, spec: EnrolmentSpec) -> list[str]:
        """The test's providers. A marker from a hook or a parameter may take some away."""
        was, now = dict(self._read[id(spec)]), _arguments(item)
        for arguments in was, now:
            arguments.pop("unobserved", None)
        if was == now:
            return spec.providers
        wanted = spec.provider_names(now.pop("providers", SQL), self._registry)
        was.pop("providers", None)
        if was != now or not wanted or not set(spec.providers).issuperset(wanted):
            cause = "gets a storeproof marker from a hook or a parameter, which is too late."
            cure = (
                "Such a marker can only narrow `providers`, or give `unobserved`. For anything "
                "else, mark the test or its module, or set `schema` in [tool.storeproof]."
            )
            spec.refuse("bad-declaration", cause, cure)
            return spec.providers
        return wanted

    def unobserved(self, item: pytest.Item, spec: EnrolmentSpec) -> str:
        """The reason that excuses this one case from evidence, wherever its marker came from."""
        reason = _arguments(item).get("unobserved")
        is_new = reason is not None and reason != self._read[id(spec)].get("unobserved")
        return spec.reason(reason, "unobserved") if is_new else str(reason or "")

    @cached_property
    def _default_schema(self) -> object:
        return configured_schema(self._project)


def configured_schema(project: Project) -> object:
    name = project.config.schema
    if name is None or ":" not in name:
        return name and alembic(project.root / name)
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        pytest.fail(
            f"bad-config: `schema` in [tool.storeproof] cannot be imported: {error}.\n"
            '  Write it as "package.module:name", or give the path of alembic.ini.',
            pytrace=False,
        )


def name_of(test: pytest.Function) -> str:
    """Gives a test's name, with its classes and without its parameters."""
    classes = [node.name for node in test.listchain() if isinstance(node, pytest.Class)]
    return ".".join([*classes, test.originalname])


def _arguments(node: pytest.Item) -> dict[str, Any]:
    """Merges the arguments of every marker on the test, its class and its module.

    The nearest wins.
    """
    marks = reversed(list(node.iter_markers("storeproof")))
    return {name: value for mark in marks for name, value in mark.kwargs.items()}
