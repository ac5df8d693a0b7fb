"""A proxy that makes a chosen call fail, before or after it takes effect."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeVar, cast

from storeproof.hazards.actor_threads import DEADLINE
from storeproof.hazards.actors import (
    Attempt,
    broken_actor,
    headline,
    is_programming_error,
    reraise_test_failures,
)
from storeproof.hazards.points import PointSearch
from storeproof.hazards.proxy import Proxy, is_method, proxy_for
from storeproof.hazards.race import run_freely
from storeproof.hazards.search import Iteration, no_steps
from storeproof.hazards.steps import RunningActor, Step, actor_for
from storeproof.hazards.timeline import Event, safe_repr
from storeproof.problems import StoreproofError, choices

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
        return cast(Store, proxy_for(store, partial(_Call, self)))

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
        if when not in ("before", "after") or not isinstance(nth, int) or nth < 1:
            cause = f"faulty.fail was given nth={nth!r} and when={when!r}."
            cure = 'Count calls from 1, and give "before" or "after".'
            raise StoreproofError("bad-hazard", cause, cure)
        self._faults.append(_Fault(proxy, method, nth, when))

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
                if is_programming_error(outcome.error):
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
            return run_freely([lambda _: action()], [None], self._iteration.site, deadline)[0]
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


class _Call:
    """One call through a proxy."""

    def __init__(
        self,
        faulty: Faulty,
        proxy: Proxy,
        method: str,
        args: tuple[Any, ...],
        named: dict[str, Any],
    ) -> None:
        values = [
            *map(safe_repr, args),
            *(f"{key}={safe_repr(value)}" for key, value in named.items()),
        ]
        name = f"{proxy.__class__.__name__}.{method}"
        if method == "__call__":
            name = getattr(proxy, "__name__", name)
        self._faulty = faulty
        self._proxy = proxy
        self._method = method
        self._step = Step("call", name, ", ".join(values))
        self._actor: RunningActor | None = None
        self._due: list[_Fault] = []

    def before(self) -> None:
        __tracebackhide__ = True
        self._actor = actor_for()
        if self._actor:
            self._actor.take_marked(self._step)
        with self._faulty._lock:
            for fault in self._faulty._faults:
                if fault.proxy is self._proxy and fault.method == self._method:
                    fault.calls += 1
                    self._due += [fault] if fault.calls == fault.nth else []
            if sweep := self._faulty._sweep:
                sweep.events.append(Event(0, step=self._step, answer=self._step))
        self._inject("before")

    def after(self, result: object) -> None:
        __tracebackhide__ = True
        if result is not None and (self._actor or self._faulty._sweep):
            self._step.result = safe_repr(result)
        if self._actor:
            if self._actor.unseen:
                self._actor.unseen.end(self._actor)
            self._actor.leave(self._step)
        self._inject("after")

    def failed(self, error: Exception) -> None:
        self._step.result = headline(error)

    def _inject(self, when: When) -> None:
        __tracebackhide__ = True
        faulty, point = self._faulty, f"{when} {self._step.text}"
        due = [fault for fault in self._due if fault.when == when]
        with faulty._lock:
            swept = faulty._sweep is not None and faulty._sweep.should_inject(point)
        for fault in due:
            fault.fired = True
        if swept:
            faulty._point = point
        if due or swept:
            self._step.result = f"FAULT {when} it takes effect"
            raise InjectedFault(point)
