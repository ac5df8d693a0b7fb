"""One test's storage, from set-up to clean-up."""

from __future__ import annotations

import inspect
import sys
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import pytest

from storeproof.concurrency.loop import STOP_SECONDS
from storeproof.concurrency.threads import Worker
from storeproof.coverage_gate.agreement import canonical
from storeproof.declarations.handles import Handles
from storeproof.plugin.pytest_private import fixture_definitions
from storeproof.problems import LeakWarning
from storeproof.providers.api.database import Database

if TYPE_CHECKING:
    from storeproof.observe.evidence import Watch
    from storeproof.observe.guard.access import Access
    from storeproof.plugin.target import Target
    from storeproof.providers.api.base import Provider
    from storeproof.providers.api.namespace import Namespace


class Namespaces(Protocol):
    """Where a test's database comes from: a `NamespaceCache`, or an existing suite's own."""

    provider: Provider

    def take(self, schema: object) -> Namespace: ...

    def release(self, schema: object) -> list[str]: ...

    def reset(self, schema: object) -> list[str]: ...


class CaseStorage:
    has_django_database = False
    """Whether Django's test database is known to be within reach, as a lent one is."""

    def __init__(self, request: pytest.FixtureRequest, target: Target, cache: Namespaces) -> None:
        self.target = target
        self.watch: Watch | None = None
        self.also_counts: Callable[[Access], bool] = lambda _: False
        """Says which databases besides `namespace` are on the test's provider."""
        self.agreed: list[str] = []
        self._request = request
        self._cache = cache
        self._schema = _schema(target, request.instance)
        self.namespace = cache.take(self._schema)
        self.db = Database(self.namespace)
        self.handles = self._new_handles()
        self._actors: list[Any] = []
        self._workers: list[tuple[Worker, Handles, Any]] = []
        self._opening = threading.RLock()

    def _new_handles(self) -> Handles:
        return Handles(
            lambda **options: self._request.instance.create(self.db, **options),
            shared=self._cache.provider.in_process,
            awaitable=inspect.iscoroutinefunction(self._request.function),
        )

    def store(self) -> Any:
        return self.open_store(**self._suite_options())

    def open_store(self, **options: Any) -> Any:
        return self._open(self.handles, options)

    def _open(self, handles: Handles, options: dict[str, Any]) -> Any:
        # What `create` does is set-up, also when it is called from the test's body.
        with self._opening, self._unwatched():
            first = self.watch is not None and not self.handles.classes
            if self.watch and first:
                self.watch.check()
            handle = handles.open(options)
            self.handles.classes |= handles.classes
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
            self._actors += [self._open_for_actor(options) for _ in range(len(self._actors), count)]
        return self._actors[:count]

    def _open_for_actor(self, options: dict[str, Any]) -> Any:
        """Opens a handle on a thread that also runs the actor and closes it, as sqlite3 needs."""
        if self._cache.provider.in_process:
            return self.open_store(**options)
        worker, handles = Worker(), self._new_handles()
        opening = worker.submit(lambda: self._open(handles, options))
        self._workers.append((worker, handles, None if opening.exception() else opening.result()))
        return opening.result()

    def worker_of(self, handle: object) -> Worker | None:
        """Gives the thread that opened a handle.

        It gives None if `create` gave several actors one object, since they cannot share a thread.
        """
        workers = [worker for worker, _, opened in self._workers if opened is handle]
        return workers[0] if len(workers) == 1 else None

    def enable_django(self, request: pytest.FixtureRequest) -> None:
        """Enables pytest-django's database if it is lent, or a fixture outside the suite asks."""
        conf = sys.modules.get("django.conf")
        node = request.node
        if conf and conf.settings.configured and fixture_definitions(node, "_django_db_helper"):
            used = (d for name in node.fixturenames for d in fixture_definitions(node, name)[-1:])
            askers = [one.argname for one in used if "db" in one.argnames]
            if self.has_django_database or not all(hasattr(node.cls, name) for name in askers):
                request.getfixturevalue("_django_db_helper")

    def agree(self, value: object) -> None:
        self.agreed.append(canonical(value))

    def close_handles(self) -> None:
        self._actors.clear()
        with self._unwatched(), ExitStack() as closing:
            closing.callback(self.handles.close)
            for worker, handles, _ in self._workers:
                closing.callback(_close_on, worker, handles)
            self._workers.clear()

    def close(self) -> None:
        """Resets the database after the test.

        A rebuild is left to the next test, whose fixtures the schema may rely on.
        """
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


def _close_on(worker: Worker, handles: Handles) -> None:
    """Closes handles on their own thread.

    An actor that outlasted its deadline may still hold the thread.
    """
    is_free = wait([worker.submit(lambda: None)], STOP_SECONDS).done
    closed = worker.submit(handles.close)
    worker.close()
    if is_free:
        closed.result()
        worker.thread.join()


def _schema(target: Target, instance: object) -> object:
    """Gives the test's schema, which in an enrolment may be a function of `db` or a method."""
    schema = target.spec.schema
    if not target.spec.plain and inspect.isfunction(schema):
        if next(iter(inspect.signature(schema).parameters), None) == "self":
            return _Method(type(instance), schema)
    return schema


@dataclass(frozen=True)
class _Method:
    """A `schema` that is a method.

    It is equal from test to test, as a method bound to each test's instance would not be.
    """

    owner: type
    function: Callable[[Any, Database], object]

    def __call__(self, db: Database) -> object:
        return self.function(self.owner(), db)
