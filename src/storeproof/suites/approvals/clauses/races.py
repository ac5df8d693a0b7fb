"""Rivals, each with a handle of its own: many on real threads, and two in every order."""

from dataclasses import replace
from itertools import cycle
from operator import methodcaller as call

from storeproof import clause
from storeproof.suites.approvals.clauses.samples import (
    CONSUMER,
    DIGEST,
    creating,
    prepared,
    request,
)
from storeproof.suites.approvals.contract import ApprovalStore, Receipt
from storeproof.suites.kit.clauses.base import all_succeed, sole_winner
from storeproof.suites.kit.clauses.races import Contest, Contests
from storeproof.suites.kit.clock import MINUTE, Clock
from storeproof.suites.kit.errors import Conflict, WrongState


class Races(Contests):
    @clause("APPROVAL-01")
    def test_one_of_rival_creates_wins_and_the_rest_get_conflict(
        self, store: ApprovalStore, crowd: Contest
    ) -> None:
        for id in crowd.ids:
            rivals = [replace(request(id), requested_by=by) for by in crowd.actors]

            attempts = crowd(*map(creating, rivals))

            assert store.get(id) == rivals[attempts.index(sole_winner(attempts, Conflict))]

    @clause("APPROVAL-01-ORDERS", needs="interleave")
    def test_in_every_order_one_create_wins(self, store: ApprovalStore, pair: Contest) -> None:
        self.test_one_of_rival_creates_wins_and_the_rest_get_conflict(store, pair)

    @clause("APPROVAL-11")
    def test_one_of_rival_decisions_wins_and_the_rest_get_conflict(
        self, store: ApprovalStore, clock: Clock, crowd: Contest
    ) -> None:
        for id in crowd.ids:
            record = replace(prepared(store, clock, id, "pending"), version=1, decided_at=clock.now)
            decisions = list(zip(cycle(["approve", "deny"]), crowd.actors))

            attempts = crowd(*(call(name, id, 0, by, f"says {by}") for name, by in decisions))

            winner = sole_winner(attempts, Conflict)
            name, by = decisions[attempts.index(winner)]
            record = replace(record, status="approved" if name == "approve" else "denied")
            record = replace(record, decided_by=by, comment=f"says {by}")
            assert (winner.value, store.get(id)) == (record, record)

    @clause("APPROVAL-11-ORDERS", needs="interleave")
    def test_in_every_order_one_decision_wins(
        self, store: ApprovalStore, clock: Clock, pair: Contest
    ) -> None:
        self.test_one_of_rival_decisions_wins_and_the_rest_get_conflict(store, clock, pair)

    @clause("APPROVAL-12")
    def test_one_of_identical_consumers_is_fresh_and_the_rest_replay_its_record(
        self, store: ApprovalStore, clock: Clock, crowd: Contest
    ) -> None:
        clock.advance(MINUTE)
        for id in crowd.ids:
            record = prepared(store, clock, id, "approved")
            spent = replace(record, version=2, consumed_by=CONSUMER, consumed_at=clock.now)

            attempts = crowd(*(call("consume", id, 1, DIGEST, CONSUMER) for _ in crowd.actors))

            receipts = sorted(all_succeed(attempts), key=lambda receipt: receipt.replayed)
            assert receipts == [Receipt(spent, False), *[Receipt(spent, True)] * len(attempts[1:])]
            assert store.get(id) == spent

    @clause("APPROVAL-12-ORDERS", needs="interleave")
    def test_in_every_order_an_identical_consumer_gets_a_replay(
        self, store: ApprovalStore, clock: Clock, pair: Contest
    ) -> None:
        self.test_one_of_identical_consumers_is_fresh_and_the_rest_replay_its_record(
            store, clock, pair
        )

    @clause("APPROVAL-13")
    def test_one_of_distinct_consumers_is_fresh_and_the_rest_get_wrong_state(
        self, store: ApprovalStore, clock: Clock, crowd: Contest
    ) -> None:
        clock.advance(MINUTE)
        for id in crowd.ids:
            record = prepared(store, clock, id, "approved")

            attempts = crowd(*(call("consume", id, 1, DIGEST, by) for by in crowd.actors))

            winner = sole_winner(attempts, WrongState)
            by = crowd.actors[attempts.index(winner)]
            spent = replace(record, version=2, consumed_by=by, consumed_at=clock.now)
            assert (winner.value, store.get(id)) == (Receipt(spent, False), spent)

    @clause("APPROVAL-13-ORDERS", needs="interleave")
    def test_in_every_order_a_rival_consumer_gets_wrong_state(
        self, store: ApprovalStore, clock: Clock, pair: Contest
    ) -> None:
        self.test_one_of_distinct_consumers_is_fresh_and_the_rest_get_wrong_state(
            store, clock, pair
        )
