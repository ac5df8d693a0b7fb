"""Lets actors on different event loops share asyncio's locks, events and queues."""

import asyncio
import asyncio.mixins
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch


class _Waking(asyncio.Future[Any]):
    def set_result(self, result: Any) -> None:
        super().set_result(result)
        self.get_loop().call_soon_threadsafe(lambda: None)


@contextmanager
def sharing_locks(on_wait: Callable[[object, asyncio.Future[Any]], bool]) -> Iterator[None]:
    """Lets asyncio's locks work across event loops during the block.

    Sharing is safe because actors take turns. asyncio has no public way to allow it.

    `on_wait` is told of each wait that is about to begin, and says whether it is an actor's.
    """
    mixin: Any = vars(asyncio.mixins)["_LoopBoundMixin"]
    bound_loop = mixin._get_loop

    def any_loop(primitive: object) -> Any:
        future = _Waking()
        return (
            SimpleNamespace(create_future=lambda: future)
            if on_wait(primitive, future)
            else bound_loop(primitive)
        )

    with patch.object(mixin, "_get_loop", any_loop):
        yield
