"""Checks on what a caller gives to a store, so that every backend takes the same input.

Each raises ValueError.
"""

import re
from collections.abc import Mapping
from dataclasses import MISSING, fields
from datetime import datetime, timedelta
from math import inf
from typing import Any, TypeGuard

MAX_TTL = timedelta(minutes=15)
MAX_ROWS = 2**31 - 1
"""Every SQL provider takes this as a limit or an offset."""
_SURROGATES = re.compile(r"[\ud800-\udfff]")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def is_text(value: object, *, controls: bool = True) -> TypeGuard[str]:
    """Whether UTF-8 can encode it, and it has control characters only if `controls` allows."""
    if not isinstance(value, str) or _SURROGATES.search(value):
        return False
    return controls or not _CONTROLS.search(value)


def check_numbers(least: int, most: float = inf, /, **numbers: object) -> None:
    for what, number in numbers.items():
        if not isinstance(number, int) or isinstance(number, bool) or not least <= number <= most:
            bounds = f", at least {least}" if most == inf else f" from {least} to {most}"
            raise ValueError(f"{what} must be a whole number{bounds}")


def check_times(**times: object) -> None:
    for what, time in times.items():
        if not isinstance(time, datetime) or time.utcoffset() is None:
            raise ValueError(f"{what} must be a datetime with a time zone")


def check_version(version: int) -> None:
    if not isinstance(version, int):
        raise ValueError("version must be an integer")


def own_text(what: str, text: str, *, controls: bool = True) -> str:
    if not is_text(text, controls=controls):
        rule = "that UTF-8 can encode" if controls else "without control characters"
        raise ValueError(f"{what} must be text {rule}")
    return text


def own_bytes(what: str, data: bytes) -> bytes:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise ValueError(f"{what} must be bytes")
    return bytes(data)


def own_texts(what: str, texts: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(texts, Mapping):
        raise ValueError(f"{what} must be a mapping")
    each = f"each key and value of {what}"
    return {own_text(each, key): own_text(each, value) for key, value in texts.items()}


def check_untouched(record: Any) -> None:
    """A field with a default is the store's to set."""
    for field in fields(record):
        if field.default is not MISSING and getattr(record, field.name) != field.default:
            raise ValueError(f"{field.name} of a new record must be {field.default!r}")


def check_lifetime(record: Any, now: datetime, max_ttl: timedelta) -> None:
    check_times(created_at=record.created_at, expires_at=record.expires_at)
    if record.created_at > now:
        raise ValueError("created_at must not be in the future")
    if record.expires_at <= now:
        raise ValueError("expires_at must be in the future")
    # Subtracted directly, two times of one zone would differ by their wall clocks.
    if (record.expires_at - now) + (now - record.created_at) > max_ttl:
        raise ValueError(f"expires_at must be at most {max_ttl} after created_at")
