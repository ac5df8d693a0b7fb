"""A condition variable that both threads and asyncio tasks can wait for."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass


class Condition(threading.Condition):
    def __init__(self) -> None:
        super().__init__()
        self.tasks: list[tuple[Callable[[], bool], Future[None]]] = []

    def notify_all(self) -> None:
        super().notify_all()
        for task in [task for task in self.tasks if task[0]()]:
            self.tasks.remove(task)
            if task[1].set_running_or_notify_cancel():
                task[1].set_result(None)


@dataclass(frozen=True)
class Until:
    """A wait for `is_over`. Called, it blocks the thread. Awaited, it leaves the loop running."""

    condition: Condition
    is_over: Callable[[], bool]

    def __call__(self) -> None:
        with self.condition:
            self.condition.wait_for(self.is_over)

    async def awaited(self) -> None:
        over: Future[None] = Future()
        with self.condition:
            if self.is_over():
                return
            self.condition.tasks.append((self.is_over, over))
        await asyncio.wrap_future(over)
