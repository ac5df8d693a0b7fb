"""NUL in free text, which a PostgreSQL `text` or `jsonb` column cannot hold."""

import re
from collections.abc import Callable
from typing import TypeVar

import pytest

T = TypeVar("T")

WITH_NUL = "ahead\0behind"


def unless_refused(write: Callable[[], T], unchanged: Callable[[], object]) -> list[T]:
    """The write's result, or nothing if it raised. Then `unchanged()` must have stayed so."""
    __tracebackhide__ = True
    before = unchanged()
    try:
        return [write()]
    except Exception as error:
        refusal = type(error).__name__
    if (after := unchanged()) != before:
        pytest.fail(
            f"A text with NUL was refused ({refusal}), yet the store changed:\n"
            f"before: {before!r}\n after: {after!r}"
        )
    return []


def check_rest_kept(*texts: str | None) -> None:
    """Each is WITH_NUL, with its NUL kept, dropped, or replaced by a mark or an escape."""
    __tracebackhide__ = True
    for text in texts:
        if text is None or not re.fullmatch("ahead.{0,8}behind", text, re.DOTALL):
            pytest.fail(
                f"{WITH_NUL!r} came back as {text!r}. A store may refuse the call or replace the "
                "NUL, but must keep the rest of the text."
            )
