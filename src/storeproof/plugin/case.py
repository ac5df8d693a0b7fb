"""One test's storage, from set-up to clean-up."""

from __future__ import annotations

import inspect
import threading
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pytest

from storeproof.coverage_gate.agreement import canonical
from storeproof.declarations.handles import Handles
from storeproof.problems import LeakWarning
from storeproof.providers.database import Database

if TYPE_CHECKING:
    from storeproof.observe.evidence import Watch
    from storeproof.plugin.target import Target
    from storeproof.providers.namespace_cache import NamespaceCache


class CaseStorage:
    def __init__(
        self, request: pytest.FixtureRequest, target: Target, cache: NamespaceCache
    ) -> None:
        self.target = target
        self.watch: Watch | None = None
        self.agreed: list[str] = []
        self._request = request
        self._cache = cache
        self._schema = _schema(target, request.instance)
        self.namespace = cache.take(self._schema)
        self.db = Database(self.namespace)
        self.handles = Handles(
            lambda **options: request.instance.create(self.db, **options),
            shared=cache.provider.in_process,
            awaitable=inspect.iscoroutinefunction(request.function),
        )
        self._actors: list[Any] = []
        self._opening = threading.RLock()

    def store(self) -> Any:
        return self.open_store(**self._suite_options())

    def open_store(self, **options: Any) -> Any:
        # What `create` does is set-up, also when it is called from the test's body.
        with self._opening, self._unwatched():
            first = self.watch is not None and not self.handles.classes
            if self.watch and first:
                self.watch.check()
            handle = self.handles.open(options)
            if self.watch and first and self.watch.before is not None:
                self.watch.before = self.watch.digest()
        return handle

    def fresh_store(self, **options: Any) -> Any:
        if self.watch:
            self.watch.check()
        self._clean(self._cache.reset)
        handle = self.open_store(**options)
        if self.watch and self.watch.before is not None:
            self.watch.before = self.watch.digest()
        return handle

    def actors(self, count: int) -> list[Any]:
        """What each actor of a race gets: a handle of its own, or in a plain test the Database."""
        if self.target.spec.plain:
            return [self.db] * count
        if len(self._actors) < count:
            uses_store = "store" in self._request.fixturenames
            like = self._request.getfixturevalue("store") if uses_store else None
            options = self.handles.options_of(like)
            options = self._suite_options() if options is None else options
            self._actors += [self.open_store(**options) for _ in range(len(self._actors), count)]
        return self._actors[:count]

    def agree(self, value: object) -> None:
        self.agreed.append(canonical(value))

    def close_handles(self) -> None:
        self._actors.clear()
        with self._unwatched():
            self.handles.close()

    def close(self) -> None:
        """A rebuild is left to the next test, whose fixtures the schema may rely on."""
        for leak in self._clean(self._cache.release):
            message = f"{self._request.node.nodeid} left a transaction open, now ended: {leak}"
            warnings.warn(message, LeakWarning, stacklevel=1)

    def _clean(self, reset: Callable[[object], list[str]]) -> list[str]:
        with self._unwatched():
            try:
                self.close_handles()
            finally:
                self.db._forget()
                leaks = reset(self._schema)
        return leaks

    def _suite_options(self) -> dict[str, Any]:
        has_options = hasattr(self._request.cls, "store_options")
        return dict(self._request.getfixturevalue("store_options")) if has_options else {}

    def _unwatched(self) -> AbstractContextManager[None]:
        return self.watch.paused() if self.watch else nullcontext()


def _schema(target: Target, instance: object) -> object:
    """An enrolment's `schema` may be a function of `db`, or a method."""
    schema = target.spec.schema
    if not target.spec.plain and inspect.isfunction(schema):
        if next(iter(inspect.signature(schema).parameters), None) == "self":
            return _Method(type(instance), schema)
    return schema


@dataclass(frozen=True)
class _Method:
    """Equal from test to test, as a method bound to each test's instance would not be."""

    owner: type
    function: Callable[[Any, Database], object]

    def __call__(self, db: Database) -> object:
        return self.function(self.owner(), db)
