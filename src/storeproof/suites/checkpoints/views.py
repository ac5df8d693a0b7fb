"""What a saver returned, and what it should have, in forms that compare and print well."""

import re
from collections import deque
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

from storeproof.suites.checkpoints.drafts import ADDRESS, FIELDS, Draft, checkpoint_id, copied

Writes = list[tuple[str, str, Any]]

_NUMBERED = re.compile(checkpoint_id(0xFFFF).replace("ffff", "([0-9a-f]{4})"))


def number(found: CheckpointTuple | None) -> int | str | None:
    """Its id, if no clause could have stored it."""
    if not found:
        return None
    match = _NUMBERED.fullmatch(str(found.checkpoint["id"]))
    return int(match[1], 16) if match else found.checkpoint["id"]


def numbers(listing: Iterable[CheckpointTuple]) -> list[Any]:
    return [number(found) for found in listing]


def address(config: RunnableConfig | None) -> dict[str, Any] | None:
    """The three keys that name a checkpoint. A saver may add others."""
    if config is None:
        return None
    return {key: value for key, value in config["configurable"].items() if key in ADDRESS}


def writes_of(found: CheckpointTuple) -> Writes:
    return [(task, channel, value) for task, channel, value in found.pending_writes or ()]


def unordered(writes: Iterable[tuple[str, str, Any]]) -> Writes:
    return sorted(writes, key=repr)


def metadata_of(found: CheckpointTuple) -> dict[str, Any]:
    """Without the address, which some savers copy into it from the config."""
    return {key: value for key, value in found.metadata.items() if key not in ADDRESS}


def fields_of(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    return {name: checkpoint[name] for name in FIELDS if name in checkpoint}


def whole(found: CheckpointTuple) -> dict[str, Any]:
    """Everything, for comparing one answer with another."""
    return copied(
        {
            "config": address(found.config),
            "parent": address(found.parent_config),
            "checkpoint": fields_of(found.checkpoint),
            "metadata": metadata_of(found),
            "writes": writes_of(found),
        }
    )


class Brief(NamedTuple):
    """Whose data it is. The rest has clauses of its own, so that one fault fails few clauses."""

    number: Any
    values: dict[str, Any]
    step: int | None
    writes: Writes


def brief(one: CheckpointTuple | Draft | None) -> Brief | None:
    if one is None:
        return None
    if isinstance(one, Draft):
        return Brief(one.number, one.values, one.metadata.get("step"), unordered(one.writes))
    values = one.checkpoint["channel_values"]
    return Brief(number(one), values, one.metadata.get("step"), unordered(writes_of(one)))


def exact(value: object) -> object:
    """Equal only for the same value of the same type, at every depth. NaN equals itself."""
    kind = type(value).__name__
    if isinstance(value, dict):
        items = {repr(key): exact(item) for key, item in value.items()}
        return items if type(value) is dict else (kind, items)
    if isinstance(value, set | frozenset):
        return kind, sorted(map(repr, value))
    if isinstance(value, list | tuple | deque):
        return [kind, *map(exact, value)]
    if isinstance(value, str | bytes) and len(value) > 500:
        data = value.encode() if isinstance(value, str) else value
        return f"{kind} of length {len(value)}, SHA-256 {sha256(data).hexdigest()}"
    return f"{kind} {value!r}"


def assert_same(found: Any, due: Any, when: str = "") -> None:
    """Compares mappings. The first line, which is all that the matrix shows, has both values."""
    __tracebackhide__ = True
    if found != due:
        missing = _Nothing()
        pairs = ((key, found.get(key, missing), due.get(key, missing)) for key in due | found)
        lines = [f"{key}: got {got!r}, not {right!r}" for key, got, right in pairs if got != right]
        raise AssertionError(f"{when}, " * bool(when) + "\n".join(lines))


class _Nothing:
    def __repr__(self) -> str:
        return "nothing"
