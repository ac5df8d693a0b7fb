"""The approval rules, apart from any storage. Each checks its input, then gives a `Change`."""

import hmac
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta

from storeproof.suites.approvals.contract import MAX_COMMENT, Approval, Status
from storeproof.suites.kit.errors import BadToken, Conflict, WrongState
from storeproof.suites.kit.inputs import check_lifetime, check_untouched, check_version, own_text
from storeproof.suites.kit.names import check_trimmed_names
from storeproof.suites.kit.secret import check_digests

Change = Callable[[Approval, datetime], Approval]
"""From the stored record and the time, the record to store. It raises to refuse."""


def check_new(approval: Approval, now: datetime, max_ttl: timedelta) -> None:
    check_trimmed_names(
        id=approval.id, subject=approval.subject, requested_by=approval.requested_by
    )
    check_digests(token_digest=approval.token_digest)
    check_untouched(approval)
    check_lifetime(approval, now, max_ttl)


def decide(status: Status, version: int, by: str, comment: str | None) -> Change:
    check_trimmed_names(by=by)
    if comment is not None:
        own_text("comment", comment)
        if len(comment) > MAX_COMMENT:
            raise ValueError(f"comment must be at most {MAX_COMMENT} characters")
    return _close(status, version, by, comment)


def time_out(version: int) -> Change:
    return _close("timed_out", version, None, None)


def consume(version: int, token_digest: str, by: str) -> Change:
    """A replay gives the record back as it is."""
    check_version(version)
    check_digests(token_digest=token_digest)
    check_trimmed_names(by=by)

    def change(approval: Approval, now: datetime) -> Approval:
        if approval.status != "approved":
            raise WrongState
        if not hmac.compare_digest(approval.token_digest, token_digest):
            raise BadToken
        if approval.consumed_by not in (None, by):
            raise WrongState
        if version != 1:
            raise Conflict
        if approval.consumed_by == by:
            return approval
        if now >= approval.expires_at:
            raise WrongState
        return replace(approval, version=2, consumed_by=by, consumed_at=now)

    return change


def _close(status: Status, version: int, by: str | None, comment: str | None) -> Change:
    check_version(version)

    def change(approval: Approval, now: datetime) -> Approval:
        if approval.version != version:
            raise Conflict
        if approval.status != "pending" or (now >= approval.expires_at) != (status == "timed_out"):
            raise WrongState
        return replace(
            approval, status=status, version=1, decided_by=by, decided_at=now, comment=comment
        )

    return change
