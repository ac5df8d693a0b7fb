"""Secrets for clauses to store, and ways to see where one has turned up."""

import gc
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FrameType, FunctionType, ModuleType

import pytest

from storeproof.suites.kit.raw import forms_found
from storeproof.suites.kit.secret import Secret

MARK = b"open-sesame-7f3a9c51e2b8d604"
"""Within each secret that `marked` makes. It is ASCII, so it survives being printed."""

AWKWARD_SECRETS = {
    "empty": Secret(b""),
    "padded": Secret(b" \0a\0 \n\0"),
    "every byte": Secret(bytes(range(256))),
    "large": Secret(bytes(range(250)) * 400),
}


def marked(tag: str = "") -> Secret:
    return Secret(b"\0\xff" + MARK + tag.encode() + b" \0")


def check_unspoken(words: Iterable[object], source: str) -> None:
    __tracebackhide__ = True
    if forms := forms_found(MARK, words):
        raise AssertionError(f"{source} holds the secret ({forms[0]})")


def check_unreachable(result: object, source: str) -> None:
    """Nothing that the result refers to, at any depth, is a marked secret."""
    __tracebackhide__ = True
    texts = (part for part in _reachable(result) if isinstance(part, str | bytes | bytearray))
    check_unspoken(texts, source)


def words_of(error: BaseException) -> Iterator[str]:
    """What a traceback would print of the error and those behind it, and their attributes."""
    link: BaseException | None = error
    while link is not None:
        yield from (str(link), repr(link), repr(vars(link)))
        link = link.__cause__ or (None if link.__suppress_context__ else link.__context__)


@contextmanager
def logs_heard() -> Iterator[list[str]]:
    """Collects what any logger is told, at any level, in place of its handlers."""
    heard: list[str] = []

    def hear(logger: logging.Logger, record: logging.LogRecord) -> None:
        heard.extend([logging.Formatter().format(record), repr(vars(record))])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logging.Logger, "isEnabledFor", lambda logger, level: True)
        patch.setattr(logging.Logger, "handle", hear)
        yield heard


def _reachable(root: object) -> Iterator[object]:
    seen: dict[int, object] = {}
    waiting = [root]
    while waiting:
        one = waiting.pop()
        # Classes, modules, frames and a function's globals lead to all that there is.
        if id(one) in seen or isinstance(one, type | ModuleType | FrameType):
            continue
        seen[id(one)] = one
        yield one
        if isinstance(one, FunctionType):
            waiting += [one.__closure__, one.__defaults__]
        else:
            waiting += [*gc.get_referents(one), *(one if isinstance(one, dict) else ())]
