"""One report at a time, and its fence."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from operator import methodcaller as call

import pytest

from storeproof import clause
from storeproof.suites.jobs.clauses.helpers.given import (
    DEADLINE,
    EARLY,
    ENDINGS,
    LATE,
    LIMITS,
    MANY,
    NOW,
    OUTCOMES,
    QUEUE,
    SOON,
    UNKNOWN,
    Given,
    ended,
    report,
    requeued,
    succeeded,
)
from storeproof.suites.jobs.clauses.helpers.looks import each_raises, read, reread, unchanged
from storeproof.suites.jobs.contract import JobStore, TooLarge
from storeproof.suites.jobs.records import Cause, Done, History, Job, Limits, Retry, State
from storeproof.suites.kit.clock import MINUTE, TICK

OVERSIZED = Done(b"x" * (LIMITS.output + 1))


class Outcomes:
    @clause("JOB-OUT-01")
    def test_done_gives_succeeded_and_clears_the_lease(self, store: JobStore, given: Given) -> None:
        job, bystander = given.running(tags=["kept"]), given.running()

        assert store.settle([report(job, Done())], SOON) == [True]

        assert reread(store, [job, bystander]) == [succeeded(job, SOON), bystander]

    @clause("JOB-OUT-02")
    def test_retry_gives_pending_at_the_given_time_and_keeps_the_attempt(
        self, store: JobStore, given: Given
    ) -> None:
        for at, attempt in (LATE, 1), (EARLY - TICK, 2):
            job = given.running(attempt=attempt)

            assert store.settle([report(job, Retry(at))], SOON) == [True]

            assert read(store, job) == requeued(job, at)

    @clause("JOB-OUT-03")
    def test_fail_gives_failed_and_stopped_gives_cancelled_by_the_worker(
        self, store: JobStore, given: Given
    ) -> None:
        for state in State.FAILED, State.CANCELLED:
            job = given.running()

            assert store.settle([report(job, ENDINGS[state])], SOON) == [True]

            assert read(store, job) == ended(job, state, Cause.WORKER, SOON)

    @clause("JOB-OUT-04")
    def test_a_report_from_another_worker_is_stale(self, store: JobStore, given: Given) -> None:
        job = given.running()
        given.running(worker="other")

        assert_stale(store, replace(job, worker="other"), SOON)
        assert read(store, job) == job

    @clause("JOB-OUT-05")
    def test_a_report_for_another_attempt_is_stale_even_from_the_holder(
        self, store: JobStore, given: Given
    ) -> None:
        job = given.running(attempt=2)

        for attempt in 0, 1, 3:
            assert_stale(store, replace(job, attempt=attempt), SOON)
        assert read(store, job) == job
        assert store.settle([report(job, Done())], SOON) == [True]

    @clause("JOB-OUT-06")
    def test_a_report_at_or_after_the_deadline_is_stale_swept_or_not(
        self, store: JobStore, given: Given
    ) -> None:
        job, punctual = given.running(), given.running()

        assert store.settle([report(punctual, Done())], DEADLINE - TICK) == [True]
        for now in DEADLINE, DEADLINE + TICK:
            assert_stale(store, job, now)
        assert read(store, job) == job
        assert store.expire([QUEUE], [MINUTE], MANY, DEADLINE) == 1
        assert_stale(store, job, DEADLINE)
        assert read(store, job) == requeued(job, DEADLINE + MINUTE)

    @clause("JOB-OUT-07")
    def test_a_report_on_an_unknown_job_or_one_not_running_is_stale(
        self, store: JobStore, given: Given
    ) -> None:
        jobs = given.not_running()

        for job in [*jobs, replace(jobs[-1], id=UNKNOWN)]:
            assert_stale(store, job, SOON)
        assert reread(store, jobs) == jobs
        assert store.get(UNKNOWN) is None

    @clause("JOB-OUT-08")
    def test_a_stale_report_touches_no_job_tag_output_entry_or_child(
        self, store: JobStore, given: Given
    ) -> None:
        job, done = given.running(), given.running()
        store.settle([report(done, Done(b"first"))], NOW)
        given.child(job)
        given.child(job, always=True)

        with unchanged(store):
            assert_stale(store, replace(job, worker="other"), SOON)
            assert_stale(store, replace(job, attempt=2), SOON)
            assert_stale(store, job, DEADLINE)
            assert_stale(store, done, SOON)
        assert store.find(tags=["stale"]) == []

    @clause("JOB-OUT-09")
    @pytest.mark.parametrize("limits", [LIMITS, Limits()], ids=["small", "default"])
    def test_output_up_to_the_bound_reads_back_exactly_and_empty_is_not_none(
        self, open_store: Callable[..., JobStore], limits: Limits
    ) -> None:
        store = open_store(limits=limits, history=History.FULL)
        given = Given(store)
        outputs = [None, b"", bytes(range(256)), b"\0" * limits.output]
        jobs = [given.running() for _ in outputs]
        assert store.output(jobs[0].id) is None

        for job, output in zip(jobs, outputs, strict=True):
            assert store.settle([report(job, Done(output))], SOON) == [True]

        got = [store.output(job.id) for job in jobs]
        assert got == outputs
        assert list(map(type, got)) == list(map(type, outputs))

    @clause("JOB-OUT-10")
    def test_oversized_output_is_too_large_stale_or_not(
        self, store: JobStore, given: Given
    ) -> None:
        job = given.running()
        heavy = report(job, OVERSIZED, "tag")

        each_raises(
            store,
            TooLarge("output"),
            call("settle", [heavy], SOON),
            call("settle", [heavy], DEADLINE),
            call("settle", [replace(heavy, worker="other")], SOON),
            call("settle", [replace(heavy, job_id=UNKNOWN)], SOON),
        )
        assert store.settle([report(job, Done())], SOON) == [True]


def assert_stale(store: JobStore, holder: Job, now: datetime) -> None:
    for outcome in OUTCOMES:
        assert store.settle([report(holder, outcome, "stale")], now) == [False], outcome
