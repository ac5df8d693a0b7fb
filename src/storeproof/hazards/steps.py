"""What a step is, and whose it is."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn
from unittest.mock import patch
from weakref import WeakKeyDictionary

from sqlalchemy import URL

from storeproof.concurrency.awaitables import run_if_awaitable
from storeproof.hazards.actors import Actor, ActorStopped, Attempt, attempt
from storeproof.hazards.connections import TrackedConnection
from storeproof.hazards.unseen import UnseenWrites

MAX_REFUSALS = 1000


@dataclass(eq=False)
class Step:
    kind: Literal["statement", "commit", "rollback", "call", "mark"]
    text: str
    values: str = ""
    tracked: TrackedConnection | None = None
    private: bool = False
    """No other actor can notice it, so there is nothing to gain by switching here."""
    result: str = ""
    rows: list[Any] | None = None
    """The first of those that the actor fetched."""
    changed: bool = False
    durable: bool = False
    """It made changes permanent: a commit, or a write under autocommit."""
    may_write: bool = True
    """False where nothing that was seen could change the database by this step."""
    is_query: bool = False
    """It reads or writes rows, so the transaction has its snapshot from here on."""


@dataclass(eq=False)
class RunningActor:
    """An actor while it runs. This one lets every step pass."""

    index: int = 0
    unseen: UnseenWrites | None = None
    connections: dict[int, TrackedConnection] = field(default_factory=dict)
    in_flight: list[Step] = field(default_factory=list)
    """Sent, and not yet answered."""
    awaited: asyncio.Future[Any] | None = None
    """Its latest wait for one of asyncio's locks."""
    stopped: bool = False
    refusals: int = 0
    is_finished: bool = False
    """Its round is over, so a thread or task that it left running is nobody's."""

    def perform(
        self, function: Actor, handle: object, run: Callable[[Any], Any] = run_if_awaitable
    ) -> Attempt:
        """`run` sees an awaitable result through."""

        async def closing_connections(result: Any) -> Any:
            __tracebackhide__ = True
            try:
                value = await result
                while inspect.iscoroutine(value):
                    value = await value
                return value
            finally:
                # Once its loop has ended, an async connection can no longer be closed.
                for tracked in list(self.connections.values()) if self.stopped else ():
                    await tracked.kill_here()

        def act(handle: object) -> Any:
            __tracebackhide__ = True
            result = function(handle)
            return run(closing_connections(result)) if inspect.isawaitable(result) else result

        if self.unseen:
            self.unseen.begin(self)
        outcome = attempt(act, handle)
        if self.unseen and not self.stopped:
            self.unseen.end(self)
        return outcome

    def is_alone(self) -> bool:
        """Whether no actor is in a wait, from which it could wake at any moment."""
        return True

    @contextmanager
    def doing_own_work(self) -> Iterator[None]:
        """What the actor's thread sends meanwhile is Storeproof's, and no step."""
        token = _OWN_WORK.set(True)
        try:
            yield
        finally:
            _OWN_WORK.reset(token)

    def take(self, step: Step, run: Callable[[], None]) -> None:
        """For a step on a connection."""
        __tracebackhide__ = True
        if self.unseen:
            self.unseen.take(self, step, run)
        else:
            self.send(step, run)

    def take_marked(self, step: Step) -> None:
        """For `db.step`, or a call through a proxy."""
        __tracebackhide__ = True
        if self.unseen:
            self.unseen.mark(self)
        self.reach(step)
        if self.unseen:
            self.unseen.resume(self)

    def reach(self, step: Step) -> None:
        """Comes before every step."""
        if self.stopped and step.kind != "rollback":
            self.refuse(step)

    def refuse(self, step: Step) -> NoReturn:
        """What a step comes to once the actor is stopped."""
        __tracebackhide__ = True
        # SQLAlchemy will close the connection, but the server would free its locks later.
        if step.tracked:
            step.tracked.roll_back()
        self.refusals += 1
        if self.refusals > MAX_REFUSALS:
            # It catches everything and tries for ever. Asleep, it at least costs nothing.
            threading.Event().wait()
        raise ActorStopped

    def leave_call(self, step: Step) -> None:
        """Comes after a call through a proxy has returned."""
        if self.unseen:
            self.unseen.end(self)

    def send(self, step: Step, run: Callable[[], None]) -> None:
        """Takes a step on a connection."""
        self.reach(step)
        self.in_flight.append(step)
        try:
            run()
        finally:
            self.in_flight.remove(step)


Claim = Callable[[URL | None], RunningActor | None]
"""Given where a step of no known actor is going, says whose it is."""

CURRENT_ACTOR: ContextVar[RunningActor | None] = ContextVar("storeproof_player", default=None)
_OWN_WORK: ContextVar[bool] = ContextVar("storeproof_our_work", default=False)
_STARTED_BY: WeakKeyDictionary[threading.Thread, RunningActor] = WeakKeyDictionary()
_CLAIMS: list[Claim] = []


def known_actor() -> RunningActor | None:
    actor = CURRENT_ACTOR.get()
    if actor is None and _STARTED_BY:
        actor = _STARTED_BY.get(threading.current_thread())
    return None if actor is None or actor.is_finished else actor


def has_threads(actor: RunningActor) -> bool:
    started = [reference() for reference in _STARTED_BY.keyrefs()]
    return any(one and one.is_alive() and _STARTED_BY.get(one) is actor for one in started)


def actor_for(url: URL | None = None) -> RunningActor | None:
    if _OWN_WORK.get():
        return None
    return known_actor() or next((claim(url) for claim in _CLAIMS[-1:]), None)


def mark(label: str) -> None:
    """What `db.step` does."""
    __tracebackhide__ = True
    if actor := actor_for():
        actor.take_marked(Step("mark", str(label)))


@contextmanager
def following_threads(claim: Claim) -> Iterator[None]:
    """Work that an actor hands to a new thread or an executor stays that actor's.

    Python passes context variables to neither, and has no hook for it.
    """
    start, submit, report = threading.Thread.start, ThreadPoolExecutor.submit, threading.excepthook

    def start_for_actor(thread: threading.Thread) -> None:
        if actor := known_actor():
            _STARTED_BY[thread] = actor
        start(thread)

    def submit_for_actor(
        pool: ThreadPoolExecutor, job: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Future[Any]:
        actor = known_actor()

        def run() -> Any:
            with _running_as(actor):
                return job(*args, **kwargs)

        # A worker that the pool starts now will serve others too.
        with _running_as(RunningActor(is_finished=True)):
            return submit(pool, run)

    def report_unless_stopped(death: threading.ExceptHookArgs) -> None:
        if death.exc_type is not ActorStopped:
            report(death)

    _CLAIMS.append(claim)
    try:
        with (
            patch.object(threading.Thread, "start", start_for_actor),
            patch.object(ThreadPoolExecutor, "submit", submit_for_actor),
            patch.object(threading, "excepthook", report_unless_stopped),
        ):
            yield
    finally:
        _CLAIMS.remove(claim)


@contextmanager
def _running_as(actor: RunningActor | None) -> Iterator[None]:
    token = CURRENT_ACTOR.set(actor)
    try:
        yield
    finally:
        CURRENT_ACTOR.reset(token)
