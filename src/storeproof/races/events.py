"""What the command gives a pytest process of `storeproof races`, and what that reports."""

import msgspec

from storeproof.findings.model import Finding
from storeproof.launch.protocol import CommonEvent, Event


class CallId(msgspec.Struct, frozen=True):
    """Finds a call again in another run of its test."""

    entry: str
    """The same for all requests. For a direct call, its function and the line that calls it."""
    number: int
    """How many of the test's calls with that entry come before it."""


class Wanted(msgspec.Struct):
    """A call that is to be searched."""

    id: CallId
    database: int | str
    """The number of a lent database, or the name of one that the suite has made."""
    is_latest: bool
    """Whether that was the last one used before the call. Each run may get another."""


class Search(msgspec.Struct):
    ends_at: float
    """When the time budget is spent."""
    files: list[str] | None = None
    """For `--since`, the files of which a call must use one."""
    share: tuple[int, int] = (0, 1)
    """Which of how many processes this is."""
    again: dict[str, list[Wanted]] | None = None
    """The calls, by test, that a second run in an earlier process did not reach."""


class Collected(Event):
    tests: int
    narrowed_by: list[str]


class TestEnded(Event):
    has_passed: bool
    calls: int
    """Those that sent a statement."""
    left_out: list[str]
    """For each of its calls that is not chosen, why."""


class Searched(Event):
    orders: int
    crashes: int


class Found(Event):
    finding: Finding


class LeftOut(Event):
    """A chosen call could not be searched."""

    test: str
    why: str


class NotReached(Event):
    test: str
    calls: list[Wanted]


class Ended(Event):
    is_out_of_time: bool


AnyEvent = CommonEvent | Collected | TestEnded | Searched | Found | LeftOut | NotReached | Ended
