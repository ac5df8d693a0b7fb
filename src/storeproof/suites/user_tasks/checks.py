"""What the records refuse, so that no store has to."""

from collections.abc import Collection, Iterable

from storeproof.suites.kit.inputs import is_text

MAX_CHARS = 200
MAX_USER_CHARS = len("guest::") + 2 * MAX_CHARS
"""A guest's name holds a task's id and an invitation's."""
BYTES_PER_CHAR = 4


def is_name(value: object, most: int = MAX_CHARS) -> bool:
    return is_text(value, controls=False) and 0 < len(value) <= most


def check_name(most: int = MAX_CHARS, /, **names: object) -> None:
    for what, name in names.items():
        if not is_name(name, most):
            raise ValueError(f"{what} must be 1 to {most} characters, none a control character")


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
