"""Text in a form on which LIKE means "casefolded, literal substring" under every collation.

Each character becomes its code point in hex, between dots. That leaves no case, accent, trailing
space or wildcard for a server to have views on.
"""

from storeproof.suites.user_tasks.checks import MAX_CHARS
from storeproof.suites.user_tasks.records import Task

WINDOW = 4000
"""The most that Oracle and SQL Server hold in a column that is no LOB."""
_LONGEST_PATTERN = MAX_CHARS * len("3b9.308.301.") + 1
"""One character folds to three at the most, as U+0390 does."""


def windows(task: Task) -> list[str]:
    """The task's text, in pieces that overlap so far that any match lies whole within one."""
    # No query has a control character, so no match can span two fields.
    text = _spelled("\0".join([task.title, task.summary, *task.tags]))
    starts = range(0, max(len(text) - _LONGEST_PATTERN, 1), WINDOW - _LONGEST_PATTERN)
    return [text[start : start + WINDOW] for start in starts]


def pattern(text: str) -> str:
    return f"%{_spelled(text)}%"


def _spelled(text: str) -> str:
    return "." + "".join(f"{ord(character):x}." for character in text.casefold())
