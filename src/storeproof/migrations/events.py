"""What a process of `storeproof migrations` is asked to do, and what it reports."""

from typing import NamedTuple

import msgspec

from storeproof.launch.protocol import CommonEvent, Event

MODELS = "(models)"
"""The row of the table for the checks that follow the last migration."""
NOT_CHECKED = "not-checked"


class Selection(msgspec.Struct):
    """With neither field, every migration is checked."""

    names: list[str] = []
    files: list[str] | None = None
    """Those that `--since` found."""


class Line(NamedTuple):
    file: str
    """From the project's folder."""
    number: int = 1
    function: str = ""
    source: str = ""


class Issue(msgspec.Struct):
    """A finding, as one provider's process sees it."""

    kind: str
    what: str
    """Follows the migration's name and the provider in the summary, as in "fails when empty"."""
    line: Line
    subject: str = ""
    """Tells it from the migration's other issues of its kind. It is part of the id."""
    advice: bool = False
    details: list[str] = []
    cure: str = ""


class Planned(Event):
    """The rows of the table that this process is going to report."""

    names: list[str]
    notes: list[str]


class Checked(Event):
    name: str
    issues: list[Issue]
    has_downgrade: bool = True


class Ended(Event):
    """The process has reported all that it could."""


AnyEvent = CommonEvent | Planned | Checked | Ended
