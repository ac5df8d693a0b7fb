"""Claims and their attempts, one caller at a time."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

import pytest

from storeproof import clause
from storeproof.suites.kit.clauses.base import refused
from storeproof.suites.kit.clock import MINUTE, SECOND, TICK, Clock
from storeproof.suites.kit.errors import Conflict
from storeproof.suites.outbox.clauses.entries import FINISHES
from storeproof.suites.outbox.clauses.scenes import (
    AMPLE,
    add,
    by_id,
    claimed,
    in_each_status,
    sending,
)
from storeproof.suites.outbox.contract import Outbox, Status


class Claims:
    @clause("OUTBOX-03")
    def test_claim_takes_only_pending_retryable_and_lapsed_entries(
        self, store: Outbox, clock: Clock
    ) -> None:
        before = {status: entry for status, (entry,) in in_each_status(store, 1).items()}

        taken = store.claim("second", AMPLE, 60 * MINUTE)
        assert [entry.id for entry in by_id(taken)] == ["pending 0", "retryable 0"]
        clock.advance(30 * MINUTE)
        assert [entry.id for entry in store.claim("third", AMPLE)] == ["sending 0"]

        for status in Status.STAGED, Status.SENT, Status.DEAD:
            assert store.get(before[status].id) == before[status]

    @clause("OUTBOX-04")
    def test_claim_adds_one_to_the_attempt_sets_its_fields_and_clears_the_error(
        self, store: Outbox, clock: Clock
    ) -> None:
        assert add(store, "id", ready=False).attempt == 0
        entry = store.mark_ready("id")

        for attempt, ending in enumerate(["fail", "lapse", "fail", "fail"], 1):
            clock.advance(SECOND)
            by, ttl = f"worker {attempt}", attempt * MINUTE + TICK
            entry = claimed(entry, by, clock(), ttl)
            assert (store.claim(by, 1, ttl), entry.attempt) == ([entry], attempt)
            assert store.get("id") == entry
            if ending == "fail":
                assert store.fail("id", attempt, "busy").attempt == attempt
            else:
                clock.advance(ttl)
                assert store.lapsed(1) == [entry]

        assert store.claim("last", 1) == [claimed(entry, "last", clock(), 5 * MINUTE)]
        assert store.mark_sent("id", 5).attempt == 5

    @clause("OUTBOX-04")
    def test_a_ttl_must_be_positive(self, store: Outbox) -> None:
        add(store, "id")

        for ttl in timedelta(0), -TICK:
            with refused(ValueError, lambda: store.get("id")):
                store.claim("first", 1, ttl)

    @clause("OUTBOX-06")
    @pytest.mark.parametrize("late", [timedelta(0), TICK], ids=["at", "after"])
    def test_a_dead_workers_entry_lapses_at_its_deadline_and_not_before(
        self, store: Outbox, open_store: Callable[..., Outbox], clock: Clock, late: timedelta
    ) -> None:
        entry = sending(store, "id")
        survivor = open_store(clock=clock)

        clock.advance(MINUTE - TICK)
        assert (survivor.lapsed(AMPLE), survivor.claim("second", AMPLE)) == ([], [])
        clock.advance(TICK + late)
        assert (survivor.lapsed(AMPLE), survivor.get("id")) == ([entry], entry)
        assert survivor.claim("second", AMPLE, MINUTE) == [claimed(entry, "second", clock())]
        assert survivor.lapsed(AMPLE) == []

    @clause("OUTBOX-06")
    def test_a_lapsed_attempt_may_still_finish_until_it_is_reclaimed(
        self, store: Outbox, clock: Clock
    ) -> None:
        sent, retryable, dead = (sending(store, name) for name in FINISHES)
        clock.advance(2 * MINUTE)
        assert len(store.lapsed(AMPLE)) == 3

        assert [finish(store, name, 1) for name, finish in FINISHES.items()] == [
            replace(sent, status=Status.SENT, sent_at=clock()),
            replace(retryable, status=Status.RETRYABLE, error="new error"),
            replace(dead, status=Status.DEAD, error="new error"),
        ]
        assert store.lapsed(AMPLE) == []

    @clause("OUTBOX-07")
    def test_every_earlier_attempt_is_refused_even_from_the_same_worker(
        self, store: Outbox, clock: Clock
    ) -> None:
        sending(store, "id")

        for attempt, ending in enumerate(["lapse", "fail", "lapse"], 1):
            if ending == "fail":
                store.fail("id", attempt, "busy")
            else:
                clock.advance(MINUTE)
            store.claim("first", 1, MINUTE)

            for earlier in range(attempt + 1):
                for finish in FINISHES.values():
                    with refused(Conflict, lambda: store.get("id")):
                        finish(store, "id", earlier)
        assert store.mark_sent("id", 4).status == Status.SENT

    @clause("OUTBOX-08")
    def test_claim_takes_as_many_as_the_limit_allows_and_leaves_the_rest_alone(
        self, store: Outbox, clock: Clock
    ) -> None:
        assert store.claim("second", 1) == []
        entries = in_each_status(store, 3)
        clock.advance(MINUTE)
        left = by_id(entries[Status.PENDING] + entries[Status.RETRYABLE] + entries[Status.SENDING])

        for limit in 1, 4, 2, 3, 1:
            taken = by_id(store.claim("second", limit, MINUTE))

            ids = [entry.id for entry in taken]
            assert len(taken) == min(limit, len(left))
            assert taken == [claimed(entry, "second", clock()) for entry in left if entry.id in ids]
            left = [entry for entry in left if entry.id not in ids]
            assert [store.get(entry.id) for entry in left + taken] == left + taken
