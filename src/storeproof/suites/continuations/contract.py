"""What a continuation store promises."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

from storeproof.suites.kit.secret import Secret

Status = Literal["pending", "claimed", "cancelled", "expired", "completed", "uncertain"]

FAMILY = "continuation"
MAX_LISTED = 100


@dataclass(frozen=True)
class Continuation:
    """Due once `now >= expires_at`. `arguments_digest` is lowercase SHA-256 hex."""

    id: str
    arguments_digest: str
    created_at: datetime
    expires_at: datetime
    status: Status = "pending"
    version: int = 0
    claimed_by: str | None = None
    claimed_at: datetime | None = None
    completed_at: datetime | None = None
    abandoned_by: str | None = None
    abandoned_at: datetime | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Claim:
    continuation: Continuation
    arguments: Secret


class ContinuationStore(Protocol):
    """Each call is atomic, and a write returns what `get` then shows.

    Ids and actors are names: 1 to 256 bytes of UTF-8, with no control character and no whitespace
    at either end, compared exactly. The first error that applies is raised: ValueError (bad input),
    NotFound, Conflict (not the record's version), WrongState. Whoever loses a race gets the error
    that a late caller would. A refusal changes nothing, except as `claim` says.

    Each change of status adds 1 to the version. The arguments are in no result but a `Claim`, and
    in no error. A cipher seals them with the context `continuation:<id>`, and the blob is erased
    when the record stops being pending.
    """

    def create(self, record: Continuation, arguments: Secret) -> Continuation:
        """Conflict if the id is taken. The arguments are any bytes, or none.

        ValueError for a bad name, a digest that is not the arguments', any field from `status` on
        that is not at its default, and unless `created_at <= now < expires_at <= created_at +
        max_ttl`. The option `max_ttl` is 15 minutes by default.
        """

    def get(self, id: str) -> Continuation | None:
        """First stores the expiry of a record that is pending and due. Never decrypts."""

    def claim(self, id: str, version: int, by: str) -> Claim:
        """Pending to claimed, with `claimed_by` and `claimed_at`. A claimed record never expires.

        Given good input, it first stores a due expiry, which stays although the call is refused:
        an expired record is WrongState whatever the version. If the arguments cannot be decrypted
        it raises Unreadable, and the record stays pending.
        """

    def cancel(self, id: str, version: int) -> Continuation:
        """Pending to cancelled. Treats a due or expired record as `claim` does."""

    def expire(self, id: str, version: int) -> Continuation:
        """Pending and due to expired."""

    def complete(self, id: str, version: int, by: str) -> Continuation:
        """Claimed to completed, with `completed_at`. WrongState unless `by` is the claimant."""

    def abandon(self, id: str, version: int, by: str, reason: str) -> Continuation:
        """Claimed to uncertain, by anyone, with `abandoned_by`, `abandoned_at` and the reason.

        ValueError unless the whole reason matches `[a-z0-9][a-z0-9._:-]{0,63}`.
        """

    def sweep(self) -> int:
        """Expires every record that is pending and due, and says how many this call expired."""

    def stale_claims(self, cutoff: datetime, limit: int) -> list[Continuation]:
        """The first `limit` claimed records with `claimed_at <= cutoff`. Changes nothing.

        Sorted by `claimed_at`, then by the id's code points. ValueError unless `limit` is 1 to 100.
        """
