"""The threads of one iteration's actors: starts them, and leaves none behind."""

import ctypes
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial

from storeproof import realtime
from storeproof.concurrency.loop import STOP_SECONDS
from storeproof.concurrency.threads import spawn, start_daemon
from storeproof.hazards.actor.attempt import NAMES, ActorStopped
from storeproof.hazards.actor.running import RunningActor
from storeproof.hazards.actor.thread_probe import current_line
from storeproof.observe.callers import CALLER, calling
from storeproof.observe.dispatch import own_work
from storeproof.problems import StoreproofError

DEADLINE = 30.0


class ActorThreads:
    def __init__(self, actors: Sequence[RunningActor], deadline: float) -> None:
        __tracebackhide__ = True
        if not isinstance(deadline, int | float) or not 0 < deadline <= threading.TIMEOUT_MAX:
            cause = f"The deadline is {deadline!r}."
            raise StoreproofError("bad-hazard", cause, "Give a number of seconds above 0.")
        self.by_actor: dict[RunningActor, threading.Thread] = {}
        self._jobs: dict[RunningActor, Future[None]] = {}
        self._actors = actors
        self._deadline = deadline
        self._began = realtime.perf_counter()

    @property
    def _end(self) -> float:
        unseen = self._actors[0].unseen
        return self._began + self._deadline + (unseen.seconds if unseen else 0)

    def start(self, actor: RunningActor, act: Callable[[], None], handle: object) -> None:
        def run() -> None:
            CALLER.set(CALLER.get()._replace(actor=actor))
            with suppress(ActorStopped):
                act()

        if worker := actor.environment.worker_of(handle):
            self.by_actor[actor], self._jobs[actor] = worker.thread, worker.submit(run)
        else:
            self.by_actor[actor] = start_daemon(run, "actor")

    def run_here(self, actor: RunningActor, act: Callable[[], None]) -> None:
        """Runs an actor on the caller's thread, while another thread keeps the deadline."""
        __tracebackhide__ = True
        job = self._jobs[actor] = Future()
        self.by_actor[actor] = threading.current_thread()

        def keep_deadline() -> None:
            __tracebackhide__ = True
            try:
                self.join()
            except StoreproofError:
                self.stop()
                if not job.done():
                    end_wait()
                raise

        with _ending_waits(actor) as end_wait:
            keeping = spawn(keep_deadline)
            try:
                with calling(CALLER.get()._replace(actor=actor)), suppress(ActorStopped):
                    act()
            finally:
                job.set_result(None)
        keeping.result()

    def check_deadline(self) -> None:
        __tracebackhide__ = True
        if realtime.perf_counter() < self._end:
            return
        doing = [
            f"actor {_name(self._actors.index(actor))} was {_doing(actor, thread)}"
            for actor, thread in self.by_actor.items()
            if actor in self._alive()
        ]
        raise StoreproofError(
            "deadline",
            f"After {self._deadline:g} seconds, {' and '.join(doing) or 'time was up'}.",
            "Look for a lock that is never released, such as a transaction that the test left "
            "open, or a loop that never ends. If the work is only slow, raise `deadline=`.",
        )

    def join(self) -> None:
        __tracebackhide__ = True
        while alive := self._alive():
            self.check_deadline()
            self._join(alive[0], max(0, self._end - realtime.perf_counter()))

    def _join(self, actor: RunningActor, seconds: float) -> None:
        if actor in self._jobs:
            wait([self._jobs[actor]], seconds)
        else:
            self.by_actor[actor].join(seconds)

    def stop(self) -> None:
        """Ends whatever still runs. Only a wait inside C, as for a Python lock, outlasts this."""
        for actor in self._actors:
            actor.stopped = True
        began = realtime.perf_counter()
        interrupted = False
        while (alive := self._alive()) and (
            spent := realtime.perf_counter() - began
        ) < STOP_SECONDS:
            for step in [step for actor in alive for step in list(actor.in_flight)]:
                if step.connection and step.kind != "rollback":
                    with own_work(), suppress(Exception):
                        alive[0].environment.namespace.locks.cancel(step.connection)
            if spent > STOP_SECONDS / 3 and not interrupted:
                interrupted = True
                for actor in alive:
                    _interrupt(self.by_actor[actor])
            self._join(alive[0], 0.05)
        self.abort_connections()

    def abort_connections(self) -> None:
        """Aborts each actor's connections on a new thread.

        The caller's thread may be running a loop, and a driver may hang.
        """
        for actor in self._actors:
            if count := len(actor.connections):
                start_daemon(actor.abort_connections, "abort").join(STOP_SECONDS * count)

    def _alive(self) -> list[RunningActor]:
        over = {actor for actor, job in self._jobs.items() if job.done()}
        return [a for a, thread in self.by_actor.items() if thread.is_alive() and a not in over]


@contextmanager
def _ending_waits(actor: RunningActor) -> Iterator[Callable[[], None]]:
    """Gives a function that ends this thread's wait for a Python lock.

    Only a signal can, and only on the main thread.

    Not SIGINT, which a shell's background job ignores. Almost nothing else uses SIGURG.
    """
    thread = threading.current_thread()
    if thread is not threading.main_thread() or not hasattr(signal, "SIGURG"):
        yield lambda: None
        return

    def stop(*_: object) -> None:
        if actor.stopped:
            raise ActorStopped

    usual = signal.signal(signal.SIGURG, stop)
    try:
        yield partial(signal.pthread_kill, threading.get_ident(), signal.SIGURG)
    finally:
        signal.signal(signal.SIGURG, usual or signal.SIG_DFL)


def _interrupt(thread: threading.Thread) -> None:
    if thread.ident is not None:
        ident = ctypes.c_ulong(thread.ident)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(ActorStopped))


def _name(index: int) -> str:
    return NAMES[index] if index < len(NAMES) else str(index + 1)


def _doing(actor: RunningActor, thread: threading.Thread) -> str:
    for step in list(actor.in_flight):
        return f"waiting for the answer to `{' '.join(step.text.split())}`"
    return f"at {current_line(thread)}"
