"""A proxy that makes a chosen call fail, before or after it takes effect."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeVar, cast

from storeproof.hazards.actor.attempt import (
    Attempt,
    broken_actor,
    is_programming_error,
    reraise_test_failures,
)
from storeproof.hazards.actor.environment import Environment
from storeproof.hazards.actor.running import RunningActor
from storeproof.hazards.actor.threads import DEADLINE
from storeproof.hazards.points import PointSearch
from storeproof.hazards.proxy import Proxy, is_method, proxy_for
from storeproof.hazards.race import run_alone
from storeproof.hazards.search import Iteration, no_steps
from storeproof.hazards.stepping.interceptor import actor_for_mark, taking_steps
from storeproof.hazards.stepping.model import Step
from storeproof.hazards.timeline import Event, safe_repr
from storeproof.observe.callers import source_line
from storeproof.problems import StoreproofError, choices, summarize

Store = TypeVar("Store")
When = Literal["before", "after"]


class InjectedFault(Exception):
    """What a call through `faulty` raises when it has been chosen to fail."""


@dataclass(frozen=True)
class Faulted:
    point: str
    """Which call failed, such as "after Ledger.save"."""
    attempt: Attempt
    """What became of the action."""


class Outage(RunningActor):
    """Fails one statement. Unlike after a crash, the store may clean up or try again."""

    def __init__(self, environment: Environment, nth: int) -> None:
        super().__init__(environment)
        self.point: str | None = None
        """The statement that failed. None if there were too few."""
        self.steps = 0
        self._nth = nth

    def reach(self, step: Step) -> None:
        if step.kind in ("statement", "mark"):
            self.steps += 1
            if self.steps == self._nth:
                self.point = " ".join(step.text.split())
                raise InjectedFault(f"a storage error at {self.point}")


@dataclass
class _Fault:
    proxy: object
    method: str
    nth: int
    when: When
    calls: int = 0
    fired: bool = False


class Faulty:
    def __init__(self, iteration: Iteration) -> None:
        self._iteration = iteration
        self._lock = threading.Lock()
        self._faults: list[_Fault] = []
        self._sweep: PointSearch | None = None
        self._point = ""
        iteration.checks.append(self._check_fired)

    def __call__(self, store: Store) -> Store:
        """A stand-in for `store`. Calls through it can fail, and are steps."""
        return cast(Store, proxy_for(store, partial(_FallibleCall, self)))

    def fail(self, proxy: object, method: str, *, nth: int = 1, when: When = "before") -> None:
        """Makes the nth call of `method` from now on raise InjectedFault."""
        __tracebackhide__ = True
        if not isinstance(proxy, Proxy):
            cause = f"faulty.fail was given a {type(proxy).__name__} that is not a proxy."
            raise StoreproofError("bad-hazard", cause, "Give it what `faulty(store)` returned.")
        store = proxy.__wrapped__
        if not isinstance(method, str) or not is_method(method, getattr(store, method, None)):
            cause = f"{store.__class__.__name__} has no public method {method!r}."
            known = [name for name in dir(store.__class__) if not name.startswith("_")]
            raise StoreproofError("bad-hazard", cause, choices(method, known))
        _check_position("faulty.fail", nth, when)
        self._faults.append(_Fault(proxy, method, nth, when))

    @contextmanager
    def statements(self, nth: int = 1) -> Iterator[Outage]:
        """Makes the block's nth statement or `db.step` raise InjectedFault, on whichever thread."""
        __tracebackhide__ = True
        _check_position("faulty.statements", nth, "before")
        outage = Outage(self._iteration.environment, nth)
        try:
            with taking_steps(outage.environment, lambda: outage):
                yield outage
        finally:
            outage.is_finished = True
        if not outage.steps:
            raise no_steps("The block")

    def sweep(self, action: Callable[[], object], *, deadline: float = DEADLINE) -> Faulted:
        """Fails one call that `action` makes through a proxy, before or after it takes effect.

        The test runs again for each of the others.
        """
        __tracebackhide__ = True
        with self._iteration.keeping_errors():
            if not callable(action):
                cause = f"faulty.sweep was given a value of type {type(action).__name__}."
                raise StoreproofError("bad-hazard", cause, "Give it a function of no arguments.")
            search = self._iteration.search("sweep", lambda replay: PointSearch("fault", replay))
            search.begin()
            outcome = self._run(search, action, deadline)
            search.events.append(Event(0, ending=outcome))
            reraise_test_failures([outcome])
            if outcome.error is not None and not self._point:
                if is_programming_error(outcome.error, self._iteration.environment.provider):
                    raise broken_actor("The action failed with no fault", outcome.error)
                raise outcome.error
            if not search.points:
                raise no_steps("The action made no call through a proxy. It")
            if search.end():
                return Faulted(self._point, outcome)
        self._iteration.is_discovery_run = True
        self._iteration.end_early()

    def _run(self, search: PointSearch, action: Callable[[], object], deadline: float) -> Attempt:
        __tracebackhide__ = True
        self._sweep = search
        try:
            return run_alone(lambda _: action(), self._iteration.environment, deadline)
        finally:
            self._sweep = None

    def _check_fired(self) -> None:
        __tracebackhide__ = True
        for fault in self._faults:
            if not fault.fired:
                raise StoreproofError(
                    "fault-not-reached",
                    f"Call {fault.nth} of {fault.method} was to fail {fault.when} it took effect, "
                    f"but never did. The proxy saw {fault.calls} of those calls.",
                    "Give the code under test the proxy, not the store, and check `nth`.",
                )


def _check_position(method: str, nth: object, when: object) -> None:
    __tracebackhide__ = True
    if when not in ("before", "after") or not isinstance(nth, int) or nth < 1:
        cause = f"{method} was given nth={nth!r} and when={when!r}."
        raise StoreproofError("bad-hazard", cause, 'Count from 1, and give "before" or "after".')


def stepping(store: object) -> Proxy:
    """A proxy whose calls are steps, and never fail."""
    return proxy_for(store, _Call)


class _Call:
    """One call through a proxy, as a step of the actor that makes it."""

    def __init__(
        self, proxy: Proxy, method: str, args: tuple[Any, ...], named: dict[str, Any]
    ) -> None:
        name = f"{proxy.__class__.__name__}.{method}"
        if method == "__call__":
            name = getattr(proxy, "__name__", name)
        keywords = (f"{key}={safe_repr(value)}" for key, value in named.items())
        self.step = Step(
            "call", name, ", ".join([*map(safe_repr, args), *keywords]), line=source_line()
        )
        self._actor = actor_for_mark()

    def before(self) -> None:
        __tracebackhide__ = True
        if self._actor:
            self._actor.take_marked(self.step)

    def after(self, result: object) -> None:
        __tracebackhide__ = True
        if self._actor:
            self.step.result = "" if result is None else safe_repr(result)
            self._actor.leave_call(self.step)

    def failed(self, error: Exception) -> None:
        self.step.result = summarize(error)


class _FallibleCall(_Call):
    def __init__(self, faulty: Faulty, proxy: Proxy, method: str, *arguments: Any) -> None:
        super().__init__(proxy, method, *arguments)
        self._faulty = faulty
        self._faults = [f for f in faulty._faults if f.proxy is proxy and f.method == method]
        self._due: list[_Fault] = []

    def before(self) -> None:
        __tracebackhide__ = True
        super().before()
        with self._faulty._lock:
            for fault in self._faults:
                fault.calls += 1
            self._due = [fault for fault in self._faults if fault.calls == fault.nth]
            if sweep := self._faulty._sweep:
                sweep.events.append(Event(0, step=self.step, answer=self.step))
        self._inject("before")

    def after(self, result: object) -> None:
        __tracebackhide__ = True
        super().after(result)
        self._inject("after")

    def _inject(self, when: When) -> None:
        __tracebackhide__ = True
        faulty, point = self._faulty, f"{when} {self.step.text}"
        due = [fault for fault in self._due if fault.when == when]
        with faulty._lock:
            swept = faulty._sweep is not None and faulty._sweep.should_inject(point)
        for fault in due:
            fault.fired = True
        if swept:
            faulty._point = point
        if due or swept:
            self.step.result = f"FAULT {when} it takes effect"
            raise InjectedFault(point)
