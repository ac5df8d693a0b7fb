"""Makes text fit for UTF-8. A file name that is not valid UTF-8 reaches Python with surrogates."""

from typing import Any, TypeVar

import msgspec

from storeproof.problems import escape_surrogates

T = TypeVar("T", bound=msgspec.Struct)


def encodable(value: T) -> T:
    """The value, with each lone surrogate in any of its fields written as an escape."""
    try:
        msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.convert(_escaped(msgspec.to_builtins(value)), type(value))
    return value


def _escaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {_escaped(key): _escaped(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_escaped(item) for item in value]
    return escape_surrogates(value) if isinstance(value, str) else value
