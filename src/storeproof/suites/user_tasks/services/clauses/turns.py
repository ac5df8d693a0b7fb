"""Every order of some actors' store calls.

`interleave` also switches between a store's statements, which leaves too many orders to try them
all. A store's own suite shows that its calls are atomic, so here a whole call is one turn.
"""

import threading
from collections.abc import Callable
from typing import Any

from storeproof.hazards.interleave.orders import Turn


class Announced:
    """Stands for a store, and gives the name of each call to `announce` before it makes it."""

    def __init__(self, store: object, announce: Callable[[str], None]) -> None:
        self._store = store
        self._announce = announce

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            self._announce(name)
            return getattr(self._store, name)(*args, **kwargs)

        return call


class Turns:
    """Lets one actor go at a time: first as `beginning` says, and then the lowest that can."""

    def __init__(self, count: int, beginning: list[int]) -> None:
        self.taken: list[Turn] = []
        self.calls: list[str] = []
        self._beginning = beginning
        self._running = count
        self._waiting: dict[int, str] = {}
        self._changed = threading.Condition()

    def wait(self, actor: int, call: str) -> None:
        with self._changed:
            self._waiting[actor] = call
            self.leave()
            self._changed.wait_for(lambda: actor not in self._waiting)

    def leave(self) -> None:
        with self._changed:
            self._running -= 1
            if self._running or not self._waiting:
                return
            wanted = self._beginning[len(self.taken) :][:1]
            chosen = next(one for one in [*wanted, *sorted(self._waiting)] if one in self._waiting)
            shape = tuple(sorted(self._waiting.items()))
            self.taken.append(Turn(dict.fromkeys(sorted(self._waiting), 0), chosen, shape))
            self.calls.append(f"{'ABC'[chosen]}.{self._waiting.pop(chosen)}")
            self._running = 1
            self._changed.notify_all()
