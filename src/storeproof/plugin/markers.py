"""Reads the `storeproof` marker of plain tests."""

from functools import cached_property
from pkgutil import resolve_name
from typing import Any

import pytest

from storeproof.config import Project
from storeproof.coverage_gate.record import Key
from storeproof.declarations.enrolment import EnrolmentSpec
from storeproof.declarations.suite import SQL
from storeproof.integrations.alembic import alembic
from storeproof.plugin.target import target_of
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

    def declare(self, test: pytest.Function, module: str) -> EnrolmentSpec:
        given = _arguments(test)
        suite = str(given.get("suite") or test.path.stem)
        spec = EnrolmentSpec(Key(suite, test.path.name, module), plain=True)
        self._read[id(spec)] = given
        for name in sorted(given.keys() - DEFAULTS.keys()):
            cause = f"has a storeproof marker with an unknown argument, {name}."
            spec.refuse("bad-declaration", cause, choices(name, DEFAULTS))
        if any(mark.args for mark in test.iter_markers("storeproof")):
            cause = "has a storeproof marker with a positional argument."
            spec.refuse("bad-declaration", cause, 'Name it, as in suite="Accounts".')
        fallback = {} if "schema" in given else {"schema": self._default_schema}
        spec.read(DEFAULTS | fallback | given, self._registry)
        spec.add_test(test.getmodpath(), test.function, test.cls)
        return spec

    def reread(self, item: pytest.Item) -> None:
        """Refuses a marker that came after the test was crossed with its providers."""
        target = target_of(item)
        if target and target.spec.plain:
            if self._read[id(target.spec)] != _arguments(item):
                cause = "gets a storeproof marker from a hook or a parameter, which is too late."
                cure = "Mark the test or its module, or set `schema` in [tool.storeproof]."
                target.spec.refuse("bad-declaration", cause, cure)

    @cached_property
    def _default_schema(self) -> object:
        name = self._project.config.schema
        if name is None or ":" not in name:
            return name and alembic(self._project.root / name)
        try:
            return resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            pytest.fail(
                f"bad-config: `schema` in [tool.storeproof] cannot be imported: {error}.\n"
                '  Write it as "package.module:name", or give the path of alembic.ini.',
                pytrace=False,
            )


def _arguments(node: pytest.Item) -> dict[str, Any]:
    """Of every marker on the test, its class and its module. The nearest wins."""
    marks = reversed(list(node.iter_markers("storeproof")))
    return {name: value for mark in marks for name, value in mark.kwargs.items()}
