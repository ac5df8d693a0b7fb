"""Spending an approval."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from itertools import product
from operator import methodcaller as call

import pytest

from storeproof import clause
from storeproof.hazards import Crash
from storeproof.suites.approvals.clauses.model import consumption
from storeproof.suites.approvals.clauses.samples import (
    CONSUMER,
    DIGEST,
    STATES,
    WRONG_DIGESTS,
    prepared,
)
from storeproof.suites.approvals.contract import ApprovalStore, Receipt
from storeproof.suites.kit.clauses.assertions import (
    DEADLINE,
    PROBES,
    expect,
    expect_refusal,
    expect_stored,
)
from storeproof.suites.kit.clock import MINUTE, START, TICK, Clock
from storeproof.suites.kit.errors import BadToken, WrongState

CONSUME = call("consume", "id", 1, DIGEST, CONSUMER)


class Consumption:
    @clause("APPROVAL-07")
    def test_a_fresh_consumption_sets_actor_time_and_version_and_stays_approved(
        self, store: ApprovalStore, clock: Clock
    ) -> None:
        record, bystander = (prepared(store, clock, id, "approved") for id in ("id", "bystander"))
        clock.now = DEADLINE - TICK
        spent = replace(record, version=2, consumed_by=CONSUMER, consumed_at=clock.now)

        expect(store, CONSUME, Receipt(spent, replayed=False))
        assert (store.get("id"), store.get("bystander")) == (spent, bystander)

    @clause("APPROVAL-08")
    def test_the_same_call_again_is_a_replay_that_writes_nothing_however_late(
        self, store: ApprovalStore, clock: Clock
    ) -> None:
        spent = prepared(store, clock, "id", "consumed")

        for clock.now in START + MINUTE, *PROBES.values(), DEADLINE + timedelta(days=400):
            expect(store, CONSUME, Receipt(spent, replayed=True), f"at {clock.now}")
            expect_stored(store, "id", spent, CONSUME)

    @clause("APPROVAL-09")
    def test_each_rule_of_consume_beats_those_below_it(
        self, store: ApprovalStore, clock: Clock
    ) -> None:
        for state in STATES:
            record = prepared(store, clock, state, state)

            for (probe, clock.now), version, digest, by in product(
                PROBES.items(), [0, 1, 2], [DIGEST, WRONG_DIGESTS[0]], [CONSUMER, "a rival"]
            ):
                answer, after = consumption(record, version, digest, by, clock.now)
                consume = call("consume", record.id, version, digest, by)
                expect(store, consume, answer, f"{state}, {probe}")
                expect_stored(store, record.id, after, consume)
                if after != record:
                    record = prepared(store, clock, f"{record.id} again", state)

    @clause("APPROVAL-09")
    def test_a_digest_or_an_actor_that_is_nearly_right_is_wrong(
        self, store: ApprovalStore, clock: Clock
    ) -> None:
        for state in "approved", "consumed":
            record = prepared(store, clock, state, state)

            for digest in WRONG_DIGESTS:
                expect_refusal(store, call("consume", state, 1, digest, CONSUMER), BadToken, record)
            for malformed in "", DIGEST[:-1], DIGEST + " ", DIGEST.upper(), "é" * 64:
                consume = call("consume", state, 1, malformed, CONSUMER)
                with pytest.raises((ValueError, BadToken)):
                    consume(store)
                expect_stored(store, state, record, consume)
        for by in CONSUMER.upper(), CONSUMER.replace("e", "é"), CONSUMER[:-1]:
            expect_refusal(store, call("consume", "consumed", 1, DIGEST, by), WrongState, record)

    @clause("APPROVAL-14")
    def test_a_consumer_that_lost_its_receipt_gets_a_replay_from_a_new_store_object(
        self, store: ApprovalStore, open_store: Callable[..., ApprovalStore], clock: Clock
    ) -> None:
        spent = prepared(store, clock, "id", "consumed")
        clock.now = DEADLINE

        expect(open_store(clock=clock), CONSUME, Receipt(spent, replayed=True))

    @clause("APPROVAL-14-CRASH", needs="crash")
    def test_a_consumer_that_crashed_anywhere_spends_the_approval_once_by_trying_again(
        self,
        store: ApprovalStore,
        open_store: Callable[..., ApprovalStore],
        clock: Clock,
        crash: Crash,
    ) -> None:
        record = prepared(store, clock, "id", "approved")
        clock.advance(MINUTE)
        spent = replace(record, version=2, consumed_by=CONSUMER, consumed_at=clock.now)

        crash(CONSUME)

        successor = open_store(clock=clock)
        found = successor.get("id")
        assert found in (record, spent)
        expect(successor, CONSUME, Receipt(spent, replayed=found == spent))
