"""What a caller got, in a form in which two callers' answers can be compared."""

import json
import re
from contextlib import suppress
from enum import Enum
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from storeproof.hazards.actor.attempt import is_programming_error, is_unexpected_error
from storeproof.providers.api.base import Provider

_OWN_TO_A_CALL = re.compile(r"[^/]*\d[^/]*|[^/]{20,}")
"""A part of a path that may be an id or a token."""
_WORD = re.compile(r"[A-Za-z][a-z_ -]{0,24}|[A-Z_]{1,24}")
_OF_AN_ORM = ("MultipleObjectsReturned", "ObjectDoesNotExist", "SQLAlchemyError", "PeeweeException")


class Answer(NamedTuple):
    text: str
    kind: Literal["done", "refused", "error"] = "done"
    """`refused` is the application's own no. An `error` is one that it did not handle."""
    flags: tuple[str, ...] = ()
    """The true and false values at the top of a JSON body."""


def of_response(status: int, location: str | None, body: bytes) -> Answer:
    """A status is not enough: success and refusal may both redirect, or both be 200 with a flag."""
    flags: list[tuple[str, bool]] = []
    with suppress(ValueError, AttributeError, RecursionError):
        flags = [(key, value) for key, value in json.loads(body).items() if type(value) is bool]
    text = str(status)
    if location and 300 <= status < 400:
        text += f" to {_OWN_TO_A_CALL.sub('*', urlsplit(location).path)}"
    shown = tuple(f"{key}={json.dumps(value)}" for key, value in flags)
    if status >= 500 and status != 503:
        return Answer(text, "error")
    says_no = any(key in ("ok", "success") and not value for key, value in flags)
    return Answer(text, "refused" if status >= 400 or says_no else "done", shown)


def of_value(value: object) -> Answer:
    return Answer(_described(value), "refused" if value is False else "done")


def of_error(error: BaseException, provider: Provider, *, is_request: bool) -> Answer:
    """An application raises ValueError and its own classes on purpose, unless a client gets one."""
    names = {base.__name__ for base in type(error).__mro__}
    is_builtin = type(error).__module__ == "builtins"
    is_unhandled = (
        is_request
        or is_programming_error(error, provider)
        or (is_unexpected_error(error, provider) and not is_builtin)
        or not names.isdisjoint(_OF_AN_ORM)
    )
    return Answer(type(error).__name__, "error" if is_unhandled else "refused")


def _described(value: object) -> str:
    """Keeps what tells success from refusal, and leaves out ids, tokens and times."""
    if value is None or isinstance(value, bool | Enum):
        return str(value)
    if isinstance(value, str) and _WORD.fullmatch(value):
        return repr(value)
    if type(value) is tuple and len(value) <= 4:
        return f"({', '.join(map(_described, value))})"
    if isinstance(value, int | float | str | bytes | list | dict | set) and not value:
        return repr(value)
    return f"<{type(value).__name__}>"
