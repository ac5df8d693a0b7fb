"""An actor while it runs: its steps, its connections, and how it is stopped."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from storeproof.concurrency.awaitables import run_if_awaitable, running_loop
from storeproof.concurrency.borrowed_loop import Run
from storeproof.concurrency.loop import STOP_SECONDS
from storeproof.hazards.actor.attempt import Actor, ActorStopped, Attempt, attempt
from storeproof.hazards.actor.environment import Environment
from storeproof.hazards.stepping.model import Step
from storeproof.hazards.stepping.unseen import UnseenWrites
from storeproof.observe import dispatch
from storeproof.observe.callers import CALLER, STARTED_BY
from storeproof.observe.operations import Sending, TrackedConnection

MAX_REFUSALS = 1000


class RunningActor:
    """An actor that lets every step pass. Subclasses pause or fail them."""

    divides_calls = False
    """Whether a batch, or a write under autocommit, is to be several steps."""

    def __init__(
        self, environment: Environment, index: int = 0, unseen: UnseenWrites | None = None
    ) -> None:
        self.environment = environment
        self.index = index
        self.unseen = unseen
        self.connections: dict[TrackedConnection, bool] = {}
        """For each, whether it reaches the test's database."""
        self.in_flight: list[Step] = []
        """Sent, and not yet answered."""
        self.prepared: tuple[TrackedConnection, str] | None = None
        """A statement whose step began when it was prepared."""
        self.awaited: asyncio.Future[Any] | None = None
        """Its latest wait for one of asyncio's locks."""
        self.awaited_at = ""
        self.process: int | None = None
        """The id of the process that does its work, if that is not this one."""
        self.stopped = False
        self.is_finished = False
        """Its iteration is over, so a thread or task that it left running is nobody's."""
        self._refusals = 0
        self._aborted: set[TrackedConnection] = set()

    def perform(self, function: Actor, handle: object, run: Run | None = None) -> Attempt:
        """Calls the actor, and gives its outcome. `run` sees an awaitable result through."""

        async def awaited(result: Any) -> Any:
            __tracebackhide__ = True
            try:
                value = await result
                while inspect.iscoroutine(value):
                    value = await value
                return value
            finally:
                # Once its loop has ended, an async connection can no longer be rolled back.
                for connection in self._to_abort() if self.stopped else ():
                    if connection.loop is running_loop():
                        await dispatch.run_async(connection, self._abort(connection))

        def act(handle: object) -> Any:
            __tracebackhide__ = True
            result = self.environment.wrap(function)(handle)
            return (
                (run or run_if_awaitable)(awaited(result))
                if inspect.isawaitable(result)
                else result
            )

        if self.unseen:
            self.unseen.begin(self)
        outcome = attempt(act, handle)
        if self.stopped:
            # Here, since sqlite3 lets only the thread that opened a connection use it.
            self.abort_connections()
        elif self.unseen:
            self.unseen.end(self)
        return outcome

    def abort_connections(self) -> None:
        """Does to them what the death of its process would."""
        for connection in self._to_abort():
            calls, loop = self._abort(connection), connection.loop
            with suppress(Exception):
                if loop is None:
                    dispatch.run(connection, calls)
                elif loop.is_running():
                    aborting = dispatch.run_async(connection, calls)
                    asyncio.run_coroutine_threadsafe(aborting, loop).result(STOP_SECONDS)

    def _to_abort(self) -> list[TrackedConnection]:
        """Lists the connections to abort.

        It leaves out those in the middle of a call, which a driver may not survive.
        """
        return [c for c in list(self.connections) if not c.in_flight and c not in self._aborted]

    def _abort(self, connection: TrackedConnection) -> Sending:
        self._aborted.add(connection)
        yield from connection.abort()
        yield lambda: self.environment.namespace.check_in(connection)

    def note_limit(self, limit: str) -> None:
        """Is told what the search leaves out at the present line."""

    def is_alone(self) -> bool:
        """Whether no actor is in a wait, from which it could wake at any moment."""
        return True

    @contextmanager
    def doing_own_work(self) -> Iterator[None]:
        """Marks a block in which Storeproof itself works on the actor's thread."""
        yield

    def take(self, step: Step, send: Callable[[], Sending]) -> Sending:
        """Takes a step on a connection."""
        __tracebackhide__ = True
        return self.unseen.take(self, step, send) if self.unseen else self.send(step, send)

    def take_marked(self, step: Step) -> None:
        """Takes a step that `db.step` or a proxy has marked."""
        __tracebackhide__ = True
        if self.unseen:
            self.unseen.mark(self)
        self.reach(step)
        if self.unseen:
            self.unseen.resume(self)

    def reach(self, step: Step) -> None:
        """Comes before every step."""
        __tracebackhide__ = True
        if self.stopped and step.kind != "rollback":
            self.refuse()

    def refuse(self) -> NoReturn:
        """Raises in place of a step, once the actor is stopped."""
        __tracebackhide__ = True
        self._refusals += 1
        if self._refusals > MAX_REFUSALS:
            # It catches everything and tries for ever. Asleep, it at least costs nothing.
            threading.Event().wait()
        raise ActorStopped

    def leave_call(self, step: Step) -> None:
        """Comes after a call through a proxy has returned."""
        if self.unseen:
            self.unseen.end(self)

    def send(self, step: Step, send: Callable[[], Sending]) -> Sending:
        __tracebackhide__ = True
        self.reach(step)
        self.in_flight.append(step)
        try:
            yield from send()
        finally:
            self.in_flight.remove(step)

    def has_threads(self) -> bool:
        started = (reference() for reference in STARTED_BY.keyrefs())
        return any(t and t.is_alive() and STARTED_BY[t].actor is self for t in started)


def current_actor() -> RunningActor | None:
    actor: RunningActor | None = CALLER.get().actor
    return None if actor is None or actor.is_finished else actor
