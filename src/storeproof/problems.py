"""How Storeproof says that something is wrong: a stable code, then the cause, then the cure."""

import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import Any

import msgspec


class Problem(msgspec.Struct, frozen=True):
    code: str
    message: str
    """The cause, then on a new line the cure."""

    @property
    def cause(self) -> str:
        return self.message.partition("\n")[0]

    @property
    def cure(self) -> str:
        return self.message.partition("\n")[2]

    def __str__(self) -> str:
        return f"{self.code}: {self.message}".replace("\n", "\n  ")


def problem(code: str, cause: str, cure: str) -> Problem:
    return Problem(code, escape_surrogates(f"{cause}\n{cure}"))


def escape_surrogates(text: str) -> str:
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


class StoreproofError(Exception):
    """Storeproof could not do its part. A known failure never covers one."""

    def __init__(self, code: str, cause: str, cure: str) -> None:
        self.problem = problem(code, cause, cure)
        super().__init__(code, cause, cure)

    def __str__(self) -> str:
        return str(self.problem)


class ProviderError(StoreproofError):
    """A provider cannot be used at all, so the run reports it once instead of once per test."""


class LeakWarning(UserWarning):
    """A test left a transaction open, and Storeproof ended it."""


def choices(wrong: object, known: Iterable[str]) -> str:
    """The cure for a mistyped name."""
    names = sorted(known)
    by_fold = {name.casefold(): name for name in names}
    if close := get_close_matches(str(wrong).casefold(), by_fold, n=1):
        return f"Did you mean {by_fold[close[0]]}?"
    return f"Use one of: {abbreviate(names, 12)}." if names else "Remove it: there are none."


def abbreviate(names: Iterable[str], limit: int = 5) -> str:
    """A list short enough for one line of a message."""
    listed = list(names)
    rest = len(listed) - limit
    return ", ".join(listed[:limit]) + (f" and {rest} more" if rest > 0 else "")


def summarize(error: BaseException) -> str:
    """An error's class and the first line of its message."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}".rstrip(": ")


def without_colours(text: str) -> str:
    """Takes out the terminal's codes, with which pytest colours an assertion's message."""
    return re.sub(r"\x1b\[[0-9;]*m", "", text)


def one_line(error: object) -> str:
    """A whole message, for use inside a sentence. Redact it first: a cut could split a password."""
    text = " ".join(str(error).split()).rstrip(".")
    return (text if len(text) <= 400 else f"{text[:400]}...") or type(error).__name__


def change_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of JSON-like data, with each string and key passed through `change`."""
    if isinstance(value, dict):
        return {change_texts(k, change): change_texts(v, change) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [change_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def count_of(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
