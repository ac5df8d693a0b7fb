"""The messages between a command and a child pytest: one job in, and events out."""

from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from storeproof.observe.guard.journal import Entries
from storeproof.problems import Problem
from storeproof.providers.lifecycle.handoff import ProviderUpdate
from storeproof.writing import write

T = TypeVar("T")
JOB = "job"
"""The name of the message that holds the `Job`."""
PROVIDERS = "providers"
"""The name of the message in which xdist's controller tells its workers of the servers."""


class Task(msgspec.Struct):
    """Work that a child does in place of running each test once."""

    plugin: str
    """A subclass of `storeproof.plugin.tasks.base.TaskPlugin`, as "module:Class"."""
    details: dict[str, Any]
    """What that class is to do, as plain data."""
    advice: str
    """The cure that the guard gives with a refusal, where no database is lent."""
    may_skip_migrations: bool = False
    """Whether a kept schema will do, as in a local run."""
    forks: bool = False
    """Whether other processes must reach the tests' databases, so that memory will not do."""


class Share(msgspec.Struct):
    """How a child of `storeproof run` shares the machine and pytest's files with the others."""

    parts: int
    """How many providers the run has."""
    cores: int = 0
    """How many it may keep busy, beside the others. 0 if it runs alone."""
    has_terminal: bool = False
    """Whether it prints to the user's terminal, and not to a file."""
    only: list[str] | None = None
    """The tests to try again. Such a child writes none of pytest's files."""


class Job(msgspec.Struct):
    """What a child needs to know before it imports any plugin or conftest."""

    id: str
    """Part of the name of each database that it creates."""
    root: str = ""
    journal: str = ""
    """The folder of the run's `Journal`. A child that is given none keeps its own."""
    providers: dict[str, ProviderUpdate] = {}
    also: list[str] = []
    """Providers with no process of their own, whose suites run in this one."""
    is_part: bool = False
    """Whether the command judges the child's record, together with those of other providers."""
    task: Task | None = None
    share: Share | None = None


class Event(msgspec.Struct, tag=True):
    """Something that a child reports."""


class Stopped(Event):
    """The child cannot go on, for this reason."""

    problem: Problem


class ReachedMaxfail(Event):
    """`-x` or `--maxfail` has stopped the child, so the other providers should stop too."""


class Advanced(Event):
    """How far the child's tests have come."""

    done: int
    total: int
    failed: int


class NeedsMore(Event):
    """The child has given up, since it cannot work with its `Share`."""

    cores: int = 0
    """How many its workers need. 0 if it needs the terminal, as a debugger does."""


class LastFailed(Event):
    """What the child would have left in pytest's cache for `--lf`, and in which file."""

    file: str
    tests: list[str]


class Printed(Event):
    """A part of the child's output that its record does not tell, by its bytes' offsets."""

    start: int
    end: int | None = None


class FailedOutside(Event):
    """Something that the matrix has no cell for has failed: a doctest, or a file's collection."""

    name: str
    text: str


class Warned(Event):
    """pytest has come to its summary, with this many warnings."""

    count: int


CommonEvent = (
    Stopped | ReachedMaxfail | Advanced | NeedsMore | LastFailed | Printed | FailedOutside | Warned
)


class Channel:
    """A private folder that two processes share.

    xdist's controller and workers use one too. xdist has no channel of its own between collecting
    and running, and only then does the controller learn whether it has to start servers.
    """

    def __init__(self, folder: Path, events: Any = CommonEvent) -> None:
        """`events` is the union of the kinds that `news` can read."""
        self.folder = folder
        self.output = folder / "output"
        """What the child prints, unless that goes to the terminal."""
        self._events = Entries[Any](str(folder / "events.jsonl"), events)

    def put(self, name: str, message: object) -> None:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        write(self.folder / name, msgspec.json.encode(message))

    def get(self, name: str, shape: type[T]) -> T:
        return msgspec.json.decode((self.folder / name).read_bytes(), type=shape)

    def post(self, event: Event) -> None:
        self._events.append(event)

    def news(self) -> list[Any]:
        """Gives the events that were posted since the last call."""
        return self._events.news()

    def close(self) -> None:
        """Says that the child has removed its databases and closed its connections itself."""
        with suppress(OSError):
            (self.folder / "closed").touch()

    @property
    def is_closed(self) -> bool:
        return (self.folder / "closed").exists()

    def ask_to_stop(self) -> None:
        (self.folder / "stop").touch()

    @property
    def is_asked_to_stop(self) -> bool:
        return (self.folder / "stop").exists()
