"""Rival callers, each with a handle of its own."""

from dataclasses import replace
from itertools import cycle
from operator import methodcaller as call

from storeproof import clause
from storeproof.hazards import Crash
from storeproof.suites.kit.clauses.base import all_succeed, allowing, sole_winner
from storeproof.suites.kit.clauses.races import Contest
from storeproof.suites.kit.clock import MINUTE, Clock
from storeproof.suites.kit.errors import Conflict, WrongState
from storeproof.suites.outbox.clauses.scenes import AMPLE, add, by_id, claimed, sending, shown
from storeproof.suites.outbox.contract import Entry, Outbox, Status

SHARED = ["id", "event_key"]
ENDINGS = [Status.SENT, Status.RETRYABLE, Status.DEAD]
LONG = 1000 * MINUTE
"""A claim that outlasts every later round."""


class Races:
    @clause("OUTBOX-09")
    def test_one_of_many_adds_that_share_an_id_or_an_event_key_wins(
        self, store: Outbox, clock: Clock, crowd: Contest
    ) -> None:
        for name, shared in zip(crowd.ids, cycle(SHARED)):
            rival_adds(store, clock, crowd, name, shared)

    @clause("OUTBOX-10")
    def test_claimers_never_share_an_entry_and_a_later_claim_gets_what_they_left(
        self, store: Outbox, clock: Clock, crowd: Contest
    ) -> None:
        for name, limit in zip(crowd.ids, cycle([AMPLE, 1])):
            rival_claims(store, clock, crowd, name, limit)

    @clause("OUTBOX-11")
    def test_one_of_many_finishes_an_attempt_and_only_its_fields_are_set(
        self, store: Outbox, clock: Clock, crowd: Contest
    ) -> None:
        for id, turn in zip(crowd.ids, cycle(range(len(ENDINGS)))):
            rival_finishes(store, clock, crowd, id, ENDINGS[turn:] + ENDINGS[:turn])

    @clause("OUTBOX-12")
    def test_either_a_reclaim_or_the_old_workers_mark_sent_wins(
        self, store: Outbox, clock: Clock, crowd: Contest
    ) -> None:
        reclaim_against_sent(store, clock, crowd)

    @clause("OUTBOX-12")
    def test_a_reclaim_or_the_next_claim_gets_an_entry_that_the_old_worker_fails(
        self, store: Outbox, clock: Clock, crowd: Contest
    ) -> None:
        reclaim_against_retry(store, clock, crowd)


class Steps:
    @clause("OUTBOX-09-ORDERS", needs="interleave")
    def test_in_every_order_one_of_two_adds_that_share_an_event_key_wins(
        self, store: Outbox, clock: Clock, pair: Contest
    ) -> None:
        rival_adds(store, clock, pair, "shared", "event_key")

    @clause("OUTBOX-10-ORDERS", needs="interleave")
    def test_in_every_order_two_claimers_share_no_entry_and_lose_none(
        self, store: Outbox, clock: Clock, pair: Contest
    ) -> None:
        rival_claims(store, clock, pair, "entry", AMPLE)

    @clause("OUTBOX-11-ORDERS", needs="interleave")
    def test_in_every_order_one_of_two_finishes_an_attempt(
        self, store: Outbox, clock: Clock, pair: Contest
    ) -> None:
        rival_finishes(store, clock, pair, "id", ENDINGS)

    @clause("OUTBOX-12-ORDERS", needs="interleave")
    def test_in_every_order_either_a_reclaim_or_the_old_workers_mark_sent_wins(
        self, store: Outbox, clock: Clock, pair: Contest
    ) -> None:
        reclaim_against_sent(store, clock, pair)

    @clause("OUTBOX-12-ORDERS", needs="interleave")
    def test_in_every_order_a_reclaim_or_the_next_claim_gets_an_entry_that_the_old_worker_fails(
        self, store: Outbox, clock: Clock, pair: Contest
    ) -> None:
        reclaim_against_retry(store, clock, pair)

    @clause("OUTBOX-02-CRASH", needs="crash")
    def test_a_crashed_add_is_whole_or_leaves_no_orphan(
        self, store: Outbox, clock: Clock, crash: Crash
    ) -> None:
        entry = Entry("id", "key", b"payload", clock(), Status.PENDING)
        adding = call("add", "id", "key", b"payload", True)

        crash(adding)

        if shown(store, entry) == [None, None]:
            adding(store)
        assert [*shown(store, entry), *store.in_status(Status.PENDING, AMPLE)] == [entry] * 3

    @clause("OUTBOX-06-CRASH", needs="crash")
    def test_a_crashed_claim_is_whole_or_leaves_no_trace_and_loses_no_entry(
        self, store: Outbox, clock: Clock, crash: Crash
    ) -> None:
        before = [add(store, "a"), add(store, "b")]

        crash(call("claim", "first", AMPLE, MINUTE))

        stored = [one for entry in before if (one := store.get(entry.id))]
        assert stored in (before, [claimed(entry, "first", clock()) for entry in before])
        clock.advance(MINUTE)
        reclaimed = by_id(store.claim("second", AMPLE, MINUTE))
        assert reclaimed == [claimed(entry, "second", clock()) for entry in stored]


def rival_adds(store: Outbox, clock: Clock, contest: Contest, name: str, shared: str) -> None:
    entries = [
        Entry(
            name if shared == "id" else f"{name}, id of {by}",
            name if shared == "event_key" else f"{name}, key of {by}",
            by.encode(),
            clock(),
            status,
        )
        for by, status in zip(contest.actors, cycle([Status.STAGED, Status.PENDING]))
    ]

    attempts = contest(
        *(call("add", e.id, e.event_key, e.payload, e.status == Status.PENDING) for e in entries)
    )

    won = sole_winner(attempts, Conflict)
    winner = entries[attempts.index(won)]
    assert [won.value, *shown(store, winner)] == [winner] * 3
    for loser in (entry for entry in entries if entry is not winner):
        assert (store.find(loser.event_key) if shared == "id" else store.get(loser.id)) is None


def rival_claims(store: Outbox, clock: Clock, contest: Contest, name: str, limit: int) -> None:
    """Over one entry of each kind that is eligible."""
    lapsed = sending(store, f"{name}, lapsed")
    retryable = store.fail(sending(store, f"{name}, retryable").id, 1, "busy")
    eligible = by_id([lapsed, retryable, add(store, f"{name}, pending")])
    clock.advance(MINUTE)

    attempts = contest(*(call("claim", by, limit, LONG) for by in contest.actors))

    batches = dict(zip(contest.actors, all_succeed(attempts), strict=True))
    assert max(map(len, batches.values())) <= limit
    batches["sweeper"] = store.claim("sweeper", AMPLE, LONG)
    taken = by_id(entry for batch in batches.values() for entry in batch)
    assert [entry.id for entry in taken] == [entry.id for entry in eligible]
    takers = {entry.id: by for by, batch in batches.items() for entry in batch}
    assert taken == [claimed(entry, takers[entry.id], clock(), LONG) for entry in eligible]
    assert [store.get(entry.id) for entry in taken] == taken


def rival_finishes(
    store: Outbox, clock: Clock, contest: Contest, id: str, endings: list[Status]
) -> None:
    entry = sending(store, id)
    rivals = list(zip(contest.actors, cycle(endings)))

    attempts = contest(
        *(
            call("mark_sent", id, 1)
            if ending == Status.SENT
            else call("fail", id, 1, by, retry=ending == Status.RETRYABLE)
            for by, ending in rivals
        )
    )

    won = sole_winner(attempts, WrongState)
    by, ending = rivals[attempts.index(won)]
    if ending == Status.SENT:
        expected = replace(entry, status=ending, sent_at=clock())
    else:
        expected = replace(entry, status=ending, error=by)
    assert won.value == store.get(id) == expected
    # Left retryable, it would be claimed in the next round.
    store.claim("sweeper", 1)


def reclaim_against_sent(store: Outbox, clock: Clock, contest: Contest) -> None:
    for id in contest.ids:
        entry = sending(store, id)
        clock.advance(MINUTE)

        reclaim, old = contest(call("claim", "second", 1, LONG), call("mark_sent", id, 1))

        allowing([old], Conflict)
        if old.ok:
            expected = replace(entry, status=Status.SENT, sent_at=clock())
            assert (all_succeed([reclaim]), old.value) == ([[]], expected)
        else:
            expected = claimed(entry, "second", clock(), LONG)
            assert all_succeed([reclaim]) == [[expected]]
        assert store.get(id) == expected


def reclaim_against_retry(store: Outbox, clock: Clock, contest: Contest) -> None:
    for id in contest.ids:
        entry = sending(store, id)
        clock.advance(MINUTE)

        reclaim, old = contest(call("claim", "second", 1, LONG), call("fail", id, 1, "busy"))

        allowing([old], Conflict)
        expected = claimed(entry, "second", clock(), LONG)
        (taken,) = all_succeed([reclaim])
        if not taken:
            # It passed over a row that the old worker had locked, so that one must have won.
            assert store.get(id) == all_succeed([old])[0]
            taken = store.claim("second", 1, LONG)
        assert (taken, store.get(id)) == ([expected], expected)
        if old.ok:
            assert old.value == replace(entry, status=Status.RETRYABLE, error="busy")
