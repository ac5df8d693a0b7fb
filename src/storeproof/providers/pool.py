"""A worker's namespaces on one provider."""

from collections.abc import Callable
from contextlib import ExitStack

from storeproof.providers.base import Provider
from storeproof.providers.schema import apply_schema
from storeproof.providers.workspace import Workspace

MOST = 8
MOST_CONNECTED = 2
"""Workspaces that keep their connections: many workers share the server's limit."""


class Pool:
    """Keeps a namespace per schema, so that a schema runs once in whatever order tests come."""

    def __init__(self, provider: Provider, new_name: Callable[[], str]) -> None:
        self.provider = provider
        self._new_name = new_name
        self._most = 1 if provider.settings.disposable else MOST
        self._built: dict[object, Workspace] = {}
        self._unchecked: set[object] = set()
        self._spare: list[Workspace] = []
        self._last: Workspace | None = None
        self._cleanup = ExitStack()

    def take(self, schema: object) -> Workspace:
        """A workspace in the state that `schema` builds."""
        if schema in self._unchecked and schema in self._built:
            self.release(schema)
        self._unchecked.discard(schema)
        workspace = self._built.pop(schema, None) or self._vacant()
        if workspace.needs_build:
            try:
                workspace.build(lambda: apply_schema(schema, workspace))
            except BaseException:
                self._spare.append(workspace)
                raise
        if workspace is not self._last:
            self._last = workspace
            for idle in list(self._built.values())[: 1 - MOST_CONNECTED]:
                idle.rest()
        self._built[schema] = workspace
        return workspace

    def reset(self, schema: object) -> list[str]:
        """Restores the built state now, for a test that goes on."""
        leaks = self.release(schema)
        self.take(schema)
        return leaks

    def release(self, schema: object) -> list[str]:
        """Cleans up after a test. What that cannot undo, `take` builds again."""
        try:
            return self._built[schema].reset()
        except BaseException:
            self._spare.append(self._built.pop(schema))
            raise

    def expect_changes(self) -> None:
        """Code has run outside any test, so each workspace is reset again before its next one."""
        self._unchecked = {schema for schema, one in self._built.items() if not one.needs_build}

    def close(self) -> None:
        self._cleanup.close()

    def _vacant(self) -> Workspace:
        if self._spare or len(self._built) >= self._most:
            used = self._spare.pop() if self._spare else self._built.pop(next(iter(self._built)))
            used.needs_build = True
            return used
        namespace = self._new_name()
        self.provider.create(namespace)
        self._cleanup.callback(self.provider.drop, namespace)
        workspace = self.provider.open(namespace)
        self._cleanup.callback(workspace.close)
        return workspace
