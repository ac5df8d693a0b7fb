"""Where actors run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from storeproof.concurrency.threads import Worker
from storeproof.hazards.actors import Actor
from storeproof.providers.base import Provider
from storeproof.providers.namespace import Namespace


@dataclass(frozen=True)
class Environment:
    namespace: Namespace
    handles: Callable[[int], list[Any]]
    """Gives each of that many actors its handle."""
    digest: Callable[[], object | None] | None = None
    """Of the database's content, where a change that was no step must be noticed."""
    wrap: Callable[[Actor], Actor] = lambda actor: actor
    """Does for an actor what its framework would do around a request."""
    worker_of: Callable[[object], Worker | None] = lambda handle: None
    """The thread that opened a handle, which may be the only one that can use it."""

    @property
    def provider(self) -> Provider:
        return self.namespace.provider
