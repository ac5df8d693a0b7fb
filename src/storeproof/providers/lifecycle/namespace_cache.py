"""A worker's namespaces on one provider."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from storeproof.observe.dispatch import own_work
from storeproof.observe.guard.access import KnownDatabases
from storeproof.observe.guard.guard import Guard
from storeproof.observe.guard.journal import Server, ServerObjects
from storeproof.observe.locations import Location, location_in_text
from storeproof.providers.api.base import Provider
from storeproof.providers.api.namespace import Namespace
from storeproof.providers.lifecycle.copy_store import Copies
from storeproof.providers.lifecycle.schema import apply_schema
from storeproof.providers.sql.namespace import SqlNamespace
from storeproof.providers.sql.provider import SqlProvider

MAX_NAMESPACES = 8
MAX_CONNECTED = 2
"""Namespaces that keep their connections: many workers share the server's limit."""


class NamespaceCache:
    """Keeps a namespace per schema, so that a schema runs once in whatever order tests come."""

    def __init__(
        self,
        provider: Provider,
        new_name: Callable[[], str],
        guard: Guard | None = None,
        before_run: ServerObjects | None = None,
        shared_folder: Path | None = None,
    ) -> None:
        """`shared_folder` is the same for all of a run's workers, and may not exist yet.

        Whoever gives one drops its `shared_templates` when all of them have ended.
        """
        self.provider = provider
        self._guard = guard or Guard(KnownDatabases())
        self._before_run = before_run
        self._new_name = new_name
        self._capacity = 1 if provider.settings.disposable else MAX_NAMESPACES
        self._built: dict[object, Namespace] = {}
        self._unchecked: set[object] = set()
        self._spare: list[Namespace] = []
        self._last: Namespace | None = None
        self._homes: dict[object, Namespace] = {}
        """Where each schema was built. A function may have given that address to its process."""
        self._cleanup = ExitStack()
        self._copies = (
            Copies(provider, shared_folder) if isinstance(provider, SqlProvider) else None
        )

    @own_work()
    def take(self, schema: object) -> Namespace:
        """A namespace in the state that `schema` builds."""
        if schema in self._unchecked and schema in self._built:
            self.release(schema)
        self._unchecked.discard(schema)
        namespace = self._built.pop(schema, None) or self._empty_namespace(schema)
        if namespace.needs_build:
            try:
                self._build(schema, namespace)
            except BaseException:
                self._spare.append(namespace)
                raise
        if namespace is not self._last:
            self._last = namespace
            for idle in list(self._built.values())[: 1 - MAX_CONNECTED]:
                idle.close_idle()
        self._built[schema] = namespace
        return namespace

    def reset(self, schema: object) -> list[str]:
        """Restores the built state now, for a test that goes on."""
        leaks = self.release(schema)
        self.take(schema)
        return leaks

    @own_work()
    def release(self, schema: object) -> list[str]:
        """Cleans up after a test. What that cannot undo, `take` builds again."""
        try:
            return self._built[schema].reset()
        except BaseException:
            self._spare.append(self._built.pop(schema))
            raise

    def expect_changes(self) -> None:
        """Has each namespace reset again before its next test, since code ran outside any test."""
        self._unchecked = {schema for schema, one in self._built.items() if not one.needs_build}

    @own_work()
    def close(self) -> None:
        with self._cleanup:
            if self._copies:
                self._copies.close()

    def _build(self, schema: object, namespace: Namespace) -> None:
        populate = partial(apply_schema, schema, namespace, self._guard)
        if self._copies and isinstance(namespace, SqlNamespace) and schema is not None:
            self._copies.build(schema, namespace, populate)
            self._homes[schema] = namespace
        else:
            namespace.build(populate)

    def _empty_namespace(self, schema: object) -> Namespace:
        if home := self._homes.get(schema):
            self._built = {key: one for key, one in self._built.items() if one is not home}
            self._spare = [*(one for one in self._spare if one is not home), home]
        if self._spare or len(self._built) >= self._capacity:
            used = self._spare.pop() if self._spare else self._built.pop(next(iter(self._built)))
            used.needs_build = self.provider.has_storage
            return used
        name = self._new_name()
        self.provider.create(name)
        self._cleanup.callback(self.provider.drop, name)
        namespace = open_namespace(self.provider, name)
        self._cleanup.callback(namespace.close)
        self._guard.databases.lend(namespace, self._server(name))
        return namespace

    def _server(self, name: str) -> Server | None:
        provider, own_name = self.provider, ""
        if isinstance(provider, SqlProvider):
            location, own_name = provider.locate(provider.url(name)), provider.server_name
        elif not provider.has_storage:
            return None
        else:
            address = provider.address()
            location = location_in_text(provider.dsn(name)) or Location(
                provider.settings.name, "", address.host or "", address.port or 0
            )
        return Server(location, self._before_run, provider.settings.dedicated, own_name)


def open_namespace(provider: Provider, name: str) -> Namespace:
    if isinstance(provider, SqlProvider):
        return SqlNamespace(provider, name)
    return Namespace(provider, name)
