"""Rivals, each with a handle of its own: many on real threads, and two in every order."""

from itertools import cycle
from operator import methodcaller as call

import pytest

from storeproof import clause
from storeproof.hazards import Interleave
from storeproof.suites.continuations.clauses.samples import (
    ARGUMENTS,
    WORKER,
    creating,
    effect,
    operation,
    paused,
    prepared,
    result,
)
from storeproof.suites.continuations.contract import Claim, ContinuationStore
from storeproof.suites.kit.clauses.assertions import DEADLINE, at
from storeproof.suites.kit.clauses.base import all_succeed, allowing, sole_winner
from storeproof.suites.kit.clauses.races import Contest, Contests
from storeproof.suites.kit.clauses.secrecy import marked
from storeproof.suites.kit.clock import MINUTE, START, Clock
from storeproof.suites.kit.errors import Conflict, WrongState


class Races(Contests):
    @clause("CONT-01")
    def test_one_of_rival_creates_wins_with_its_own_arguments(
        self, store: ContinuationStore, crowd: Contest
    ) -> None:
        rivals = [marked(actor) for actor in crowd.actors]
        for id in crowd.ids:
            attempts = crowd(*(creating(paused(id, one), one) for one in rivals))

            arguments = rivals[attempts.index(sole_winner(attempts, Conflict))]
            claimed = effect("claim", paused(id, arguments), START)
            assert store.claim(id, 0, WORKER) == Claim(claimed, arguments)

    @clause("CONT-01-ORDERS", needs="interleave")
    def test_in_every_order_one_create_wins(self, store: ContinuationStore, pair: Contest) -> None:
        self.test_one_of_rival_creates_wins_with_its_own_arguments(store, pair)

    @clause("CONT-14")
    @pytest.mark.parametrize("kinds", ["claim", "cancel", "claim-cancel"])
    def test_one_of_rival_claims_and_cancels_wins_and_the_rest_get_conflict(
        self, store: ContinuationStore, clock: Clock, crowd: Contest, kinds: str
    ) -> None:
        rivals = list(zip(cycle(kinds.split("-")), crowd.actors))
        for id in crowd.ids:
            record = prepared(store, clock, id, "pending")

            attempts = crowd(*(operation(name, id, 0, by) for name, by in rivals))

            winner = sole_winner(attempts, Conflict)
            name, by = rivals[attempts.index(winner)]
            after = effect(name, record, clock.now, by)
            assert (winner.value, store.get(id)) == (result(name, after), after)

    @clause("CONT-14-ORDERS", needs="interleave")
    @pytest.mark.parametrize("kinds", ["claim", "cancel", "claim-cancel"])
    def test_in_every_order_one_claim_or_cancel_wins(
        self, store: ContinuationStore, clock: Clock, pair: Contest, kinds: str
    ) -> None:
        self.test_one_of_rival_claims_and_cancels_wins_and_the_rest_get_conflict(
            store, clock, pair, kinds
        )

    @clause("CONT-15")
    def test_one_of_complete_and_abandon_wins_and_only_its_fields_are_set(
        self, store: ContinuationStore, clock: Clock, crowd: Contest
    ) -> None:
        rivals = [
            ("abandon", by) if number % 2 else ("complete", WORKER)
            for number, by in enumerate(crowd.actors)
        ]
        clock.advance(MINUTE)
        for id in crowd.ids:
            record = prepared(store, clock, id, "claimed")

            attempts = crowd(*(operation(name, id, 1, by) for name, by in rivals))

            winner = sole_winner(attempts, Conflict)
            name, by = rivals[attempts.index(winner)]
            after = effect(name, record, clock.now, by)
            assert (winner.value, store.get(id)) == (after, after)

    @clause("CONT-15-ORDERS", needs="interleave")
    def test_in_every_order_one_of_complete_and_abandon_wins(
        self, store: ContinuationStore, clock: Clock, pair: Contest
    ) -> None:
        self.test_one_of_complete_and_abandon_wins_and_only_its_fields_are_set(store, clock, pair)

    @clause("CONT-16")
    def test_readers_at_the_exact_deadline_all_see_expired_at_version_1(
        self, store: ContinuationStore, clock: Clock, crowd: Contest
    ) -> None:
        for id in crowd.ids:
            expired = effect("expire", prepared(store, clock, id, "pending"), DEADLINE)

            with at(clock, DEADLINE):
                attempts = crowd(*(call("get", id) for _ in crowd.actors))

            assert all_succeed(attempts) == [expired] * len(attempts)
            assert store.get(id) == expired

    @clause("CONT-16-ORDERS", needs="interleave")
    def test_in_every_order_readers_at_the_deadline_see_expired(
        self, store: ContinuationStore, clock: Clock, pair: Contest
    ) -> None:
        self.test_readers_at_the_exact_deadline_all_see_expired_at_version_1(store, clock, pair)

    @clause("CONT-12")
    def test_rival_sweeps_count_each_record_once(
        self, store: ContinuationStore, clock: Clock, crowd: Contest
    ) -> None:
        for id in crowd.ids:
            expired = effect("expire", prepared(store, clock, id, "pending"), DEADLINE)

            with at(clock, DEADLINE):
                attempts = crowd(*(call("sweep") for _ in crowd.actors))

            assert (sum(all_succeed(attempts)), store.get(id)) == (1, expired)

    @clause("CONT-12-ORDERS", needs="interleave")
    def test_in_every_order_sweeps_count_a_record_once(
        self, store: ContinuationStore, clock: Clock, pair: Contest
    ) -> None:
        self.test_rival_sweeps_count_each_record_once(store, clock, pair)

    @clause("CONT-09-ORDERS", needs="interleave")
    @pytest.mark.parametrize("expiry", ["get", "sweep"])
    def test_a_record_claimed_just_as_it_falls_due_is_claimed_or_expired_and_never_both(
        self, store: ContinuationStore, clock: Clock, interleave: Interleave, expiry: str
    ) -> None:
        record = prepared(store, clock, "id", "pending")

        def at_the_deadline(handle: ContinuationStore) -> object:
            clock.now = DEADLINE
            return handle.get("id") if expiry == "get" else handle.sweep()

        with at(clock, START):
            claim, late = interleave(operation("claim", "id", 0), at_the_deadline, reduce=False)

        allowing([claim], WrongState)
        [seen], after = all_succeed([late]), store.get("id")
        if claim.ok:
            assert after in [effect("claim", record, now) for now in (START, DEADLINE)]
            assert claim.value == Claim(after, ARGUMENTS)
            assert seen == (after if expiry == "get" else 0)
        else:
            assert after == effect("expire", record, DEADLINE)
            assert seen in ([after] if expiry == "get" else [0, 1])
