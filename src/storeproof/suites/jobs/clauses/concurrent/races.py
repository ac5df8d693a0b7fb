"""Callers on real threads, each with a handle of its own."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import methodcaller as call
from typing import Any

import pytest

from storeproof import clause
from storeproof.hazards import Race
from storeproof.suites.jobs.clauses.helpers.given import (
    EARLY,
    LATE,
    LEASE,
    LIMITS,
    MANY,
    NOW,
    OUTCOMES,
    QUEUE,
    SCHEDULE,
    SOON,
    WORKER,
    Given,
    report,
    requeued,
    stored,
)
from storeproof.suites.jobs.clauses.helpers.looks import (
    Call,
    drain_feed,
    everything,
    ids,
    read,
    states,
)
from storeproof.suites.jobs.contract import JobFeed, JobStore
from storeproof.suites.jobs.records import (
    FINAL,
    Done,
    Retry,
    Schedule,
    State,
)
from storeproof.suites.kit.clauses.base import ROUNDS, all_succeed
from storeproof.suites.kit.clock import MINUTE, TICK

WORKERS = [f"worker {number}" for number in range(4)]
NAMES = [f"round {number}" for number in range(ROUNDS)]


class Races:
    @clause("JOB-ENQ-11")
    def test_of_simultaneous_enqueues_of_one_id_exactly_one_is_true(
        self, store: JobStore, given: Given, race: Race
    ) -> None:
        for _ in NAMES:
            id = given.new().id
            rivals = [given.new(id=id, tags=[worker, "shared"]) for worker in WORKERS]

            winner = rivals[sole(all_succeed(race(*(call("enqueue", new, NOW) for new in rivals))))]

            job = read(store, winner)
            assert job == stored(winner, job.seq)
            assert states(store, job) == [State.PENDING]

    @clause("JOB-CLAIM-10")
    def test_competing_workers_drain_a_queue_each_job_going_to_one(
        self, store: JobStore, given: Given, race: Race
    ) -> None:
        news = [given.new(queue=queue) for queue in "ab" * 2 * ROUNDS]
        for new in news:
            store.enqueue(new, NOW)
        # Half of them list the queues the other way round, which tempts a deadlock.
        claims = [
            call("claim", worker, ["a", "b"] if n % 2 else ["b", "a"], 2, LEASE, NOW)
            for n, worker in enumerate(WORKERS)
        ]

        handed = [job for page in until_idle(store, race, claims, len(news)) for job in page]

        assert Counter(ids(handed)) == Counter(ids(news))
        assert {job.attempt for job in handed} == {1}
        assert everything(store) == sorted(handed, key=lambda job: job.seq)

    @clause("JOB-QUEUE-10")
    def test_competing_claims_never_exceed_the_cap(
        self, store: JobStore, given: Given, race: Race
    ) -> None:
        store.set_cap(QUEUE, 3)
        for _ in range(2 * len(WORKERS)):
            store.enqueue(given.new(), NOW)

        for _ in NAMES:
            pages = all_succeed(race(*(call("claim", w, [QUEUE], 2, LEASE, NOW) for w in WORKERS)))

            # A lone claim fills whatever room the rivals left.
            handed = [job for page in pages for job in page]
            handed += store.claim(WORKER, [QUEUE], MANY, LEASE, NOW)
            assert len(handed) == store.counts().get((QUEUE, State.RUNNING)) == 3
            store.settle([report(job, Retry(NOW)) for job in handed], NOW)

    @clause("JOB-QUEUE-11")
    def test_a_first_pause_and_a_first_cap_set_together_both_stick(
        self, store: JobStore, race: Race
    ) -> None:
        for queue in NAMES:
            all_succeed(race(call("set_paused", queue, True), call("set_cap", queue, 2)))

            assert store.queue_config(queue) == (True, 2)

    @clause("JOB-OUT-11")
    def test_of_rival_reports_for_one_attempt_exactly_one_applies(
        self, store: JobStore, given: Given, race: Race
    ) -> None:
        results = [State.SUCCEEDED, State.PENDING, State.FAILED, State.CANCELLED]
        for queue in NAMES:
            job = given.running(queue=queue)
            rivals = [report(job, outcome, f"tag {n}") for n, outcome in enumerate(OUTCOMES)]

            answers = all_succeed(race(*(call("settle", [rival], SOON) for rival in rivals)))

            won = sole([applied for [applied] in answers])
            after = read(store, job)
            assert (after.state, after.tags) == (results[won], frozenset([f"tag {won}"]))
            assert store.output(job.id) == (b"output" if won == 0 else None)
            assert states(store, job) == [State.PENDING, State.RUNNING, results[won]]

    @clause("JOB-EXP-07")
    def test_rival_sweeps_handle_each_lease_once_and_their_counts_add_up(
        self, store: JobStore, given: Given, race: Race
    ) -> None:
        jobs = [given.running() for _ in range(2 * ROUNDS)]
        sweeps = [call("expire", [QUEUE], [MINUTE], 2, LATE)] * len(WORKERS)

        assert sum(until_idle(store, race, sweeps, len(jobs))) == len(jobs)

        assert everything(store) == [requeued(job, LATE + MINUTE) for job in jobs]
        assert {len(store.history(job.id)) for job in jobs} == {3}

    @clause("JOB-DEP-11")
    def test_parents_ending_together_release_shared_children_once(
        self, store: JobStore, given: Given, race: Race
    ) -> None:
        for _ in NAMES:
            parents = [given.running() for _ in range(LIMITS.parents)]
            children = [given.child(*parents), given.child(*reversed(parents))]

            answers = all_succeed(
                race(*(call("settle", [report(p, Done())], SOON) for p in parents))
            )

            assert answers == [[True]] * len(parents)
            for child in children:
                assert read(store, child) == requeued(child, SOON)
                assert states(store, child) == [State.BLOCKED, State.PENDING]

    @clause("JOB-SCHED-05")
    def test_simultaneous_first_puts_leave_one_schedule(self, store: JobStore, race: Race) -> None:
        for count, name in enumerate(NAMES, 1):
            rivals = [
                Schedule(name, w, w, w, w.encode(), NOW + n * TICK) for n, w in enumerate(WORKERS)
            ]

            all_succeed(race(*(call("put_schedule", rival) for rival in rivals)))

            schedules = store.schedules()
            assert [schedule.name for schedule in schedules] == NAMES[:count]
            # The first put gave the cursor, and the last gave all the rest.
            assert schedules[-1] in [
                replace(last, cursor=first.cursor)
                for first in rivals
                for last in rivals
                if last is not first
            ]

    @clause("JOB-MINT-06")
    def test_of_rivals_expecting_one_cursor_exactly_one_mints(
        self, store: JobStore, race: Race
    ) -> None:
        for name in NAMES:
            store.put_schedule(replace(SCHEDULE, name=name))
            targets = [NOW, NOW, SOON, SOON]

            answers = all_succeed(
                race(*(call("mint", name, EARLY, to, [to], LATE) for to in targets))
            )

            won = sole([answer is not None for answer in answers])
            assert [([job.id], job.due) for job in store.find(schedule=name)] == [
                (answers[won], targets[won])
            ]
            assert store.schedules()[-1].cursor == targets[won]

    @clause("JOB-PURGE-06")
    def test_rival_purges_count_each_job_once(
        self, store: JobStore, given: Given, race: Race
    ) -> None:
        news = [given.new(tags=["tag"]) for _ in range(2 * ROUNDS)]
        for new in news:
            store.enqueue(new, NOW)
            store.cancel(new.id, NOW)
        purges = [call("purge", FINAL, NOW, 2)] * len(WORKERS)

        assert sum(until_idle(store, race, purges, len(news))) == len(news)

        assert store.find() == []

    @clause("JOB-FEED-09", needs="feed")
    def test_rival_first_reads_yield_one_holder_and_rival_acks_one_true(
        self, store: JobFeed, given: Given, race: Race
    ) -> None:
        given.running()

        for observer in NAMES:
            reads = [call("read_feed", observer, worker, MANY, LEASE, NOW) for worker in WORKERS]
            pages = all_succeed(race(*reads))
            won = sole([bool(page) for page in pages])
            positions = [event.position for event in pages[won]] * 2
            assert len(positions) == 4

            acks = [call("ack_feed", observer, WORKERS[won], at, NOW) for at in positions]
            acked = positions[sole(all_succeed(race(*acks)))]
            assert store.feed_cursor(observer) == acked

    @clause("JOB-FEED-09", needs="feed")
    def test_observers_that_read_at_once_see_the_same_positions(
        self, store: JobFeed, given: Given, race: Race
    ) -> None:
        for _ in NAMES:
            job = given.running()

            feeds = all_succeed(race(*(partial(drain_feed, observer=name) for name in NAMES[:3])))

            # A read that met a rival may have come back short.
            feeds = [
                feed + drain_feed(store, name) for feed, name in zip(feeds, NAMES, strict=False)
            ]
            assert [event.job_id for event in feeds[0]] == [job.id] * 2
            assert feeds == [feeds[0]] * 3


def sole(answers: list[bool]) -> int:
    """The place of the only True."""
    __tracebackhide__ = True
    assert sorted(answers) == [False] * (len(answers) - 1) + [True], "exactly one must win"
    return answers.index(True)


def until_idle(store: JobStore, race: Race, calls: Sequence[Call], work: int) -> list[Any]:
    """The answers from racing the calls again and again, until a lone one finds nothing to do."""
    answers: list[Any] = []
    for _ in range(work + 1):
        answers += all_succeed(race(*calls))
        if not any(answers[-len(calls) :]):
            answers.append(calls[0](store))
            if not answers[-1]:
                return answers
    pytest.fail(f"There was work for {work} jobs, and the calls kept finding more: {answers}")
