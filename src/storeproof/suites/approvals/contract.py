"""What an approval store promises."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

Status = Literal["pending", "approved", "denied", "timed_out"]

MAX_COMMENT = 4096


@dataclass(frozen=True)
class Approval:
    """Due once `now >= expires_at`. `token_digest` is lowercase SHA-256 hex."""

    id: str
    subject: str
    requested_by: str
    token_digest: str
    created_at: datetime
    expires_at: datetime
    status: Status = "pending"
    version: int = 0
    decided_by: str | None = None
    decided_at: datetime | None = None
    comment: str | None = None
    consumed_by: str | None = None
    consumed_at: datetime | None = None


@dataclass(frozen=True)
class Receipt:
    approval: Approval
    replayed: bool


class ApprovalStore(Protocol):
    """Each call is atomic, a write returns what `get` then shows, and a refusal changes nothing.

    Ids, subjects and actors are names: 1 to 256 bytes of UTF-8, with no control character and no
    whitespace at either end, compared exactly. The first error that applies is raised: ValueError
    (bad input), NotFound, Conflict (not the record's version), WrongState. Whoever loses a race
    gets the error that a late caller would.
    """

    def create(self, approval: Approval) -> Approval:
        """Conflict if the id is taken.

        ValueError for a bad name or digest, for any field from `status` on that is not at its
        default, and unless `created_at <= now < expires_at <= created_at + max_ttl`. The option
        `max_ttl` is 15 minutes by default.
        """

    def get(self, id: str) -> Approval | None:
        """Never expires anything."""

    def approve(self, id: str, version: int, by: str, comment: str | None = None) -> Approval:
        """Sets the status, version 1, `decided_by`, `decided_at` and the comment, exactly as given.

        WrongState unless it is pending and not due. ValueError for over 4096 characters of comment.
        """

    def deny(self, id: str, version: int, by: str, comment: str | None = None) -> Approval:
        """As `approve`."""

    def time_out(self, id: str, version: int) -> Approval:
        """Sets the status, version 1 and `decided_at`. WrongState unless it is pending and due."""

    def consume(self, id: str, version: int, token_digest: str, by: str) -> Receipt:
        """Spends an approval. After ValueError and NotFound, the first rule that matches applies.

        1. Not approved: WrongState.
        2. Another digest (compare in constant time): BadToken. A malformed one may be a ValueError.
        3. Consumed by another actor: WrongState.
        4. `version` is not 1: Conflict.
        5. Consumed by this actor: a replay, which writes nothing.
        6. Due: WrongState.
        7. Otherwise it sets `consumed_by`, `consumed_at` and version 2, and stays approved.
        """
