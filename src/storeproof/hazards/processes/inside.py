"""An actor in its own process: it asks before each step, and reports how each went."""

import os
import pickle
import signal
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from storeproof.concurrency.awaitables import run_if_awaitable
from storeproof.concurrency.condition import Condition, Until
from storeproof.concurrency.threads import spawn, start_daemon
from storeproof.hazards.actor.attempt import Actor, Attempt, attempt
from storeproof.hazards.actor.environment import Environment
from storeproof.hazards.actor.running import RunningActor
from storeproof.hazards.processes import messages
from storeproof.hazards.processes.inherited import part_from_parent
from storeproof.hazards.stepping.interceptor import taking_steps
from storeproof.hazards.stepping.model import Step
from storeproof.hazards.timeline import safe_repr
from storeproof.observe.callers import CALLER, source_line
from storeproof.observe.operations import Sending, WouldWait
from storeproof.problems import StoreproofError, summarize

_BEFORE = "values", "verb", "private", "may_write", "is_elsewhere"
_AFTER = "result", "changed", "durable", "failed", "was_open", "leaves_open"


@dataclass(frozen=True)
class Work:
    """What a process is to do."""

    function: Actor
    handle: object
    after_fork: Callable[[], set[int]]
    """Has the ORMs drop their connections, and gives the `id` of each."""
    prepare: Callable[[], None] = lambda: None
    """Runs before any actor begins."""
    describe: Callable[[Step], Any] = lambda _: None
    """Runs on the stack of each step. What it gives is pickled."""
    divides_calls: bool = True


def serve(
    environment: Environment, work: Work, channel: Connection, lifeline: Connection
) -> NoReturn:
    """Is all that the forked process does. It ends with its parent, and so does what it started."""

    def prepare(_: object) -> None:
        os.setpgid(0, 0)
        start_daemon(lambda: _end_with_parent(lifeline), "lifeline")
        part_from_parent((channel.fileno(), lifeline.fileno()), work.after_fork())
        work.prepare()

    try:
        outcome = attempt(prepare, None)
        channel.send(messages.READY)
        actor = _Asking(environment, work, channel, channel.recv())
        if outcome.ok:
            CALLER.set(CALLER.get()._replace(actor=actor))
            with taking_steps(environment, lambda: actor):
                outcome = actor.perform(work.function, work.handle, _on_a_new_thread)
        actor.tell(_ended(outcome))
    finally:
        os._exit(0)


def _end_with_parent(lifeline: Connection) -> None:
    with suppress(EOFError, OSError):
        lifeline.recv()
    os.killpg(os.getpid(), signal.SIGKILL)


def _on_a_new_thread(awaitable: Awaitable[Any]) -> Any:
    """Runs it on a new loop. This thread may have been forked from inside the parent's."""
    __tracebackhide__ = True
    return spawn(lambda: run_if_awaitable(awaitable)).result()


class _Asking(RunningActor):
    def __init__(
        self, environment: Environment, work: Work, channel: Connection, free: int
    ) -> None:
        super().__init__(environment)
        self.divides_calls = work.divides_calls
        self._describe = work.describe
        self._channel = channel
        self._changed = Condition()
        self._current: Step | None = None
        """The step that has the channel. Those of the actor's other threads and tasks wait."""
        self._latest: Step | None = None
        self._free = free
        """How many more steps it may take without asking. Private ones do not count."""
        self._unasked: list[tuple[messages.Reached, messages.Answered]] = []

    def tell(self, message: object) -> None:
        with self._changed:
            if self._unasked:
                self._channel.send(messages.Unasked(self._unasked))
            latest, self._latest, self._unasked = self._latest, None, []
            if latest and latest.rows:
                self._channel.send(messages.Fetched([*map(safe_repr, latest.rows[:-1])]))
            self._channel.send(message)

    def note_limit(self, limit: str) -> None:
        line = source_line()
        self.tell(messages.Limited(f"{limit} at {line}" if line else limit))

    def reach(self, step: Step) -> None:
        __tracebackhide__ = True

        def send_nothing() -> Sending:
            yield from ()

        for wait in self.send(step, send_nothing):
            wait()

    def send(self, step: Step, send: Callable[[], Sending]) -> Sending:
        __tracebackhide__ = True
        reached = self._reached(step)
        if self._free:
            self._free -= not step.private
            try:
                yield from send()
            finally:
                self._unasked.append((reached, _answered(step)))
            return
        while not self._take_channel(step):
            yield Until(self._changed, lambda: self._current is None)
        try:
            self.tell(reached)
            while True:
                step.no_wait = self._channel.recv()
                try:
                    yield from send()
                    return
                except WouldWait:
                    self.tell(messages.BUSY)
        finally:
            self.tell(_answered(step))
            self._free = self._channel.recv()
            with self._changed:
                self._current, self._latest = None, step
                self._changed.notify_all()

    def _take_channel(self, step: Step) -> bool:
        with self._changed:
            self._current = self._current or step
            return self._current is step

    def _reached(self, step: Step) -> messages.Reached:
        facts = line = None
        if one := step.connection:
            facts = messages.ConnectionFacts(id(one), one.family, one.reports_busy, one.session)
        if at := step.line:
            line = messages.Line(at.code.co_filename, at.code.co_qualname, at.number, at.module)
        fields = {name: getattr(step, name) for name in _BEFORE}
        return messages.Reached(step.kind, step.text, fields, facts, line, self._describe(step))


def _answered(step: Step) -> messages.Answered:
    return messages.Answered({name: getattr(step, name) for name in _AFTER})


def _ended(outcome: Attempt) -> messages.Ended:
    """Makes the outcome fit to be sent. A value that cannot be is an error, and never a None."""
    if error := outcome.error:
        note = "In the actor's process:\n" + "".join(traceback.format_tb(error.__traceback__)[-3:])
        for kind in type(error).__mro__:  # Its own class, or else the nearest that can be sent.
            with suppress(Exception):
                sent = error if kind is type(error) else kind(summarize(error))
                copy = pickle.loads(pickle.dumps(sent))
                if isinstance(copy, BaseException) and type(copy) is kind:
                    copy.add_note(note)
                    return messages.Ended(None, copy)
    try:
        pickle.loads(pickle.dumps(outcome.value))
    except Exception as refusal:
        cause = f"An actor's value cannot leave its process: {summarize(refusal)}."
        cure = "Have the actor return plain data, or nothing."
        return messages.Ended(None, StoreproofError("bad-hazard", cause, cure))
    return messages.Ended(outcome.value, None)
