"""What `storeproof mutate` asks of a child pytest, and the events with which that answers."""

import msgspec

from storeproof.launch.protocol import CommonEvent, Event
from storeproof.mutation.model import Mutant, Status

ONLY_THE_COUNT = "it matched more rows, but left the table the same"


class Mutations(msgspec.Struct):
    """The details of a child's task: to record the tests, or to rerun some with mutants."""

    root: str
    reruns: dict[str, list[str]] | None = None
    """By test, cheapest first, the mutants to run it with. None asks for a recording."""
    careful: set[str] = set()
    """Tests to run unbroken after every kill."""
    only: list[str] = []
    files: list[str] | None = None


class Sighting(msgspec.Struct):
    """What one test showed of one mutant."""

    mutant: Mutant
    in_body: bool = False
    """False if only the test's fixtures reached it."""
    difference: str = ""
    is_unsure: bool = False
    """No difference was seen, but there may be one."""
    is_invalid: bool = False
    probes: int = 0


class Collected(Event):
    tests: int
    partial: list[str]


class Recorded(Event):
    test: str
    seconds: float
    statements: int
    providers: list[str]
    sightings: list[Sighting]


class Skipped(Event):
    test: str


class LeftOut(Event):
    test: str
    why: str


class Read(Event):
    statement: str
    """A hash."""
    unreadable: str = ""


class Lasting(Event):
    """A scratch database whose name another process would use too."""

    location: str
    file: str


class Tried(Event):
    """A test was run with a mutant.

    It is also sent with no status before the run, so that a death can be blamed on that mutant.
    """

    test: str
    mutant: str
    status: Status | None = None
    stopped: str = ""
    """The step of the application's that confinement refused."""


class Doubted(Event):
    """The test failed unbroken after its mutants, so their kills may be false."""

    test: str


class Damaged(Event):
    """A file could not be restored."""


class Ended(Event):
    """Every test was recorded."""


Outcome = Recorded | Skipped | LeftOut
AnyEvent = Collected | Outcome | Read | Lasting | Tried | Doubted | Damaged | Ended | CommonEvent
