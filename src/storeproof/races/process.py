"""Runs a call in a caller's own process, and keeps it from what a search could not undo."""

import asyncio
import gc
import inspect
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from storeproof.findings.places import Place
from storeproof.hazards.actor.environment import Environment
from storeproof.hazards.processes.inside import Work
from storeproof.hazards.stepping.model import Step
from storeproof.observe.dispatch import Send, intercepting
from storeproof.observe.guard.confinement import Confinement
from storeproof.observe.operations import Operation, Sending
from storeproof.problems import StoreproofError
from storeproof.races.answers import Answer, of_error
from storeproof.races.caller import Reload, Replay
from storeproof.races.direct import Stacks

_LOCKS = type(threading.Lock()), type(threading.RLock()), asyncio.Lock


class CannotSearch(Exception):
    """Says why, as in "3 calls ..."."""


class Callers:
    """Is made at the call. Each forked process then has a copy, and runs its methods."""

    _reload: Reload

    def __init__(
        self, replay: Replay, environment: Environment, stacks: Stacks, confinement: Confinement
    ) -> None:
        self._replay = replay
        self._environment = environment
        self._stacks = stacks
        self._confinement = confinement
        self._after_fork = environment.before_fork()
        self._locks: list[Any] = []
        self._stack = ExitStack()  # It lasts until the process ends.

    def work(self, finds_locks: bool = False) -> Work:
        """With `finds_locks`, each step notes the Python locks that it holds, which is slow."""

        def prepare() -> None:
            found = gc.get_objects() if finds_locks else ()
            self._locks = [one for one in found if type(one) in _LOCKS and not _is_held(one)]
            self._reload = Reload(self._replay.arguments)

        def describe(step: Step) -> tuple[Place | None, set[int]]:
            drivers = getattr(step.connection and step.connection.raw, "lock", None)
            held = {id(one) for one in self._locks if one is not drivers and _is_held(one)}
            return self._stacks.place(), held

        return Work(self._call, None, self._after_fork, prepare, describe, divides_calls=False)

    def _call(self, _: object) -> Any:
        self._stack.enter_context(intercepting("recording", self._keep_to_one_database))
        self._confinement.steps.clear()

        run: Callable[[], Any] = self._replay.run

        async def awaited() -> Answer:
            try:
                await self._reload.run_async()
                result = await run()
            except BaseException as error:
                result = error
            return self._checked(result)

        if inspect.iscoroutinefunction(run):
            return awaited()
        try:
            self._reload.run()
            result = run()
        except BaseException as error:
            result = error
        return self._checked(result)

    def _checked(self, result: Answer | BaseException) -> Answer:
        """Gives the answer, unless the caller was stopped from doing something, even unnoticed."""
        if steps := self._confinement.steps:
            raise CannotSearch(f"would be {steps[0]}")
        if isinstance(result, StoreproofError):
            raise CannotSearch(f"are refused ({result.problem.code})")
        if isinstance(result, Answer):
            return result
        return of_error(result, self._environment.provider, is_request=self._replay.is_request)

    def _keep_to_one_database(self, send: Send, operation: Operation) -> Sending:
        """Refuses a write that the snapshot would not undo. A database in memory is its own."""
        __tracebackhide__ = True
        connection = operation.connection
        if operation.statement.effect == "write" and any(
            at.database for at in connection.locations
        ):
            if not self._environment.namespace.is_reached_by(connection):
                self._confinement.steps.append("writing to a second database")
                raise CannotSearch
        return send(operation)


def _is_held(lock: Any) -> bool:
    return bool(lock.locked() if hasattr(lock, "locked") else lock._is_owned())
