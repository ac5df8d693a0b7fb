"""Where actors run."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from storeproof.concurrency.threads import Worker
from storeproof.hazards.actor.attempt import Actor
from storeproof.observe.dispatch import own_work
from storeproof.providers.api.base import Provider
from storeproof.providers.api.namespace import Namespace
from storeproof.providers.locks import Locks, Waits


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
    before_fork: Callable[[], Callable[[], set[int]]] = lambda: set
    """Gives what a forked process calls first: see `Work.after_fork`."""

    @property
    def provider(self) -> Provider:
        return self.namespace.provider


class LockMonitor:
    def __init__(self, locks: Locks) -> None:
        self.locks = locks
        self.refusal: Exception | None = None
        """Why the server would not say who waits."""

    @own_work()
    def waits(self, sessions: Collection[int]) -> Waits | None:
        if self.refusal is None:
            try:
                return self.locks.waits(sessions)
            except Exception as error:
                self.refusal = error
        return None
