"""What a workflow checkpoint store promises."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from storeproof.suites.kit.inputs import own_bytes, own_text, own_texts
from storeproof.suites.kit.names import check_names


@dataclass(frozen=True)
class Checkpoint:
    """Its *content* is `state`, `labels` and `recovery`.

    Passed back to the store it is a handle, which is *current* when its revision and generation
    are both those stored for its key.
    """

    key: str
    state: bytes
    labels: Mapping[str, str]
    recovery: str | None
    """Why an operator must step in. It does not stop any call."""
    revision: int
    generation: str
    """Opaque text, chosen by `create`. A handle may bring any text here; NUL may be refused."""


class CheckpointWriter(Protocol):
    def create(
        self, key: str, state: bytes, labels: Mapping[str, str], recovery: str | None = None
    ) -> Checkpoint:
        """Revision 1 of a generation that this key has never had. Conflict if the key exists."""

    def save(self, checkpoint: Checkpoint) -> Checkpoint:
        """Replaces all the content, and adds 1 to the revision even if the content is the same.

        Conflict unless the handle is current, and so also if the key is missing.
        """

    def delete(self, checkpoint: Checkpoint) -> None:
        """Conflict unless the handle is current. The handle's content is ignored."""


class CheckpointStore(CheckpointWriter, Protocol):
    """Each call is atomic. A bad key is a ValueError. A write returns what `load` then shows."""

    def load(self, key: str) -> Checkpoint | None:
        """The record, which shares no mutable part with the store."""

    def purge(self, key: str) -> None:
        """Deletes whatever the key has, if anything."""


def first_revision(
    key: str, state: bytes, labels: Mapping[str, str], recovery: str | None
) -> Checkpoint:
    return _checked(Checkpoint(key, state, labels, recovery, 1, secrets.token_hex(16)))


def next_revision(handle: Checkpoint) -> Checkpoint:
    return replace(_checked(handle), revision=handle.revision + 1)


def check_handle(handle: Checkpoint) -> None:
    check_names(key=handle.key)
    own_text("generation", handle.generation)
    if type(handle.revision) is not int or abs(handle.revision) >= 2**62:
        raise ValueError("revision must be a whole number that 64 bits can hold")


def _checked(given: Checkpoint) -> Checkpoint:
    check_handle(given)
    return replace(
        given,
        state=own_bytes("state", given.state),
        labels=own_texts("labels", given.labels),
        recovery=None if given.recovery is None else own_text("recovery", given.recovery),
    )
