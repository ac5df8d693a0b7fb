"""Daemon threads, which Python does not wait for at exit, so a hung driver cannot hang the run."""

import threading
from _thread import allocate_lock, start_new_thread
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from storeproof import realtime

T = TypeVar("T")
_Inbox = SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]


def start_daemon(work: Callable[[], object], name: str) -> threading.Thread:
    """Starts a thread with a copy of the caller's context variables."""
    run = partial(copy_context().run, work)
    thread = threading.Thread(target=run, name=f"storeproof-{name}", daemon=True)
    thread.start()
    return thread


class UnlistedThread:
    """A thread that the `threading` module does not know of, for work that lasts the whole run.

    A conftest may call gevent's `patch_all`, which breaks the import locks if `threading` lists any
    thread but the main one.
    """

    def __init__(self) -> None:
        self._stopping, self._ended = allocate_lock(), allocate_lock()
        self._stopping.acquire()
        self._ended.acquire()

    def start(self, work: Callable[[], object]) -> None:
        def run() -> None:
            try:
                work()
            finally:
                self._ended.release()

        start_new_thread(copy_context().run, (run,))

    def is_stopped_within(self, seconds: float) -> bool:
        """Waits on the thread itself, and gives True as soon as `stop` is called."""
        return self._stopping.acquire(timeout=seconds)

    def stop(self, seconds: float) -> None:
        self._stopping.release()
        self._ended.acquire(timeout=seconds)


def spawn(work: Callable[[], T]) -> Future[T]:
    with DaemonExecutor() as executor:
        return executor.submit(work)


class DaemonExecutor(ThreadPoolExecutor):
    """An executor with no limit on its threads, whose jobs keep their caller's context variables.

    It reuses idle threads, for the sake of stores that keep a connection for each. It subclasses
    ThreadPoolExecutor only because asyncio takes nothing else as a default executor.
    """

    def __init__(self) -> None:
        self._inboxes: list[_Inbox] = []
        self._idle = SimpleQueue[_Inbox]()
        self._lock = threading.Lock()

    def submit(self, job: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        with self._lock:
            if self._idle.empty():
                self._inboxes.append(inbox := _Inbox())
                start_daemon(partial(self._serve, inbox), "job")
            else:
                inbox = self._idle.get()
        done: Future[T] = Future()
        inbox.put((partial(copy_context().run, job, *args, **kwargs), done))
        return done

    def shutdown(self, wait: bool = False, *, cancel_futures: bool = False) -> None:
        """Tells the threads to end after their jobs, and does not wait for them."""
        for inbox in self._inboxes:
            inbox.put(None)

    def _serve(self, inbox: _Inbox) -> None:
        for job, done in iter(inbox.get, None):
            report: Callable[[], object] = done.cancelled
            if done.set_running_or_notify_cancel():
                try:
                    report = partial(done.set_result, job())
                except BaseException as error:
                    report = partial(done.set_exception, error)
            # First, so that a caller's next job finds this thread idle.
            self._idle.put(inbox)
            report()


class Worker:
    """One thread that runs jobs in turn, each with its caller's context variables."""

    def __init__(self) -> None:
        self._inbox = _Inbox()
        self.thread = start_daemon(self._serve, "handle")

    def submit(self, job: Callable[[], T]) -> Future[T]:
        done: Future[T] = Future()
        self._inbox.put((partial(copy_context().run, job), done))
        return done

    def close(self) -> None:
        self._inbox.put(None)

    def _serve(self) -> None:
        for job, done in iter(self._inbox.get, None):
            try:
                done.set_result(job())
            except BaseException as error:
                done.set_exception(error)


def poll_while(look: Callable[[], T], seconds: float, max_pause: float = 0.03) -> T:
    """Calls `look` until its result is false or the time is up, and gives the last result."""
    deadline, pause = realtime.perf_counter() + seconds, max_pause / 32
    while (seen := look()) and realtime.perf_counter() < deadline:
        realtime.sleep(pause)
        pause = min(pause * 2, max_pause)
    return seen
