"""The rules for suspended invocations, apart from any storage."""

from collections.abc import Mapping
from dataclasses import replace

from storeproof.suites.kit.errors import Conflict, NotFound, WrongState
from storeproof.suites.kit.inputs import check_times, check_untouched, own_text
from storeproof.suites.kit.names import check_trimmed_names
from storeproof.suites.kit.secret import Secret, check_secrets, digest_of
from storeproof.suites.suspensions.contract import Suspension, Validate


def check_new(suspension: Suspension, envelope: Secret, validate: Validate | None) -> None:
    check_trimmed_names(id=suspension.id, operation=suspension.operation)
    check_times(created_at=suspension.created_at)
    check_secrets(envelope=envelope)
    check_untouched(suspension)
    if not isinstance(suspension.labels, Mapping):
        raise ValueError("labels must be a mapping of text to text")
    for key, value in suspension.labels.items():
        own_text("a label's key", key)
        own_text("a label's value", value)
    if suspension.envelope_digest != digest_of(envelope):
        raise ValueError("envelope_digest must be the lowercase SHA-256 hex of the envelope")
    if validate is not None:
        validate(suspension, envelope)


def copied(suspension: Suspension) -> Suspension:
    return replace(suspension, labels=dict(suspension.labels))


def claimed(suspension: Suspension | None, by: str) -> Suspension:
    if suspension is None:
        raise NotFound
    if suspension.claimed_by not in (None, by):
        raise Conflict
    return replace(suspension, claimed_by=by)


def check_claimant(suspension: Suspension | None, by: str) -> None:
    if suspension is None:
        raise NotFound
    if suspension.claimed_by != by:
        raise WrongState
