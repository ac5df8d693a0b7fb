"""Steps of clauses for stores that keep records by id: make a call, and judge its answer."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from storeproof.suites.kit.clauses.secrecy import check_unspoken, words_of
from storeproof.suites.kit.clock import MINUTE, SECOND, START, TICK, Clock
from storeproof.suites.kit.errors import BadToken, Conflict, NotFound, Unreadable, WrongState
from storeproof.suites.kit.names import BAD_NAMES, UNTRIMMED_NAMES

Call = Callable[[Any], Any]
"""A function of the store. One made by `operator.methodcaller` prints well in a failure."""

ERRORS = (ValueError, NotFound, Conflict, WrongState, BadToken, Unreadable)
UNFIT_NAMES = [*BAD_NAMES.values(), *UNTRIMMED_NAMES.values()]

CREATED = START - SECOND
DEADLINE = START + 10 * MINUTE
PROBES = {
    "1 µs before the deadline": DEADLINE - TICK,
    "at the deadline": DEADLINE,
    "1 µs after the deadline": DEADLINE + TICK,
}


def expect(store: Any, call: Call, expected: object, given: str = "") -> None:
    """The call returns `expected`, or raises it if it is an error's class, quoting no secret."""
    __tracebackhide__ = True
    raised = None
    try:
        got = call(store)
    except ERRORS as error:
        check_unspoken(words_of(error), f"The error from {_shown(call)}")
        got, raised = next(kind for kind in ERRORS if isinstance(error, kind)), error
    if got != expected:
        where = f", {given}" if given else ""
        raise AssertionError(f"{_shown(call)}{where} {_contrast(expected, got)}") from raised


def expect_stored(store: Any, id: str, record: object, after: Call) -> None:
    __tracebackhide__ = True
    if (got := store.get(id)) != record:
        raise AssertionError(f"After {_shown(after)}, get({id!r}) {_contrast(record, got)}")


def expect_write(store: Any, call: Call, record: Any, given: str = "") -> None:
    """The call returns the record, and `get` then shows it."""
    __tracebackhide__ = True
    expect(store, call, record, given)
    expect_stored(store, record.id, record, call)


def expect_refusal(
    store: Any, call: Call, error: type[Exception], record: Any, given: str = ""
) -> None:
    """The call raises the error, and `get` still shows the record."""
    __tracebackhide__ = True
    expect(store, call, error, given)
    expect_stored(store, record.id, record, call)


def expect_invalid(
    store: Any, creating: Callable[[Any], Call], valid: Any, flaws: Iterable[tuple[str, object]]
) -> None:
    """With any one of these fields' values, `create` is a ValueError. With none, it succeeds."""
    __tracebackhide__ = True
    creations = [creating(replace(valid, **{field: value})) for field, value in flaws]
    for creation in creations:
        expect(store, creation, ValueError)
        expect_stored(store, valid.id, None, creation)
    expect_write(store, creating(valid), valid)
    for creation in creations:
        expect_refusal(store, creation, ValueError, valid, "although its id is taken")


def expect_lifetimes(
    store: Any, creating: Callable[[Any], Call], like: Any, max_ttl: timedelta
) -> None:
    """At START, `create` takes each lifetime at its limit, and refuses it 1 µs beyond."""
    __tracebackhide__ = True
    limits: Mapping[str, tuple[datetime, datetime, list[tuple[str, object]]]] = {
        "just made": (START, START + SECOND, [("created_at", START + TICK)]),
        "nearly due": (CREATED, START + TICK, [("expires_at", at) for at in (START, START - TICK)]),
        "longest": (CREATED, CREATED + max_ttl, [("expires_at", CREATED + max_ttl + TICK)]),
    }
    for id, (created_at, expires_at, flaws) in limits.items():
        valid = replace(like, id=id, created_at=created_at, expires_at=expires_at)
        expect_invalid(store, creating, valid, flaws)


def near_misses(digest: str) -> list[str]:
    first, last = ("1" if digit == "0" else "0" for digit in (digest[0], digest[-1]))
    return [first + digest[1:], digest[:-1] + last, digest[:-1], digest.upper(), ""]


@contextmanager
def at(clock: Clock, instant: datetime) -> Iterator[None]:
    """Moves the clock for the block, and then back."""
    before, clock.now = clock.now, instant
    try:
        yield
    finally:
        clock.now = before


def _contrast(expected: object, got: object) -> str:
    return "; ".join(
        f"must give {path}{_shown(wanted)}, but gave {path}{_shown(found)}"
        for path, wanted, found in _differences("", expected, got)
    )


def _differences(path: str, expected: Any, got: Any) -> Iterator[tuple[str, object, object]]:
    """Two records of a dozen fields are hard to tell apart in print."""
    parts: dict[str, tuple[Any, Any]] = {}
    if type(expected) is type(got) and is_dataclass(got):
        parts = {f.name: (getattr(expected, f.name), getattr(got, f.name)) for f in fields(got)}
    elif isinstance(expected, list) and isinstance(got, list):
        ids = [[getattr(record, "id", record) for record in side] for side in (expected, got)]
        if ids[0] != ids[1]:
            path, expected, got = "ids", *ids
    differing = {name: pair for name, pair in parts.items() if pair[0] != pair[1]}
    for name, pair in differing.items():
        yield from _differences(f"{path}.{name}".lstrip("."), *pair)
    if not differing:
        yield path and f"{path}=", expected, got


def _shown(value: object) -> str:
    if isinstance(value, type):
        return value.__name__
    if isinstance(value, datetime):
        return value.isoformat()
    text = repr(value).replace("operator.methodcaller", "call")
    return text if len(text) < 1200 else f"{text[:600]} ... {text[-600:]}"
