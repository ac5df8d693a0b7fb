"""Checks that concurrent results are those of some serial order on a reference store."""

from collections.abc import Callable, Sequence
from itertools import permutations
from typing import Any

from storeproof.concurrency.awaitables import run_if_awaitable
from storeproof.hazards.actor.attempt import (
    NAMES,
    Actor,
    Attempt,
    attempt,
    broken_actor,
    is_programming_error,
    reraise_test_failures,
)
from storeproof.hazards.timeline import safe_repr
from storeproof.problems import StoreproofError, summarize
from storeproof.providers.api.base import Provider

Errors = type[BaseException] | tuple[type[BaseException], ...]

MAX_EXPLAINED = 24


def check_serial(
    actors: Sequence[Actor],
    attempts: Sequence[Attempt],
    final: object,
    reference: Callable[[], Any],
    read: Actor,
    aborted: Errors,
    view: Callable[[Any], object],
    provider: Provider,
) -> None:
    __tracebackhide__ = True

    def differs(who: str, got: Attempt, wanted: Attempt) -> str | None:
        if got.ok and wanted.ok:
            same = view(got.value) == view(wanted.value)
        else:
            same = not wanted.ok and isinstance(got.error, type(wanted.error))
        return None if same else f"{who} {described(got)}, but on the reference {described(wanted)}"

    def described(one: Attempt) -> str:
        return (
            f"raised {summarize(one.error)}" if one.error else f"gave {safe_repr(view(one.value))}"
        )

    def first_mismatch(order: Sequence[int], store: object) -> str | None:
        __tracebackhide__ = True
        for index in order:
            wanted = attempt(actors[index], store)
            reraise_test_failures([wanted])
            if wanted.error and is_programming_error(wanted.error, provider):
                raise broken_actor(
                    f"Actor {NAMES[index]} cannot run on the reference", wanted.error
                )
            if mismatch := differs(NAMES[index], attempts[index], wanted):
                return mismatch
        return differs("the final read", Attempt(final), Attempt(run_if_awaitable(read(store))))

    counted = [index for index, one in enumerate(attempts) if not isinstance(one.error, aborted)]
    lines, previous = [], None
    for order in permutations(counted):
        store = run_if_awaitable(reference())
        if store is None or store is previous:
            raise StoreproofError(
                "bad-hazard",
                f"`reference` gave {'None' if store is None else 'the same store twice'}.",
                "Make it return a new store each time, in the state from which the actors began.",
            )
        previous = store
        if (mismatch := first_mismatch(order, store)) is None:
            return
        lines.append(f"  {', '.join(NAMES[index] for index in order) or 'nobody'}: {mismatch}")
    if len(lines) > MAX_EXPLAINED:
        lines[MAX_EXPLAINED:] = [f"  and {len(lines) - MAX_EXPLAINED} more orders"]
    raise AssertionError("\n".join(["No serial order gives these results.", *lines]))
