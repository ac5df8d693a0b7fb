"""What the command asks of a pytest process, and the lines in which that answers."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from storeproof.mutation.model import Mutant, Status
from storeproof.observe.guard.journal import Entries
from storeproof.problems import Problem

VARIABLE = "_STOREPROOF_MUTATE"
"""Names the process's own folder, which holds its job and its events."""
ONLY_THE_COUNT = "it matched more rows, but left the table the same"


class Job(msgspec.Struct):
    root: str
    journal: str = ""
    """The folder of the run's `Journal`."""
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


class Event(msgspec.Struct, tag=True):
    pass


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
    """Sent with no status before the run, so that the death of the process has a mutant."""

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


class Stopped(Event):
    problem: Problem


class Ended(Event):
    """Every test was recorded."""


Outcome = Recorded | Skipped | LeftOut
AnyEvent = Collected | Outcome | Read | Lasting | Tried | Doubted | Damaged | Stopped | Ended


class Channel:
    def __init__(self, folder: Path) -> None:
        self.job_file = folder / "job.json"
        self.stop_file = folder.parent / "stop"
        events = Entries[Any](str(folder / "events.jsonl"), AnyEvent)
        self.post: Callable[[Event], None] = events.append
        self.news: Callable[[], list[AnyEvent]] = events.news
