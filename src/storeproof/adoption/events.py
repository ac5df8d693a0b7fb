"""What `storeproof init` asks of a child pytest, and the events with which that answers."""

from typing import Literal

import msgspec

from storeproof.config import Config
from storeproof.launch.protocol import CommonEvent, Event
from storeproof.problems import Problem

SQLITE_URL = r"""["']sqlite(\+\w+)?://"""
"""Finds an engine that is written in the code."""


class Sample(msgspec.Struct):
    """The details of a child's task."""

    root: str
    config: Config
    """It stands in for `[tool.storeproof]`, which is not written yet."""
    first_files: list[str]
    tests: list[str]
    """The ids of the tests to run, if an earlier child has chosen them."""


class Collected(Event):
    tests: int
    errors: list[str]
    """A line for each file that could not be collected."""


class Read(Event):
    """The project, or a library of its, looked for this variable."""

    name: str
    is_set: bool


class LedAstray(Event):
    """This variable holds the address of a database that the guard refused."""

    name: str


class StartedProcess(Event):
    """A test has started a process, whose reads of variables are not seen."""


class ChoseEngine(Event):
    """Django's settings have this ENGINE, before Storeproof replaces it."""

    engine: str


class Blocked(Event):
    """A test was kept from a server that is not a lent database's."""

    step: str


class Tried(Event):
    test: str
    outcome: Literal["passed", "failed", "skipped"] = "passed"
    reason: str = ""
    has_evidence: bool = False
    """Whether the matrix would say that it ran on the provider."""
    has_connected: bool = False
    """Whether it or its fixtures sent anything to the provider."""
    elsewhere: str = ""
    """The scratch database that it used in place of the provider."""
    has_own_engine: bool = False
    """Whether it used a SQLAlchemy engine on a SQLite database that was not lent."""
    drivers: list[str] = []
    is_raw: bool = False
    """Whether it sent the provider a statement that neither SQLAlchemy nor Django wrote."""
    refusal: Problem | None = None

    @property
    def shows_something(self) -> bool:
        """Whether it says anything of how the tests get their database."""
        has_sent = self.has_connected or self.has_evidence or self.has_own_engine
        return bool(has_sent or self.elsewhere or self.outcome == "failed")


AnyEvent = (
    Collected | Read | LedAstray | StartedProcess | ChoseEngine | Blocked | Tried | CommonEvent
)
