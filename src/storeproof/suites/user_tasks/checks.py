"""What the records refuse, so that no store has to."""

import re
from collections.abc import Collection, Iterable
from datetime import datetime

MAX_CHARS = 200
MAX_USER_CHARS = len("guest::") + 2 * MAX_CHARS
"""A guest's name holds a task's id and an invitation's."""
BYTES_PER_CHAR = 4

_UNFIT = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def is_name(value: object, most: int = MAX_CHARS) -> bool:
    return isinstance(value, str) and 0 < len(value) <= most and not _UNFIT.search(value)


def check_name(most: int = MAX_CHARS, /, **names: object) -> None:
    for what, name in names.items():
        if not is_name(name, most):
            raise ValueError(f"{what} must be 1 to {most} characters, none a control character")


def check_text(**texts: object) -> None:
    for what, text in texts.items():
        if not isinstance(text, str) or _UNFIT.search(text):
            raise ValueError(f"{what} must be text without control characters")


def check_time(**times: object) -> None:
    for what, time in times.items():
        if not isinstance(time, datetime) or time.utcoffset() is None:
            raise ValueError(f"{what} must be a datetime with a time zone")


def check_number(least: int, most: int, /, **numbers: object) -> None:
    for what, number in numbers.items():
        if type(number) is not int or not least <= number <= most:
            raise ValueError(f"{what} must be a whole number from {least} to {most}")


def check_choice(choices: Collection[str], /, **values: object) -> None:
    for what, value in values.items():
        if value not in choices:
            raise ValueError(f"{what} must be one of {', '.join(choices)}")


def listed(what: str, names: Iterable[str]) -> tuple[str, ...]:
    if isinstance(names, str):
        raise ValueError(f"{what} must be a collection of names, not one string")
    names = tuple(names)
    if not all(map(is_name, names)):
        raise ValueError(
            f"each of {what} must be 1 to {MAX_CHARS} characters, none a control character"
        )
    return names
