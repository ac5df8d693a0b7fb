"""Asks the provider about the waits of one order's connections."""

from collections.abc import Collection

from storeproof.observe.dispatch import own_work
from storeproof.providers.locks import Locks, Waits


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
