"""Forks an actor's process, and takes that process's steps on a thread of the scheduler's."""

import os
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing import Pipe
from typing import Any

from storeproof.hazards.actor.environment import Environment
from storeproof.hazards.actor.running import RunningActor, current_actor
from storeproof.hazards.processes import messages
from storeproof.hazards.processes.inside import Work, serve
from storeproof.hazards.stepping.model import Step
from storeproof.observe.callers import SourceLine
from storeproof.observe.locations import Location
from storeproof.observe.operations import Sending, TrackedConnection, WouldWait
from storeproof.observe.sql.classify import classify
from storeproof.problems import StoreproofError
from storeproof.systems import has_fork

WAKE_SECONDS = 0.05
"""A thread that waits inside C cannot be stopped at its deadline, so it wakes this often."""
READY_SECONDS = 30
_NO_CODE = compile("", "", "exec")


class ProcessEnded(Exception):
    """An actor's process ended, or was ended, before the actor did."""


def require_fork(what: str) -> None:
    __tracebackhide__ = True
    if not has_fork():
        cause = f"{what} runs each caller in a forked process, and this system has no fork."
        raise StoreproofError("no-fork", cause, "Run it on Linux or macOS, or under WSL.")


@contextmanager
def forked(environment: Environment, works: Sequence[Work]) -> Iterator[list["ActorProcess"]]:
    """Gives an actor for each, whose process is ready. None of the processes outlives the block."""
    __tracebackhide__ = True
    with ExitStack() as stack:
        processes = []
        for work in works:
            # Only the thread that forks goes on in the process, and a handle may need its own.
            fork, worker = (
                partial(ActorProcess, environment, work),
                environment.worker_of(work.handle),
            )
            processes.append(worker.submit(fork).result() if worker else fork())
            stack.callback(processes[-1].close)
        for process in processes:
            process.wait_until_ready()
        yield processes


class ActorProcess:
    """An actor for the scheduler, which stands for a process."""

    def __init__(self, environment: Environment, work: Work) -> None:
        self.commits: int | None = None
        """If it is set, the process is killed at its first step after that many commits."""
        self.free_steps: Callable[[], int] = lambda: 0
        """Says how many steps it may now take that the scheduler neither sees nor stops."""
        self.has_ended = False
        self.steps: list[Step] = []
        self.notes: dict[Step, Any] = {}
        """What `describe` gave for each step."""
        self._connections: dict[int, _RemoteConnection] = {}
        (self._channel, channel), (self._lifeline, lifeline) = Pipe(), Pipe()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self._process = os.fork()  # The warning is of threads, which the process does without.
        if not self._process:
            serve(environment, work, channel, lifeline)
        channel.close()
        lifeline.close()

    def wait_until_ready(self) -> None:
        __tracebackhide__ = True
        if not self._channel.poll(READY_SECONDS):
            cause = f"An actor's process was not ready after {READY_SECONDS} seconds."
            cure = "Look for a lock that another thread of the test held as the actors began."
            raise StoreproofError("deadline", cause, cure)
        self._receive()

    def __call__(self, handle: object) -> Any:
        __tracebackhide__ = True
        actor = current_actor()
        assert actor is not None
        actor.process = self._process
        try:
            self._channel.send(self.free_steps())
            while not isinstance(message := self._receive(), messages.Ended):
                if sum(step.durable for step in self.steps) == self.commits:
                    raise ProcessEnded("it was killed")
                self._take(actor, self._step_for(message))
        finally:
            self.has_ended = True
            self._kill()  # Its locks go with it, as they would at the end of a request.
        if message.error:
            raise message.error
        return message.value

    def close(self) -> None:
        self._kill()
        with suppress(ChildProcessError):
            os.waitpid(self._process, 0)
        self._channel.close()
        self._lifeline.close()

    def _kill(self) -> None:
        for kill in os.killpg, os.kill:  # It may not have made its group yet.
            with suppress(OSError):
                kill(self._process, signal.SIGKILL)

    def _step_for(self, reached: messages.Reached) -> Step:
        step = Step(reached.kind, reached.text, **reached.fields)
        if line := reached.line:
            code = _NO_CODE.replace(co_filename=line.file, co_qualname=line.function)
            step.line = SourceLine(code, line.number, line.module)
        if facts := reached.connection:
            step.connection = self._connections.setdefault(facts.number, _RemoteConnection(facts))
            step.statement = classify(step.text, facts.family)
        self.steps.append(step)
        self.notes[step] = reached.note
        return step

    def _take(self, actor: RunningActor, step: Step) -> None:
        __tracebackhide__ = True

        def send() -> Sending:
            self._channel.send(step.no_wait)
            if (answer := self._receive()) == messages.BUSY:
                raise WouldWait
            vars(step).update(answer.fields)
            yield from ()

        if step.connection:
            actor.connections.update(dict.fromkeys(self._connections.values(), True))
            for wait in actor.take(step, send):
                wait()
        else:
            actor.take_marked(step)
            list(send())
        self._channel.send(self.free_steps())

    def _receive(self) -> Any:
        """Gives the next message that needs an answer."""
        __tracebackhide__ = True
        while True:
            try:
                message = self._channel.recv() if self._channel.poll(WAKE_SECONDS) else None
            except (EOFError, OSError):
                raise ProcessEnded("its process ended") from None
            if isinstance(message, messages.Fetched):
                self.steps[-1].rows = [*map(_Shown, message.rows), None]
            elif isinstance(message, messages.Unasked):
                for reached, answered in message.steps:
                    vars(self._step_for(reached)).update(answered.fields)
            elif isinstance(message, messages.Limited):
                if actor := current_actor():
                    actor.note_limit(message.limit)
            elif message is not None:
                return message


class _Shown(str):
    """A row's `repr`, which is all that a timeline needs of it."""

    __repr__ = str.__str__


class _RemoteConnection(TrackedConnection):
    """A connection of the process, as far as the scheduler must know it."""

    driver = "remote"

    def __init__(self, facts: messages.ConnectionFacts) -> None:
        super().__init__(None)
        self.family, self.session = facts.family, facts.session
        vars(self)["reports_busy"] = facts.reports_busy

    def locate(self) -> list[Location]:
        return []

    def is_closed(self) -> bool:
        return True
