"""Lays the events of an iteration side by side, one column for each actor."""

import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from storeproof.hazards.actors import NAMES, Attempt
from storeproof.hazards.step import Step
from storeproof.observe.operations import MAX_ROWS
from storeproof.problems import summarize

Redact = Callable[[str], str]

WIDTH = 100
NARROWEST = 28
MAX_EVENTS = 120
MAX_TEXT = 240
MAX_VALUES = 120


@dataclass
class Event:
    actor: int
    note: str = ""
    step: Step | None = None
    """A step that is sent now."""
    answer: Step | None = None
    """A step whose result arrives now."""
    ending: Attempt | None = None


def render(events: Sequence[Event], actors: int, redact: Redact) -> str:
    width = max(NARROWEST, (WIDTH - 5) // actors - 3)

    def row(number: object, actor: int, text: str) -> str:
        cells = [(text if column == actor else "").ljust(width) for column in range(actors)]
        return f"{number:>3}  {' | '.join(cells)}".rstrip()

    lines = [f"     {' | '.join(name.ljust(width) for name in NAMES[:actors])}".rstrip()]
    hidden = range(MAX_EVENTS // 2, len(events) - MAX_EVENTS // 2)
    for position, event in enumerate(events):
        if position not in hidden:
            parts = _describe(event, redact)
            texts = [
                t for part in parts for t in textwrap.wrap(part, width, subsequent_indent="  ")
            ]
            lines += [row("" if n else position, event.actor, t) for n, t in enumerate(texts)]
        elif position == hidden.start:
            lines.append(f"     ... {len(hidden)} more events ...")
    return "\n".join(lines)


def _describe(event: Event, redact: Redact) -> list[str]:
    def clip(text: str, limit: int = MAX_VALUES) -> str:
        # Scrubbed first: a password that has been cut or wrapped could no longer be found.
        text = re.sub(r"\s+", " ", redact(text)).strip()
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[: limit + 1])
        return text if len(text) <= limit else f"{text[: limit - 3]}..."

    parts = [clip(event.note, MAX_TEXT)]
    if step := event.step:
        parts += [clip(step.text, MAX_TEXT), step.values and f"with {clip(step.values)}"]
    if event.answer and (result := _result(event.answer)):
        parts.append(f"-> {clip(result)}")
    if ending := event.ending:
        error = ending.error
        described = f"raises {summarize(error)}" if error else f"returns {safe_repr(ending.value)}"
        parts.append(clip(described))
    return parts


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
