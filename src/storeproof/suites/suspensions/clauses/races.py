"""Rivals, each with a handle of its own, and a crash."""

from collections.abc import Callable
from dataclasses import replace
from operator import methodcaller as call
from typing import Any

import pytest

from storeproof import clause
from storeproof.hazards import Crash
from storeproof.suites.kit.clauses.assertions import expect
from storeproof.suites.kit.clauses.base import all_succeed, allowing, sole_winner
from storeproof.suites.kit.clauses.races import Contest, Contests
from storeproof.suites.kit.clauses.sealing import WatchedCipher
from storeproof.suites.kit.clauses.secrecy import marked
from storeproof.suites.kit.errors import Conflict, NotFound
from storeproof.suites.suspensions.clauses.samples import (
    ENVELOPE,
    WORKER,
    creating,
    described,
    expect_envelope,
    stored,
)
from storeproof.suites.suspensions.contract import SuspensionStore


class Races(Contests):
    @clause("SUSPEND-09")
    def test_one_of_rival_creates_wins_with_its_own_envelope(
        self, store: SuspensionStore, crowd: Contest
    ) -> None:
        envelopes = [marked(actor) for actor in crowd.actors]
        for id in crowd.ids:
            attempts = crowd(*(creating(described(id, one), one) for one in envelopes))

            winner = sole_winner(attempts, Conflict)
            envelope = envelopes[attempts.index(winner)]
            assert [winner.value, store.get(id)] == [described(id, envelope)] * 2
            expect_envelope(store, id, envelope)

    @clause("SUSPEND-09-ORDERS", needs="interleave")
    def test_in_every_order_one_create_wins(self, store: SuspensionStore, pair: Contest) -> None:
        self.test_one_of_rival_creates_wins_with_its_own_envelope(store, pair)

    @clause("SUSPEND-09")
    def test_one_of_rival_claims_wins(self, store: SuspensionStore, crowd: Contest) -> None:
        for id in crowd.ids:
            record = stored(store, id)

            attempts = crowd(*(call("claim", id, by) for by in crowd.actors))

            winner = sole_winner(attempts, Conflict)
            claimed = replace(record, claimed_by=crowd.actors[attempts.index(winner)])
            assert (winner.value, store.get(id)) == (claimed, claimed)

    @clause("SUSPEND-09-ORDERS", needs="interleave")
    def test_in_every_order_one_claim_wins(self, store: SuspensionStore, pair: Contest) -> None:
        self.test_one_of_rival_claims_wins(store, pair)

    @clause("SUSPEND-04")
    def test_the_claimant_does_not_lose_a_race_with_itself(
        self, store: SuspensionStore, crowd: Contest
    ) -> None:
        for id in crowd.ids:
            claimed = replace(stored(store, id), claimed_by=WORKER)

            attempts = crowd(*(call("claim", id, WORKER) for _ in crowd.actors))

            assert all_succeed(attempts) == [claimed] * len(attempts)

    @clause("SUSPEND-04-ORDERS", needs="interleave")
    def test_in_every_order_the_claimant_may_repeat_its_claim(
        self, store: SuspensionStore, pair: Contest
    ) -> None:
        self.test_the_claimant_does_not_lose_a_race_with_itself(store, pair)

    @clause("SUSPEND-09")
    def test_one_of_rival_removes_gets_the_description(
        self, store: SuspensionStore, crowd: Contest
    ) -> None:
        for id in crowd.ids:
            record = stored(store, id)

            results = all_succeed(crowd(*(call("remove", id) for _ in crowd.actors)))

            assert [result for result in results if result is not None] == [record]
            assert store.get(id) is None

    @clause("SUSPEND-09-ORDERS", needs="interleave")
    def test_in_every_order_one_remove_wins(self, store: SuspensionStore, pair: Contest) -> None:
        self.test_one_of_rival_removes_gets_the_description(store, pair)

    @clause("SUSPEND-10")
    def test_reveal_during_remove_gives_the_whole_envelope_or_not_found(
        self, store: SuspensionStore, crowd: Contest
    ) -> None:
        for id in crowd.ids:
            record = stored(store, id, by=WORKER)

            *reveals, removal = crowd(
                *(call("reveal", id, WORKER) for _ in crowd.actors[1:]), call("remove", id)
            )

            revealed = [reveal.value for reveal in allowing(reveals, NotFound) if reveal.ok]
            assert revealed == [ENVELOPE] * len(revealed)
            assert (*all_succeed([removal]), store.get(id)) == (record, None)

    @clause("SUSPEND-10-ORDERS", needs="interleave")
    def test_in_every_order_reveal_gives_the_whole_envelope_or_not_found(
        self, store: SuspensionStore, pair: Contest
    ) -> None:
        self.test_reveal_during_remove_gives_the_whole_envelope_or_not_found(store, pair)

    @clause("SUSPEND-09-ORDERS", needs="interleave")
    def test_in_every_order_remove_returns_the_description_that_it_deleted(
        self, store: SuspensionStore, pair: Contest
    ) -> None:
        first, second = stored(store), described("id", marked("second"))

        def renew(handle: SuspensionStore) -> object:
            removed = handle.remove("id")
            handle.create(second, marked("second"))
            return removed

        results = [*all_succeed(pair(call("remove", "id"), renew)), store.get("id")]

        assert results in ([first, None, second], [None, first, second], [second, first, None])

    @clause("SUSPEND-11", needs="cipher")
    def test_a_create_that_its_cipher_interrupts_leaves_both_parts_or_neither(
        self,
        store: SuspensionStore,
        open_store: Callable[..., SuspensionStore],
        store_options: dict[str, Any],
        cipher: WatchedCipher,
    ) -> None:
        cipher.failure = OSError
        with pytest.raises(Exception):  # noqa: B017 - the store may wrap it in any error
            store.create(described(), ENVELOPE)
        cipher.failure = None

        expect_both_or_neither(open_store(**store_options))

    @clause("SUSPEND-11-CRASH", needs="crash")
    def test_a_create_that_crashes_anywhere_leaves_both_parts_or_neither(
        self,
        open_store: Callable[..., SuspensionStore],
        store_options: dict[str, Any],
        crash: Crash,
    ) -> None:
        crash(creating(described()))

        expect_both_or_neither(open_store(**store_options))


def expect_both_or_neither(store: SuspensionStore) -> None:
    envelope = ENVELOPE
    if store.get("id") is None:
        expect(store, call("reveal", "id", WORKER), NotFound)
        # An envelope left behind would block this one, or be revealed in its place.
        envelope = marked("second")
        stored(store, "id", envelope)
    assert store.get("id") == described("id", envelope)
    expect_envelope(store, "id", envelope)
