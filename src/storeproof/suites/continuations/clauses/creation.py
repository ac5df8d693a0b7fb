"""Creating a record, and bad input to any operation."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from operator import methodcaller as call
from typing import Any

import pytest

from storeproof import clause
from storeproof.suites.continuations.clauses.samples import (
    ARGUMENTS,
    OPERATIONS,
    OPERATOR,
    REASON,
    ROUTES,
    creating,
    effect,
    expect_at,
    expect_claimable,
    operation,
    paused,
    prepared,
)
from storeproof.suites.continuations.contract import Claim, ContinuationStore
from storeproof.suites.kit.clauses.assertions import (
    DEADLINE,
    UNFIT_NAMES,
    at,
    expect,
    expect_invalid,
    expect_lifetimes,
    expect_refusal,
    expect_write,
    near_misses,
)
from storeproof.suites.kit.clauses.secrecy import marked
from storeproof.suites.kit.clock import MINUTE, START, Clock
from storeproof.suites.kit.errors import Conflict
from storeproof.suites.kit.names import LOOKALIKES, own_words

WORDS = own_words("arguments sealed continuations continuation pending claimed expired")
NAMES = [*LOOKALIKES, *WORDS]


class Creation:
    @clause("CONT-01")
    def test_a_created_record_reads_back_equal(self, store: ContinuationStore) -> None:
        assert store.get("id") is None
        expect_write(store, creating(paused()), paused())

    @clause("CONT-01")
    def test_a_duplicate_id_is_a_conflict_and_keeps_the_first_arguments(
        self, store: ContinuationStore, clock: Clock
    ) -> None:
        second = marked("second")
        for status in ROUTES:
            record = prepared(store, clock, status, status)

            for arguments in ARGUMENTS, second:
                duplicate = creating(paused(status, arguments), arguments)
                expect_refusal(store, duplicate, Conflict, record)
        late = replace(paused("pending", second), created_at=DEADLINE, expires_at=DEADLINE + MINUTE)
        expect_at(store, clock, DEADLINE, creating(late, second), Conflict, paused("pending"))
        expect_claimable(store, clock, paused("pending"))

    @clause("CONT-01")
    def test_names_are_kept_and_matched_exactly(self, store: ContinuationStore) -> None:
        for name in NAMES:
            record = paused(name, marked(name))
            expect(store, creating(record, marked(name)), record)

        for name in NAMES:
            claimed = effect("claim", paused(name, marked(name)), START, name)
            expect(store, operation("claim", name, 0, name), Claim(claimed, marked(name)))
            closed = effect("abandon", claimed, START, name)
            expect_write(store, operation("abandon", name, 1, name), closed)

    @clause("CONT-02")
    def test_create_refuses_all_but_an_untouched_record_with_its_arguments_digest(
        self, store: ContinuationStore, clock: Clock
    ) -> None:
        digest, other = paused().arguments_digest, marked("other")
        flaws = [
            *product(["version"], [-1, 1, 2]),
            *product(["status"], list(ROUTES)[1:]),
            *product(["claimed_by", "abandoned_by", "reason"], ["someone", ""]),
            *product(["claimed_at", "completed_at", "abandoned_at"], [START]),
            *product(["id"], UNFIT_NAMES),
            *product(["arguments_digest"], near_misses(digest)),
        ]

        expect(store, creating(paused(), other), ValueError, "with other arguments")
        expect_invalid(store, creating, paused(), flaws)
        expect_claimable(store, clock, paused())

    @clause("CONT-02")
    @pytest.mark.parametrize("minutes", [None, 1, 60], ids=["default", "shorter", "longer"])
    def test_create_refuses_a_record_that_is_early_due_or_too_long_lived(
        self,
        open_store: Callable[..., ContinuationStore],
        store_options: dict[str, Any],
        minutes: int | None,
    ) -> None:
        options = {"max_ttl": minutes * MINUTE} if minutes else {}
        store = open_store(**store_options, **options)

        expect_lifetimes(store, creating, paused(), (minutes or 15) * MINUTE)

    @clause("CONT-02")
    def test_every_operation_refuses_a_bad_name_ahead_of_any_other_error_or_expiry(
        self, store: ContinuationStore, clock: Clock
    ) -> None:
        pending, claimed = (prepared(store, clock, id, id) for id in ("pending", "claimed"))

        for bad, now in product(UNFIT_NAMES, [START, DEADLINE]):
            calls = [operation(name, bad, 0) for name in OPERATIONS]
            calls += [call("get", bad)]
            calls += [call("claim", id, 0, bad) for id in ("pending", "unknown")]
            for id in "claimed", "unknown":
                calls += [call("complete", id, 1, bad), call("abandon", id, 1, bad, REASON)]
            with at(clock, now):
                for one in calls:
                    expect(store, one, ValueError)
            assert (store.get("pending"), store.get("claimed")) == (pending, claimed)

    @clause("CONT-10")
    def test_a_reason_must_fully_match_its_pattern(
        self, store: ContinuationStore, clock: Clock
    ) -> None:
        record = prepared(store, clock, "id", "claimed")
        unfit = ["", "x" * 65, "A", "aB", "a b", "a/b", "a;b", "a\n", "\na", "é", "aé", "a٣"]

        for reason in *unfit, *(f"{mark}a" for mark in "._:-"):
            expect_refusal(store, call("abandon", "id", 1, OPERATOR, reason), ValueError, record)
        for id, version in ("id", 0), ("unknown", 1):
            expect_refusal(store, call("abandon", id, version, OPERATOR, "A"), ValueError, record)
        for reason in "a", "7", "z09._:-", "x" * 64:
            record = prepared(store, clock, reason, "claimed")
            closed = replace(effect("abandon", record, START), reason=reason)
            expect_write(store, call("abandon", reason, 1, OPERATOR, reason), closed)
