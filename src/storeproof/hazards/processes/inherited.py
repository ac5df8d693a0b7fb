"""Parts a forked process from the sockets and threads of its parent."""

import gc
import os
import socket
import stat
import sys
import threading
from collections.abc import Collection
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from storeproof.observe.dispatch import connections, own_work


@own_work()
def part_from_parent(own_sockets: Collection[int], replaced: Collection[int]) -> None:
    """Makes sure that nothing is sent on a parent's socket, and connects again where it can.

    `replaced` has the `id` of each driver's connection whose ORM will open another.
    """
    gc.disable()  # A collection would copy every page, and could close what the parent uses.
    reopened = [one for one in connections() if id(one.raw) not in replaced and not one.is_closed()]
    dead, other_end = socket.socketpair()
    other_end.close()
    for number in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            is_ours = number <= 2 or number in own_sockets or number == dead.fileno()
            if not is_ours and stat.S_ISSOCK(os.fstat(number).st_mode):
                os.dup2(dead.fileno(), number)
    for connection in reopened:
        with suppress(Exception):  # Its first use then fails, and says so.
            connection.reopen()
        connection.session = None
        connection.forget_transaction()
    if threads := sys.modules.get("concurrent.futures.thread"):
        _restart_executors(threads.ThreadPoolExecutor)


def _restart_executors(kind: Any) -> None:
    """Has each executor forget the threads that it had in the parent, which do not exist here."""
    submit = kind.submit

    def submit_here(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if any(not thread.is_alive() for thread in getattr(pool, "_threads", ())):
            pool._threads, pool._work_queue = set(), SimpleQueue()
            pool._idle_semaphore = threading.Semaphore(0)
        return submit(pool, *args, **kwargs)

    kind.submit = submit_here
