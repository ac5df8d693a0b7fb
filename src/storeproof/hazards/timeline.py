"""Lays the events of an iteration side by side, one column for each actor."""

import re
import textwrap
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from storeproof.coverage_gate.record import TimelineEvent
from storeproof.hazards.actor.attempt import NAMES, Attempt
from storeproof.hazards.stepping.model import Step
from storeproof.observe.callers import is_application
from storeproof.observe.operations import MAX_ROWS
from storeproof.observe.sql.shorten import shortened
from storeproof.problems import summarize

Redact = Callable[[str], str]

WIDTH = 120
NARROWEST = 28
MAX_UNFOLDED_EVENTS = 20
MAX_LINES_IN_COLUMNS = 40
MAX_ENTRIES = 120
MAX_TEXT = 240
MAX_VALUES = 120
MAX_FRAMES = 5


@dataclass
class Event:
    actor: int
    note: str = ""
    step: Step | None = None
    """A step that is sent now."""
    answer: Step | None = None
    """A step whose result arrives now."""
    ending: Attempt | None = None


def entries(events: Sequence[Event], redact: Redact) -> list[TimelineEvent]:
    conflicts = _conflicts(events)
    return [_entry(event, redact, position in conflicts) for position, event in enumerate(events)]


def _entry(event: Event, redact: Redact, is_conflict: bool) -> TimelineEvent:
    def clip(text: str, limit: int | None = MAX_VALUES) -> str:
        # Redacted first: a password that has been cut or wrapped could no longer be found.
        text = re.sub(r"\s+", " ", redact(text)).strip()
        text = "".join(
            c if c.isprintable() else ascii(c)[1:-1] for c in text[: limit and limit + 1]
        )
        return text if limit is None or len(text) <= limit else f"{text[: limit - 3]}..."

    entry = TimelineEvent(event.actor, clip(event.note, MAX_TEXT), is_conflict=is_conflict)
    if step := event.step:
        entry.text = (
            shortened(clip(step.text, None)) if step.is_query else clip(step.text, MAX_TEXT)
        )
        entry.is_catalog = bool(step.statement and step.statement.only_reads_catalog)
        entry.values, entry.source = clip(step.values), clip(str(step.line or ""), None)
    if event.answer:
        entry.result = clip(_result(event.answer))
    if ending := event.ending:
        error = ending.error
        described = f"raises {summarize(error)}" if error else f"returns {safe_repr(ending.value)}"
        entry.text = clip(described)
    return entry


def _conflicts(events: Sequence[Event]) -> set[int]:
    """Steps of two actors on one table, of which one writes or locks it, and their commits."""
    steps = [(at, event.actor, event.step) for at, event in enumerate(events) if event.step]
    used = {(actor, table, _strength(s)) for _, actor, s in steps for table in s.tables}
    found, has_conflict = set(), set()
    for at, actor, step in steps:
        if any(
            other != actor and table in step.tables and strength + _strength(step) >= 2
            for other, table, strength in used
        ):
            found.add(at)
            if step.may_write:
                has_conflict.add(step.connection)
        elif step.kind in ("commit", "rollback") and step.connection in has_conflict:
            found.add(at)
            has_conflict.remove(step.connection)
    return found


def _strength(step: Step) -> int:
    """Ranks how widely a step conflicts.

    A write conflicts with any use of its table, and a lock with another lock.
    """
    return {"write": 2, "lock": 1}.get(step.statement.effect if step.statement else "", 0)


def render(events: Sequence[Event], actors: int, redact: Redact) -> str:
    shown = _without_catalog(_folded(events, entries(events, redact)))
    width = max(NARROWEST, (WIDTH - 5) // actors - 3)

    def in_column(actor: int, text: str) -> str:
        return " | ".join((text if one == actor else "").ljust(width) for one in range(actors))

    heading = f"     {' | '.join(name.ljust(width) for name in NAMES[:actors])}".rstrip()
    lines = ([heading] if actors > 1 else []) + _lines(shown, width, in_column)
    if actors > 1 and len(lines) > MAX_LINES_IN_COLUMNS:
        lines = _lines(shown, WIDTH - 15, lambda a, text: f"{'    ' * a}{NAMES[a]} | {text}")
    if any(entry.is_conflict for _, entry in shown):
        lines += [
            "",
            "* Conflicts with another actor: both use the table, and one writes or both lock.",
        ]
    for event in events:
        if event.ending and event.ending.error:
            lines += ["", redact(_traceback(NAMES[event.actor], event.ending.error))]
    return "\n".join(lines)


def _lines(
    shown: list[tuple[int, TimelineEvent]], width: int, place: Callable[[int, str], str]
) -> list[str]:
    lines = []
    hidden = range(MAX_ENTRIES // 2, len(shown) - MAX_ENTRIES // 2)
    for index, (position, entry) in enumerate(shown):
        if index not in hidden:
            parts = [entry.text, entry.values and f"with {entry.values}"]
            parts += [entry.result and f"-> {entry.result}", entry.source and f"at {entry.source}"]
            number = f"{position:>3}{'*' * entry.is_conflict}"
            for text in _packed([part for part in parts if part], width):
                lines.append(f"{number:4} {place(entry.actor, text)}".rstrip())
                number = ""
        elif index == hidden.start:
            lines.append(f"     ... {len(hidden)} more events ...")
    return lines


def _packed(parts: list[str], width: int) -> list[str]:
    """Wraps parts into lines.

    A part follows on the same line if it fits there whole. A path is never broken.
    """
    lines = textwrap.wrap(parts[0], width, subsequent_indent="  ") if parts else [""]
    for part in parts[1:]:
        if len(lines[-1]) + len(part) + 2 <= width:
            lines[-1] += f"  {part}"
        elif part.startswith("at "):
            lines.append(f"  {part}")
        else:
            lines += textwrap.wrap(part, width, initial_indent="  ", subsequent_indent="  ")
    return lines


def _folded(
    events: Sequence[Event], described: list[TimelineEvent]
) -> list[tuple[int, TimelineEvent]]:
    """Shortens a long timeline, to one line for each run of steps that explain nothing."""
    if len(events) <= MAX_UNFOLDED_EVENTS:
        return list(enumerate(described))
    busy = [at for at, event in enumerate(events) if event.step and event.step.durable]
    has_conflicts = any(entry.is_conflict for entry in described)
    seen: set[object] = set()

    def kind(at: int) -> tuple[int, str]:
        event, entry = events[at], described[at]
        step = event.step
        if step is None or step.failed or step.connection is None or event.answer is None:
            return event.actor, ""
        if not entry.is_conflict:
            return event.actor, "" if step.may_write and not has_conflicts else "quiet"
        # The same SQL again, with no commit of another's since, is unlikely to be the cause.
        commits = sum(other < at and events[other].actor != event.actor for other in busy)
        key = event.actor, step.text, commits
        following = events[at + 1].step if at + 1 < len(events) else None
        is_last = following is None or following.text != step.text
        is_repeat = key in seen and step.kind == "statement" and not is_last
        seen.add(key)
        return event.actor, "quiet" if is_repeat else ""

    shown = []
    for (actor, is_quiet), group in groupby(range(len(events)), kind):
        run = list(group)
        if is_quiet and len(run) > 1:
            repeats = sum(described[at].is_conflict for at in run)
            what = "repeat a conflict above or have none" if repeats else "do not conflict"
            shown.append((run[0], TimelineEvent(actor, f"... {len(run)} steps that {what}")))
        else:
            shown += [(at, described[at]) for at in run]
    return shown


def _without_catalog(shown: list[tuple[int, TimelineEvent]]) -> list[tuple[int, TimelineEvent]]:
    """Gives one line to each run of the long queries with which an ORM looks at its tables."""
    kept = []
    for (actor, is_catalog), group in groupby(shown, lambda one: (one[1].actor, one[1].is_catalog)):
        run = list(group)
        if is_catalog:
            what = "1 query" if len(run) == 1 else f"{len(run)} queries"
            run = [(run[0][0], TimelineEvent(actor, f"... {what} of the catalog"))]
        kept += run
    return kept


def _traceback(name: str, error: BaseException) -> str:
    frames = [
        (frame, number)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if is_application(frame.f_globals.get("__name__", ""))
    ]
    lines = traceback.StackSummary.extract(iter(frames[-MAX_FRAMES:])).format()
    return f"Traceback of {name}, in the application:\n{''.join(lines)}{summarize(error)}"


def _result(step: Step) -> str:
    if not step.rows or step.result:
        return step.result
    rows = [safe_repr(row) for row in step.rows[:-1]]
    return ", ".join([*rows[:-1], "..."] if len(rows) == MAX_ROWS else rows) or "no rows"


def safe_repr(value: object) -> str:
    try:
        return repr(value)
    except Exception:
        return f"<{type(value).__name__}>"
