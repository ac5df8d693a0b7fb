"""Keeping a lease, and losing it."""

from dataclasses import replace

from storeproof import clause
from storeproof.suites.jobs.clauses.helpers.given import (
    DEADLINE,
    LATE,
    LEASE,
    LIMITS,
    MANY,
    NOW,
    QUEUE,
    SOON,
    UNKNOWN,
    WORKER,
    Given,
    ended,
    requeued,
)
from storeproof.suites.jobs.clauses.helpers.looks import ids, read, reread, unchanged
from storeproof.suites.jobs.contract import JobStore
from storeproof.suites.jobs.records import Beat, Cause, State
from storeproof.suites.kit.clock import MINUTE, SECOND, TICK

BACKOFF = [MINUTE, 5 * MINUTE + TICK]


class Heartbeats:
    @clause("JOB-BEAT-01")
    def test_a_live_lease_is_renewed_from_now(self, store: JobStore, given: Given) -> None:
        job, bystander = given.running(), given.running()

        for now, lease in (DEADLINE - TICK, 9 * LEASE), (DEADLINE + LEASE, SECOND + TICK):
            assert store.heartbeat(WORKER, [job.id], lease, now) == [Beat.OK]
            assert store.find() == [replace(job, lease_until=now + lease), bystander]

    @clause("JOB-BEAT-02")
    def test_a_flagged_job_gives_cancel_and_is_still_renewed(
        self, store: JobStore, given: Given
    ) -> None:
        job = given.running()
        store.cancel(job.id, NOW)

        for now in SOON, DEADLINE:
            assert store.heartbeat(WORKER, [job.id], LEASE, now) == [Beat.CANCEL]
            assert read(store, job) == replace(job, lease_until=now + LEASE, cancel_wanted=True)

    @clause("JOB-BEAT-03")
    def test_a_foreign_or_unknown_job_or_one_not_running_is_lost(
        self, store: JobStore, given: Given
    ) -> None:
        foreign, flagged = given.running(worker="other"), given.running(worker="other")
        store.cancel(flagged.id, NOW)
        lost = [foreign.id, flagged.id, UNKNOWN, *ids(given.not_running())]

        with unchanged(store):
            assert store.heartbeat(WORKER, lost, LEASE, SOON) == [Beat.LOST] * len(lost)

    @clause("JOB-BEAT-04")
    def test_at_or_after_the_deadline_a_lease_is_lost_and_never_revives(
        self, store: JobStore, given: Given
    ) -> None:
        both = ids([given.running(), given.running()])
        store.cancel(both[1], NOW)

        with unchanged(store):
            for now in DEADLINE, DEADLINE + TICK:
                assert store.heartbeat(WORKER, both, LEASE, now) == [Beat.LOST] * 2

    @clause("JOB-BEAT-05")
    def test_answers_follow_the_order_of_the_ids_one_for_each(
        self, store: JobStore, given: Given
    ) -> None:
        live, lapsed, flagged = (given.running(lease=n).id for n in (LEASE, SECOND, LEASE))
        store.cancel(flagged, NOW)

        answers = store.heartbeat(WORKER, [flagged, UNKNOWN, live, lapsed, live], LEASE, SOON)

        assert answers == [Beat.CANCEL, Beat.LOST, Beat.OK, Beat.LOST, Beat.OK]
        assert store.heartbeat(WORKER, [], LEASE, SOON) == []


class Expiry:
    @clause("JOB-EXP-01")
    def test_exactly_the_running_jobs_whose_lease_has_ended_are_swept(
        self, store: JobStore, given: Given
    ) -> None:
        others = given.not_running()
        past, present, live = (given.running(lease=LEASE + n * TICK) for n in (-1, 0, 1))

        assert store.expire([QUEUE], BACKOFF, MANY, DEADLINE) == 2

        assert [read(store, job).state for job in (past, present)] == [State.PENDING] * 2
        assert reread(store, [live, *others]) == [live, *others]
        assert store.expire([QUEUE], BACKOFF, MANY, DEADLINE) == 0

    @clause("JOB-EXP-02")
    def test_a_swept_job_is_due_after_its_attempts_backoff_and_keeps_the_attempt(
        self, store: JobStore, given: Given
    ) -> None:
        for attempt, delay in enumerate(BACKOFF, 1):
            job = given.running(attempt=attempt)

            assert store.expire([QUEUE], BACKOFF, MANY, LATE) == 1

            assert read(store, job) == requeued(job, LATE + delay)

    @clause("JOB-EXP-03")
    def test_a_job_that_is_out_of_backoff_fails_by_expiry(
        self, store: JobStore, given: Given
    ) -> None:
        for backoff in [], BACKOFF, BACKOFF[:1]:
            job = given.running(attempt=3 if backoff else 1)

            assert store.expire([QUEUE], backoff, MANY, LATE) == 1

            assert read(store, job) == ended(job, State.FAILED, Cause.EXPIRY, LATE)

    @clause("JOB-EXP-04")
    def test_only_listed_queues_are_swept(self, store: JobStore, given: Given) -> None:
        _, spared, _ = (given.running(queue=queue) for queue in ("a", "ab", "c"))

        assert store.expire([], BACKOFF, MANY, LATE) == 0
        assert store.expire(["absent"], BACKOFF, MANY, LATE) == 0
        assert store.expire(["a", "c", "a"], BACKOFF, MANY, LATE) == 2
        assert store.find(state=State.RUNNING) == [spared]

    @clause("JOB-EXP-05")
    def test_at_most_limit_jobs_go_by_deadline_then_seq(
        self, store: JobStore, given: Given
    ) -> None:
        leases = [("a", 3), ("b", 2), ("b", 1), ("a", 2), ("b", 2), ("a", 2)]
        jobs = [given.running(queue=queue, lease=LEASE + n * TICK) for queue, n in leases]

        for limit, left in (1, [0, 1, 3, 4, 5]), (2, [0, 4, 5]), (1, [0, 5]), (1, [0]):
            assert store.expire(["a", "b"], BACKOFF, limit, LATE) == limit
            assert store.find(state=State.RUNNING) == [jobs[place] for place in left]

    @clause("JOB-EXP-05")
    def test_no_bound_lowers_the_limit_of_a_sweep(self, store: JobStore, given: Given) -> None:
        count = max(LIMITS.claim, LIMITS.page, LIMITS.purge) + 1
        for _ in range(count):
            given.running()

        assert store.expire([QUEUE], BACKOFF, MANY, LATE) == count

    @clause("JOB-EXP-06")
    def test_one_sweep_treats_each_job_by_its_own_attempt(
        self, store: JobStore, given: Given
    ) -> None:
        second, third, first = (given.running(attempt=attempt) for attempt in (2, 3, 1))

        assert store.expire([QUEUE], BACKOFF, MANY, LATE) == 3

        assert store.find() == [
            requeued(second, LATE + BACKOFF[1]),
            ended(third, State.FAILED, Cause.EXPIRY, LATE),
            requeued(first, LATE + BACKOFF[0]),
        ]
