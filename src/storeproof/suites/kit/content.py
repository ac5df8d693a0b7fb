"""Checks and copies what a caller hands to a store, so that every backend takes the same input."""

from collections.abc import Mapping

from storeproof.suites.kit.inputs import check_text

MAX_ROWS = 2**31 - 1
"""Every SQL provider takes this as a limit or an offset."""


def own_text(what: str, text: str) -> str:
    check_text(what, text)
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


def check_least(least: int, **numbers: int) -> None:
    for what, number in numbers.items():
        if not isinstance(number, int) or isinstance(number, bool) or number < least:
            raise ValueError(f"{what} must be a whole number, at least {least}")
