"""Makes text fit for UTF-8. A file name that is not valid UTF-8 reaches Python with surrogates."""

from typing import TypeVar

import msgspec

from storeproof.problems import change_texts, escape_surrogates

T = TypeVar("T", bound=msgspec.Struct)


def encodable(value: T) -> T:
    """The value, with each lone surrogate in any of its fields written as an escape."""
    try:
        msgspec.json.encode(value)
    except UnicodeEncodeError:
        escaped = change_texts(msgspec.to_builtins(value), escape_surrogates)
        return msgspec.convert(escaped, type(value))
    return value
