"""What a chat memory promises."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from storeproof.suites.kit.inputs import check_numbers, own_bytes, own_text
from storeproof.suites.kit.names import check_names


@dataclass(frozen=True)
class Part:
    kind: str
    data: bytes
    media_type: str | None = None


@dataclass(frozen=True)
class Message:
    """Every text here and in a Part is free: it may be empty or long, and hold any character.

    A store may replace NUL, or refuse the batch.
    """

    role: str
    text: str
    parts: tuple[Part, ...] | None = None


class ChatMemory(Protocol):
    """Each call is atomic, and none fails because of a rival. A bad id is a ValueError."""

    def append(self, id: str, messages: Sequence[Message]) -> None:
        """Adds the whole batch at the end, or none of it, and notes the clock's time.

        An empty batch does nothing.
        """

    def messages(self, id: str) -> list[Message]:
        """The history, oldest first, in a list that is the caller's own."""

    def delete(self, id: str) -> None:
        """Forgets the conversation, if there is one."""

    def conversations(self, limit: int, offset: int = 0) -> list[str]:
        """Ids, by the time of the last append, latest first; ties by id, in code point order.

        `limit < 1` or `offset < 0` is a ValueError.
        """


def own_batch(id: str, messages: Sequence[Message]) -> list[Message]:
    """The whole batch is checked and copied before any of it is stored."""
    check_names(id=id)
    return [_own_message(message) for message in messages]


def check_page(limit: int, offset: int) -> None:
    check_numbers(1, limit=limit)
    check_numbers(0, offset=offset)


def _own_message(message: Message) -> Message:
    if not isinstance(message, Message):
        raise ValueError("each message must be a Message")
    parts = None if message.parts is None else tuple(map(_own_part, message.parts))
    return Message(own_text("role", message.role), own_text("text", message.text), parts)


def _own_part(part: Part) -> Part:
    if not isinstance(part, Part):
        raise ValueError("each part must be a Part")
    media_type = None if part.media_type is None else own_text("media_type", part.media_type)
    return Part(own_text("kind", part.kind), own_bytes("data", part.data), media_type)
