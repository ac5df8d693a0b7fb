"""Runs one actor, and says what became of it."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

from storeproof.concurrency.awaitables import run_if_awaitable
from storeproof.observe.callers import EndsThreadQuietly
from storeproof.problems import StoreproofError, summarize
from storeproof.providers.api.base import Provider

Actor = Callable[[Any], Any]

NAMES = ascii_uppercase
_PROGRAMMING_ERRORS = (
    *("NameError", "AttributeError", "TypeError", "ImportError"),
    *("ArgumentError", "CompileError", "FieldError"),  # Those of ORMs.
)


class ActorStopped(EndsThreadQuietly):
    """Ends an actor that has crashed, or whose iteration was given up."""


@dataclass(frozen=True)
class Attempt:
    value: Any = None
    error: BaseException | None = None

    @property
    def ok(self) -> bool:
        return self.error is None


def attempt(actor: Actor, handle: object) -> Attempt:
    try:
        return Attempt(run_if_awaitable(actor(handle)))
    except BaseException as error:
        return Attempt(error=error)


def check_actors(fixture: str, actors: Sequence[object], fewest: int) -> None:
    __tracebackhide__ = True
    for actor in actors:
        lazy = inspect.isgeneratorfunction(actor) or inspect.isasyncgenfunction(actor)
        if lazy or not callable(actor):
            if inspect.iscoroutine(actor):
                actor.close()
            what = "generator function" if lazy else type(actor).__name__
            raise StoreproofError(
                "bad-hazard",
                f"{fixture} was given a value of type {what} as an actor.",
                "Give each actor as a function, as in `lambda store: store.add(1)`.",
            )
    if len(actors) < fewest:
        cause = f"{fixture} needs at least {fewest} actors, and was given {len(actors)}."
        raise StoreproofError("bad-hazard", cause, "Give each as an argument of its own.")


def reraise_test_failures(attempts: Sequence[Attempt]) -> None:
    """Raises what must not be kept as a result, where it could go unread."""
    __tracebackhide__ = True
    for error in (one.error for one in attempts):
        if error is None or isinstance(error, ActorStopped | asyncio.CancelledError):
            continue
        if _is_test_failure(error):
            raise error
        if isinstance(error, NameError):
            raise broken_actor("An actor failed", error)
        if is_wrong_loop(error):
            raise StoreproofError(
                "shared-loop",
                "An actor used a connection or a lock that belongs to another event loop.",
                "Open it on the test's own asyncio loop before the actors run, or inside each "
                "actor or `create`. Give an engine that actors share `poolclass=NullPool`.",
            ) from error


def _is_test_failure(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(_is_test_failure, error.exceptions))
    # pytest.fail and pytest.skip raise what is no Exception.
    return isinstance(error, AssertionError | StoreproofError) or not isinstance(
        error, Exception | ActorStopped | asyncio.CancelledError
    )


def is_wrong_loop(error: BaseException | None) -> bool:
    """Says whether the error, or one that led to it, is about using the wrong event loop.

    Cleaning up after such an error often raises another.
    """
    signs = ("a different loop", "a different event loop", "Event loop is closed")
    if isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs):
        return True
    return error is not None and is_wrong_loop(error.__context__)


def is_programming_error(error: BaseException | None, provider: Provider) -> bool:
    """Whether an error looks like a mistake in the code, and not like a store's answer."""
    if error is None:
        return False
    # SQLAlchemy and Django wrap the driver's error in one of the same name.
    is_wrapper = type(error).__name__ == type(error.__cause__).__name__
    drivers = getattr(error, "orig", None) or (is_wrapper and error.__cause__) or error
    return _is_named(error, *_PROGRAMMING_ERRORS) or provider.is_programming_error(drivers)


def is_unexpected_error(error: BaseException | None, provider: Provider) -> bool:
    """Whether an error is Python's or a driver's. A store's own may be the answer it must give."""
    return error is not None and (
        type(error).__module__ in ("builtins", "sqlalchemy.exc")
        or _is_named(error, "DatabaseError", "InterfaceError", "PostgresError")
        or is_programming_error(error, provider)
        or is_programming_error(error.__cause__, provider)
    )


def _is_named(error: BaseException | None, *names: str) -> bool:
    """Says whether the error's class has one of these names.

    Every driver has its own classes, under the same names.
    """
    return any(base.__name__ in names for base in type(error).__mro__)


def broken_actor(who: str, error: BaseException) -> StoreproofError:
    problem = StoreproofError(
        "broken-actor",
        f"{who}, so nothing was put to the test: {summarize(error)}",
        "Correct the code that raised it, which may be the store. If your own test expects that "
        "error, catch it in the actor.",
    )
    problem.__cause__ = error
    return problem
