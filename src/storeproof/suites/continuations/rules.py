"""The continuation rules, apart from any storage. Each checks its input, then gives a `Change`."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta

from storeproof.suites.continuations.contract import MAX_LISTED, Continuation
from storeproof.suites.kit.errors import Conflict, WrongState
from storeproof.suites.kit.inputs import check_lifetime, check_times, check_untouched, check_version
from storeproof.suites.kit.names import check_trimmed_names
from storeproof.suites.kit.secret import Secret, check_secrets, digest_of

Change = Callable[[Continuation, datetime], Continuation]
"""From the stored record and the time, the record to store. It raises to refuse."""

_REASON = "[a-z0-9][a-z0-9._:-]{0,63}"


def check_new(record: Continuation, arguments: Secret, now: datetime, max_ttl: timedelta) -> None:
    check_trimmed_names(id=record.id)
    check_secrets(arguments=arguments)
    check_untouched(record)
    check_lifetime(record, now, max_ttl)
    if record.arguments_digest != digest_of(arguments):
        raise ValueError("arguments_digest must be the lowercase SHA-256 hex of the arguments")


def check_listing(cutoff: datetime, limit: int) -> None:
    check_times(cutoff=cutoff)
    if not isinstance(limit, int) or not 1 <= limit <= MAX_LISTED:
        raise ValueError(f"limit must be from 1 to {MAX_LISTED}")


def lapse(record: Continuation, now: datetime) -> Continuation:
    """Expires the record if that is due, and otherwise gives it back as it is."""
    if record.status == "pending" and now >= record.expires_at:
        return replace(record, status="expired", version=1)
    return record


def claim(version: int, by: str) -> Change:
    check_trimmed_names(by=by)
    return _in_time(
        version,
        lambda record, now: replace(
            record, status="claimed", version=1, claimed_by=by, claimed_at=now
        ),
    )


def cancel(version: int) -> Change:
    return _in_time(version, lambda record, now: replace(record, status="cancelled", version=1))


def unless_expired(record: Continuation) -> Continuation:
    """Refuses a late cancel. It is called after the expiry is stored, so that the expiry stays."""
    if record.status == "expired":
        raise WrongState
    return record


def expire(version: int) -> Change:
    check_version(version)

    def change(record: Continuation, now: datetime) -> Continuation:
        expired = lapse(record, now)
        _require(record, version, expired is not record)
        return expired

    return change


def complete(version: int, by: str) -> Change:
    check_version(version)
    check_trimmed_names(by=by)

    def change(record: Continuation, now: datetime) -> Continuation:
        _require(record, version, record.status == "claimed" and record.claimed_by == by)
        return replace(record, status="completed", version=2, completed_at=now)

    return change


def abandon(version: int, by: str, reason: str) -> Change:
    check_version(version)
    check_trimmed_names(by=by)
    if not isinstance(reason, str) or not re.fullmatch(_REASON, reason):
        raise ValueError(f"reason must match {_REASON}")

    def change(record: Continuation, now: datetime) -> Continuation:
        _require(record, version, record.status == "claimed")
        return replace(
            record, status="uncertain", version=2, abandoned_by=by, abandoned_at=now, reason=reason
        )

    return change


def _in_time(version: int, then: Change) -> Change:
    """Too late, it gives the expired record, for the store to keep before it refuses."""
    check_version(version)

    def change(record: Continuation, now: datetime) -> Continuation:
        record = lapse(record, now)
        if record.status == "expired":
            return record
        _require(record, version, record.status == "pending")
        return then(record, now)

    return change


def _require(record: Continuation, version: int, allowed: bool) -> None:
    if record.version != version:
        raise Conflict
    if not allowed:
        raise WrongState
