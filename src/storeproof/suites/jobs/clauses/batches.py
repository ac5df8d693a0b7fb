"""Several reports in one call."""

from dataclasses import replace
from operator import methodcaller as call

import pytest

from storeproof import clause
from storeproof.suites.jobs.clauses.helpers.given import (
    LATE,
    OUTCOMES,
    SOON,
    UNKNOWN,
    WORKER,
    Given,
    ended,
    orphaned,
    report,
    requeued,
    succeeded,
    with_tags,
)
from storeproof.suites.jobs.clauses.helpers.looks import (
    each_raises,
    everything,
    read,
    reread,
    states,
)
from storeproof.suites.jobs.clauses.outcomes import OVERSIZED
from storeproof.suites.jobs.contract import JobStore, TooLarge
from storeproof.suites.jobs.records import Cause, Done, Entry, Fail, Report, Retry, State
from storeproof.suites.kit.clock import SECOND


class Batches:
    @clause("JOB-BATCH-01")
    def test_results_follow_the_order_of_the_reports(self, store: JobStore, given: Given) -> None:
        jobs = [given.running() for _ in range(5)]
        order, valid = [3, 0, 4, 1, 2], [True, False, False, True, False]
        reports = [
            Report(jobs[place].id, WORKER if fresh else "other", 1, Done())
            for place, fresh in zip(order, valid, strict=True)
        ]

        assert store.settle([], SOON) == []
        assert store.settle(reports, SOON) == valid

    @clause("JOB-BATCH-02")
    def test_each_report_is_fenced_alone_and_stale_ones_spoil_no_others(
        self, store: JobStore, given: Given
    ) -> None:
        lapsed, forged = given.running(lease=SECOND), given.running()
        mine, theirs = given.running(), given.running(worker="other", attempt=2)
        reports = [
            report(lapsed, Done(b"stale"), "stale"),
            Report(mine.id, WORKER, 2, Fail("stale"), ["stale"]),
            report(mine, Done()),
            Report(forged.id, "other", 1, Done(b"stale")),
            Report(forged.id, WORKER, 2, Done(b"stale")),
            Report(UNKNOWN, WORKER, 1, Done()),
            report(theirs, Done()),
        ]

        assert store.settle(reports, SOON) == [False, False, True, False, False, False, True]

        assert store.find() == [lapsed, forged, succeeded(mine, SOON), succeeded(theirs, SOON)]
        assert [store.output(job.id) for job in (lapsed, forged, mine)] == [None] * 3

    @clause("JOB-BATCH-03")
    def test_mixed_outcomes_act_as_if_settled_one_by_one(
        self, store: JobStore, given: Given
    ) -> None:
        done, retried, failed, stopped = jobs = [given.running() for _ in OUTCOMES]
        doomed, patient = given.child(done, failed), given.child(done, retried)
        freed = given.child(done, failed, stopped, always=True)
        reports = [report(job, OUTCOMES[n], f"tag {n}") for n, job in enumerate(jobs)]

        assert store.settle(reports, SOON) == [True] * 4

        assert everything(store) == [
            with_tags(succeeded(done, SOON), "tag 0"),
            with_tags(requeued(retried, LATE), "tag 1"),
            with_tags(ended(failed, State.FAILED, Cause.WORKER, SOON), "tag 2"),
            with_tags(ended(stopped, State.CANCELLED, Cause.WORKER, SOON), "tag 3"),
            orphaned(doomed, SOON),
            replace(patient, waiting_on=frozenset([retried.id])),
            requeued(freed, SOON),
        ]
        assert [store.output(job.id) for job in jobs] == [b"output", None, None, None]
        assert [store.history(job.id)[2:] for job in jobs] == [
            [Entry(2, SOON, State.SUCCEEDED, 1)],
            [Entry(2, SOON, State.PENDING, 1, "again")],
            [Entry(2, SOON, State.FAILED, 1, "broken")],
            [Entry(2, SOON, State.CANCELLED, 1)],
        ]
        assert states(store, doomed) == [State.BLOCKED, State.CANCELLED]
        assert states(store, freed) == [State.BLOCKED, State.PENDING]

    @clause("JOB-BATCH-04")
    def test_of_two_valid_reports_for_one_job_only_the_first_applies(
        self, store: JobStore, given: Given
    ) -> None:
        retried, done, twice = given.running(), given.running(), given.running()
        reports = [
            report(retried, Retry(LATE), "first"),
            report(done, Done(b"first")),
            report(retried, Done(b"second"), "second"),
            report(done, Fail("second")),
            *[report(twice, Done())] * 2,
        ]

        assert store.settle(reports, SOON) == [True, True, False, False, True, False]

        assert read(store, retried) == with_tags(requeued(retried, LATE), "first")
        assert read(store, done) == succeeded(done, SOON)
        assert (store.output(retried.id), store.output(done.id)) == (None, b"first")
        assert [len(store.history(job.id)) for job in (retried, done, twice)] == [3, 3, 3]

    @clause("JOB-BATCH-05")
    def test_an_oversized_report_and_those_after_it_never_apply(
        self, store: JobStore, given: Given
    ) -> None:
        later, heavy, earlier = given.running(), given.running(), given.running()
        reports = [report(earlier, Done()), report(heavy, OVERSIZED), report(later, Done(b"late"))]

        with pytest.raises(TooLarge):
            store.settle(reports, SOON)

        assert reread(store, [heavy, later]) == [heavy, later]
        assert (store.output(heavy.id), store.output(later.id)) == (None, None)
        assert read(store, earlier) in (earlier, succeeded(earlier, SOON))

    @clause("JOB-BATCH-06", needs="atomic")
    def test_with_an_oversized_report_earlier_ones_do_not_apply_either(
        self, store: JobStore, given: Given
    ) -> None:
        earlier, heavy = given.running(), given.running()
        given.child(earlier)
        reports = [report(earlier, Done(b"output"), "tag"), report(heavy, OVERSIZED)]

        each_raises(store, TooLarge("output"), call("settle", reports, SOON))
