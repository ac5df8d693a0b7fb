"""What an actor's process and its thread say to each other.

In order:

    process                      thread
    READY              ->
                       <-        how many steps it may take unasked, in the actor's first turn
    Reached            ->                                                       (for each step)
                       <-        whether it must not wait for a lock, in the step's turn
    BUSY or Answered   ->
                       <-        how many steps it may take unasked
    Ended              ->

Asking costs more than most statements do. So a caller that knows its order lets a process run
unasked up to where that order switches, and hears of those steps afterwards, as `Unasked`.
"""

from typing import Any, Literal, NamedTuple

READY, BUSY = "ready", "busy"


class ConnectionFacts(NamedTuple):
    number: int
    family: str
    reports_busy: bool
    session: int | None


class Line(NamedTuple):
    file: str
    function: str
    number: int
    module: str


class Reached(NamedTuple):
    kind: Literal["statement", "commit", "rollback", "call", "mark"]
    text: str
    fields: dict[str, Any]
    """The step's plain fields."""
    connection: ConnectionFacts | None
    line: Line | None
    note: Any
    """What the caller's `describe` gave."""


class Answered(NamedTuple):
    fields: dict[str, Any]


class Unasked(NamedTuple):
    steps: list[tuple[Reached, Answered]]


class Fetched(NamedTuple):
    """The rows of the latest step, which the actor fetches only after its answer."""

    rows: list[str]


class Limited(NamedTuple):
    limit: str


class Ended(NamedTuple):
    value: Any
    error: BaseException | None
