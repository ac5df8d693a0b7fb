"""An operator's cancel."""

from dataclasses import replace

from storeproof import clause
from storeproof.suites.jobs.clauses.helpers.given import (
    DEADLINE,
    ENDINGS,
    LATE,
    LEASE,
    MANY,
    NOW,
    QUEUE,
    SOON,
    UNKNOWN,
    Given,
    ended,
    report,
    requeued,
    succeeded,
    taken,
)
from storeproof.suites.jobs.clauses.helpers.looks import ids, read, unchanged
from storeproof.suites.jobs.contract import JobStore
from storeproof.suites.jobs.records import FINAL, Beat, Cause, Retry, State


class Cancelling:
    @clause("JOB-CANCEL-01")
    def test_a_pending_or_blocked_job_is_cancelled_by_the_operator(
        self, store: JobStore, given: Given
    ) -> None:
        parent = given.job()

        for job in given.job(), given.child(parent):
            assert store.cancel(job.id, SOON) is State.CANCELLED
            assert read(store, job) == ended(job, State.CANCELLED, Cause.OPERATOR, SOON)
        assert read(store, parent) == parent

    @clause("JOB-CANCEL-02")
    def test_a_running_job_keeps_its_lease_and_is_flagged(
        self, store: JobStore, given: Given
    ) -> None:
        job, bystander = given.running(), given.running()
        child = given.child(job)

        for now in SOON, SOON, LATE:
            assert store.cancel(job.id, now) is State.RUNNING
            assert store.find() == [replace(job, cancel_wanted=True), bystander, child]

    @clause("JOB-CANCEL-03")
    def test_an_unknown_or_final_job_gives_none_and_changes_nothing(
        self, store: JobStore, given: Given
    ) -> None:
        finals = ids(given.final(state) for state in FINAL)

        with unchanged(store):
            assert [store.cancel(id, SOON) for id in [UNKNOWN, *finals]] == [None] * 4

    @clause("JOB-CANCEL-04")
    def test_a_flagged_job_may_still_succeed_and_any_final_state_clears_the_flag(
        self, store: JobStore, given: Given
    ) -> None:
        done, failed, stopped, retried, lapsed = jobs = [given.running() for _ in range(5)]
        for job in jobs:
            store.cancel(job.id, NOW)

        for job, outcome in zip(jobs, [*ENDINGS.values(), Retry(LATE)], strict=False):
            assert store.settle([report(job, outcome)], SOON) == [True]
        assert store.cancel(retried.id, SOON) is State.CANCELLED
        store.expire([QUEUE], [], MANY, LATE)

        assert store.find() == [
            succeeded(done, SOON),
            ended(failed, State.FAILED, Cause.WORKER, SOON),
            ended(stopped, State.CANCELLED, Cause.WORKER, SOON),
            ended(requeued(retried, LATE), State.CANCELLED, Cause.OPERATOR, SOON),
            ended(lapsed, State.FAILED, Cause.EXPIRY, LATE),
        ]

    @clause("JOB-CANCEL-05")
    def test_the_flag_survives_retry_and_expiry_into_the_next_claim(
        self, store: JobStore, given: Given
    ) -> None:
        jobs = [replace(given.running(), cancel_wanted=True) for _ in range(2)]
        for job in jobs:
            store.cancel(job.id, NOW)

        store.settle([report(jobs[0], Retry(LATE))], SOON)
        store.expire([QUEUE], [LATE - DEADLINE], MANY, DEADLINE)

        waiting = [requeued(job, LATE) for job in jobs]
        assert store.find() == waiting
        claimed = store.claim("next", [QUEUE], MANY, LEASE, LATE)
        assert claimed == [taken(job, "next", LATE + LEASE) for job in waiting]
        assert store.heartbeat("next", ids(jobs), LEASE, LATE) == [Beat.CANCEL] * 2
