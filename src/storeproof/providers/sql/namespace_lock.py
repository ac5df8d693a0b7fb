"""Shows `storeproof clean` that a namespace's run is alive, also once its connections are lost."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from filelock import FileLock

from storeproof.concurrency.threads import UnlistedThread
from storeproof.providers.sql.admin import AdminConnection

CHECK_SECONDS = 1
RETAKE_SECONDS = 4
"""How long a live run is given to notice that it has lost its server lock, and take it again."""


class NamespaceLock:
    """A server lock, which is taken again whenever its session is lost, and a file lock.

    The file lock speaks only to this machine, but also for a process that is suspended.
    """

    def __init__(
        self,
        namespace: str,
        holder: AdminConnection,
        ping: str,
        retake: Callable[[], AdminConnection | None],
    ) -> None:
        self._namespace = namespace
        self._file = _file_lock(namespace)
        with suppress(OSError):  # The server lock is enough for a run that keeps going.
            self._file.acquire()
        self._thread = UnlistedThread()
        self._thread.start(lambda: self._keep(holder, ping, retake))

    def release(self) -> None:
        self._thread.stop(RETAKE_SECONDS)
        self._file.release()
        remove_lock_file(self._namespace)

    def _keep(
        self,
        holder: AdminConnection | None,
        ping: str,
        retake: Callable[[], AdminConnection | None],
    ) -> None:
        while not self._thread.is_stopped_within(CHECK_SECONDS):
            if holder is not None:
                try:
                    holder.run(ping)
                    continue
                except Exception:
                    holder.close()
                    holder = None
            with suppress(Exception):  # The server may still be down.
                holder = retake()
        if holder is not None:
            holder.close()


def state_of_run(namespace: str) -> Literal["alive", "dead", "unknown"]:
    """Says by its file lock whether a namespace's run is alive.

    It gives `unknown` for a run on another machine.
    """
    lock = _file_lock(namespace)
    if not Path(lock.lock_file).exists():
        return "unknown"
    try:
        with lock:
            return "dead"
    except TimeoutError:
        return "alive"
    except OSError:
        return "unknown"


def remove_lock_file(namespace: str) -> None:
    with suppress(OSError):
        Path(_file_lock(namespace).lock_file).unlink()


def _file_lock(namespace: str) -> FileLock:
    return FileLock(Path(tempfile.gettempdir(), f"{namespace}.lock"), timeout=0, thread_local=False)
