"""What an actor's process and its thread say to each other.

process                      thread
Ready              ->
                   <-        BEGIN, in the actor's first turn
Reached            ->                                              (for each step)
                   <-        whether it may not wait for a lock, in the step's turn
BUSY or Answered   ->
                   <-        GO_ON
Ended              ->
"""

from typing import Any, Literal, NamedTuple

READY, BEGIN, BUSY, GO_ON = "ready", "begin", "busy", "go on"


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


class Fetched(NamedTuple):
    """The rows of the latest step, which the actor fetches only after its answer."""

    rows: list[str]


class Limited(NamedTuple):
    limit: str


class Ended(NamedTuple):
    value: Any
    error: BaseException | None
