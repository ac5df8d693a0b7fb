"""Two calls, with their steps in one order after another."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import methodcaller as call
from typing import ClassVar

import pytest

from storeproof import StoreproofError, clause
from storeproof.hazards import Interleave, Interleaved
from storeproof.suites.jobs.clauses.helpers.given import (
    DEADLINE,
    LATE,
    LEASE,
    MANY,
    NOW,
    QUEUE,
    SOON,
    WORKER,
    Given,
    ended,
    report,
    requeued,
    stored,
    succeeded,
    taken,
    with_tags,
)
from storeproof.suites.jobs.clauses.helpers.looks import Call, drain_feed, ids, read, states
from storeproof.suites.jobs.contract import JobFeed, JobStore
from storeproof.suites.jobs.records import (
    Beat,
    Cause,
    Done,
    Event,
    State,
)
from storeproof.suites.kit.clauses.base import all_succeed
from storeproof.suites.kit.clock import MINUTE, TICK

LAST_MOMENT = DEADLINE - TICK
SWEEP = call("expire", [QUEUE], [MINUTE], 1, DEADLINE)


InTurns = Callable[[Call, Call], list[Interleaved]]


class Orders:
    preemptions: ClassVar[int | None] = 2
    """How often an order may switch away from a call that could go on. None tries every order."""

    @pytest.fixture
    def in_turns(self, interleave: Interleave) -> InTurns:
        # With none, the calls would only ever run one after the other.
        if self.preemptions == 0:
            cause = "preemptions is 0, so the steps of two calls would never be mixed."
            raise StoreproofError("bad-hazard", cause, "Give at least 1, or None for no bound.")
        return partial(interleave, preemptions=self.preemptions)

    @clause("JOB-CLAIM-12", needs="interleave")
    def test_two_claims_are_disjoint(
        self, store: JobStore, given: Given, in_turns: InTurns
    ) -> None:
        jobs = [given.job(), given.job()]

        first, second = all_succeed(in_turns(claiming("first"), claiming("second")))

        assert set(ids(first)).isdisjoint(ids(second))
        assert first == [taken(job, "first") for job in jobs if job.id in ids(first)]
        assert second == [taken(job, "second") for job in jobs if job.id in ids(second)]
        handed = {job.id: job for job in [*first, *second]}
        assert store.find() == [handed.get(job.id, job) for job in jobs]

    @clause("JOB-QUEUE-10-ORDERS", needs="interleave")
    def test_two_claims_never_exceed_the_cap(
        self, store: JobStore, given: Given, in_turns: InTurns
    ) -> None:
        given.job()
        given.job()
        store.set_cap(QUEUE, 1)

        first, second = all_succeed(in_turns(claiming("first"), claiming("second")))

        assert len(first) + len(second) <= 1
        assert store.find(state=State.RUNNING) == [*first, *second]

    @clause("JOB-QUEUE-12", needs="interleave")
    def test_a_first_pause_that_ends_before_a_claim_commits_empties_it(
        self, store: JobStore, given: Given, in_turns: InTurns
    ) -> None:
        job = given.job()

        claimer, pauser = attempts = in_turns(claiming(), call("set_paused", QUEUE, True))

        claimed, _ = all_succeed(attempts)
        assert claimed in ([[]] if binds(pauser, claimer) else [[], [taken(job)]])
        assert store.find() == (claimed or [job])
        assert store.queue_config(QUEUE) == (True, None)

    @clause("JOB-QUEUE-13", needs="interleave")
    def test_a_first_cap_that_ends_before_a_claim_commits_is_obeyed(
        self, store: JobStore, given: Given, in_turns: InTurns
    ) -> None:
        given.job()
        given.job()

        claimer, capper = attempts = in_turns(claiming(limit=2), call("set_cap", QUEUE, 1))

        claimed, _ = all_succeed(attempts)
        assert len(claimed) <= (1 if binds(capper, claimer) else 2)
        assert store.find(state=State.RUNNING) == claimed
        assert store.queue_config(QUEUE) == (False, 1)

    @clause("JOB-OUT-13", needs="interleave")
    def test_of_a_last_moment_report_and_a_sweep_exactly_one_takes_effect(
        self, store: JobStore, given: Given, in_turns: InTurns
    ) -> None:
        job = given.running()

        answers = all_succeed(
            in_turns(call("settle", [report(job, Done(b"output"))], LAST_MOMENT), SWEEP)
        )

        after = read(store, job), store.output(job.id), states(store, job)[2:]
        assert (answers, after) in [
            ([[True], 0], (succeeded(job, LAST_MOMENT), b"output", [State.SUCCEEDED])),
            ([[False], 1], (requeued(job, DEADLINE + MINUTE), None, [State.PENDING])),
        ]

    @clause("JOB-BEAT-06", needs="interleave")
    def test_a_lease_is_renewed_at_the_last_moment_or_swept_and_not_both(
        self, store: JobStore, given: Given, in_turns: InTurns
    ) -> None:
        job = given.running()

        answers = all_succeed(
            in_turns(call("heartbeat", WORKER, [job.id], LEASE, LAST_MOMENT), SWEEP)
        )

        assert (answers, read(store, job), states(store, job)[2:]) in [
            ([[Beat.OK], 0], replace(job, lease_until=LAST_MOMENT + LEASE), []),
            ([[Beat.LOST], 1], requeued(job, DEADLINE + MINUTE), [State.PENDING]),
        ]

    @clause("JOB-CANCEL-06", needs="interleave")
    def test_a_job_is_claimed_and_flagged_or_cancelled_and_unclaimed(
        self, store: JobStore, given: Given, in_turns: InTurns
    ) -> None:
        job = given.job()

        answers = all_succeed(in_turns(claiming(), call("cancel", job.id, SOON)))

        flagged = replace(taken(job), cancel_wanted=True)
        cancelled = ended(job, State.CANCELLED, Cause.OPERATOR, SOON)
        assert (ids(answers[0]), answers[1], read(store, job), states(store, job)[1:]) in [
            ([job.id], State.RUNNING, flagged, [State.RUNNING]),
            ([], State.CANCELLED, cancelled, [State.CANCELLED]),
        ]

    @clause("JOB-DEP-12", needs="interleave")
    def test_a_child_enqueued_while_its_parent_succeeds_ends_pending(
        self, store: JobStore, given: Given, in_turns: InTurns
    ) -> None:
        parent = given.running()
        new = given.new(parents=[parent.id], due=LATE)

        answers = all_succeed(
            in_turns(call("enqueue", new, SOON), call("settle", [report(parent, Done())], SOON))
        )

        assert answers == [True, [True]]
        child = read(store, new)
        assert child == stored(new, child.seq)
        assert states(store, child) in ([State.PENDING], [State.BLOCKED, State.PENDING])

    @clause("JOB-DEP-13", needs="interleave")
    def test_a_child_enqueued_twice_gives_one_true_one_edge_and_one_release(
        self, store: JobStore, given: Given, in_turns: InTurns
    ) -> None:
        parent = given.running()
        new = given.new(parents=[parent.id])

        answers = all_succeed(in_turns(call("enqueue", new, NOW), call("enqueue", new, NOW)))

        assert sorted(answers) == [False, True]
        child = read(store, new)
        assert child.waiting_on == {parent.id}
        assert store.settle([report(parent, Done())], SOON) == [True]
        assert store.find() == [succeeded(parent, SOON), requeued(child, SOON)]
        assert states(store, child) == [State.BLOCKED, State.PENDING]

    @clause("JOB-TAG-04", needs="interleave")
    def test_tag_and_settle_adding_the_same_tag_are_both_true_and_leave_one_copy(
        self, store: JobStore, given: Given, in_turns: InTurns
    ) -> None:
        job = given.running()
        settle = call("settle", [report(job, Done(), "same", "reported")], SOON)

        answers = all_succeed(in_turns(call("tag", job.id, ["same", "tagged"]), settle))

        assert answers == [True, [True]]
        expected = with_tags(succeeded(job, SOON), "same", "reported", "tagged")
        assert store.find(tags=["same"]) == [expected]

    @clause("JOB-FEED-10", needs=["feed", "interleave"])
    def test_an_entry_that_commits_after_a_later_one_was_acked_still_arrives(
        self, store: JobFeed, given: Given, in_turns: InTurns
    ) -> None:
        slow, quick = given.new(), given.new()

        def enqueue_read_and_ack(handle: JobFeed) -> list[Event]:
            assert handle.enqueue(quick, NOW) is True
            events = handle.read_feed("observer", WORKER, MANY, LEASE, NOW)
            if events:
                assert handle.ack_feed("observer", WORKER, events[-1].position, NOW) is True
            return events

        added, acked = all_succeed(in_turns(call("enqueue", slow, NOW), enqueue_read_and_ack))

        assert added is True
        arrived = [event.job_id for event in [*acked, *drain_feed(store)]]
        assert Counter(arrived) == Counter([slow.id, quick.id])

    @clause("JOB-FEED-10", needs=["feed", "interleave"])
    def test_of_two_readers_for_one_observer_at_most_one_gets_its_lease(
        self, store: JobFeed, given: Given, in_turns: InTurns
    ) -> None:
        store.enqueue(given.new(), NOW)
        (first,) = store.read_feed("observer", WORKER, 1, LEASE, NOW)
        assert store.ack_feed("observer", WORKER, first.position, NOW) is True
        store.enqueue(given.new(), NOW)

        def reading(worker: str) -> Call:
            return call("read_feed", "observer", worker, 1, LEASE, NOW)

        ours, theirs = all_succeed(in_turns(reading(WORKER), reading("rival")))

        assert not (ours and theirs), "Both readers were handed the event"
        if events := ours or theirs:
            holder = WORKER if ours else "rival"
            assert store.ack_feed("observer", holder, events[0].position, NOW) is True


def claiming(worker: str = WORKER, limit: int = 1) -> Call:
    return call("claim", worker, [QUEUE], limit, LEASE, NOW)


def binds(setting: Interleaved, claimer: Interleaved) -> bool:
    """A claim that shows no commit may have taken effect at any time after it began."""
    return setting.ended < (claimer.began if claimer.committed is None else claimer.committed)
