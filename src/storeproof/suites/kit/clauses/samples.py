"""Awkward content, and checks of the rules that the workflow contracts share."""

from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from typing import Any

import pytest

from storeproof.suites.kit.clauses.base import refused
from storeproof.suites.kit.names import BAD_NAMES, LOOKALIKES

NAMES = [*LOOKALIKES, "a ", " a", "\uff5e"]
"""Valid and all different. The last sorts after an emoji in UTF-16, and before it by code point."""

TEXTS = [
    "",
    " ",
    "null",
    "1\n2\r\n3\r",
    "\t'\"\\%s:x\x01 ",
    "é e\u0301 日本 🔑\u2028",
    "é" * 40_000,
]
BLOBS = [b"", b"\0", b" \0\0", b"null", b"\xff\xfe\r\n", bytes(range(256)), b"\x80" * 70_000]
"""As many as TEXTS. The last of each overflows a 64 KiB column."""

MAPPINGS = [{}, {"": ""}, {"b": "1", "a": "01", "A": "true", "a ": "", "a.b": "{}"}]
MAPPINGS += [dict(pairwise(TEXTS))]


class Interrupted(BaseException):
    """Like KeyboardInterrupt it escapes `except Exception`, but it does not end the test run."""


def spoil(container: Any) -> None:
    """Empties a list or a mapping and puts junk in it, unless it is read-only."""
    with suppress(AttributeError, TypeError):
        container.clear()
    with suppress(AttributeError, TypeError):
        container.append("junk")
    with suppress(TypeError):
        container["junk"] = "junk"


def reason(
    error: type[Exception], call: Callable[[], object], unchanged: Callable[[], object]
) -> str:
    """The message with which the call is `refused`."""
    __tracebackhide__ = True
    said = ""
    with refused(error, unchanged):
        try:
            call()
        except error as raised:
            said = str(raised)
            raise
    return said


def refuses_bad_names(*calls: Callable[[str], object], unchanged: Callable[[], object]) -> None:
    """Each call, given each bad name, raises ValueError."""
    __tracebackhide__ = True
    before = unchanged()
    for label, bad in BAD_NAMES.items():
        for number, call in enumerate(calls, 1):
            try:
                call(bad)
            except ValueError:
                continue
            pytest.fail(f"Call {number} took a bad name ({label}) with no ValueError: {bad[:20]!r}")
    if (after := unchanged()) != before:
        pytest.fail(f"A refused call changed the store:\nbefore: {before!r}\n after: {after!r}")
