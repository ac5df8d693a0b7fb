"""A call that dies part of the way through has happened whole, or not at all."""

from dataclasses import replace
from operator import methodcaller as call

from storeproof import clause
from storeproof.hazards import Crash
from storeproof.suites.jobs.clauses.helpers.given import (
    EARLY,
    LATE,
    LEASE,
    MANY,
    NOW,
    QUEUE,
    SCHEDULE,
    SOON,
    WORKER,
    Given,
    ended,
    orphaned,
    report,
    requeued,
    stored,
    succeeded,
    taken,
    with_tags,
)
from storeproof.suites.jobs.clauses.helpers.looks import Call, ids, read, snapshot, states
from storeproof.suites.jobs.contract import JobStore
from storeproof.suites.jobs.records import FINAL, Cause, Done, Entry, Fail, Job, Retry, State
from storeproof.suites.kit.clock import MINUTE

RAN = [State.PENDING, State.RUNNING]


class Crashes:
    @clause("JOB-ENQ-12", needs="crash")
    def test_no_job_tag_edge_or_entry_outlives_an_aborted_enqueue(
        self, store: JobStore, given: Given, crash: Crash
    ) -> None:
        parent, other = given.job(), given.job()
        new = given.new(tags=["tag"], parents=[parent.id])

        crash(call("enqueue", new, SOON))

        if store.get(new.id) is None:
            assert store.find() == [parent, other]
            # Whatever was left behind shows on a job that takes the id, and is otherwise unlike it.
            heir = given.child(other, id=new.id)
            assert heir.tags == set()
            assert heir.waiting_on == {other.id}
            store.cancel(heir.id, NOW)
            assert states(store, heir) == [State.BLOCKED, State.CANCELLED]
            store.purge(FINAL, NOW, 1)
            assert store.enqueue(new, SOON) is True
        job = read(store, new)
        assert store.find(tags=["tag"]) == [
            stored(new, job.seq, state=State.BLOCKED, waiting_on={parent.id})
        ]
        assert store.history(job.id) == [Entry(0, SOON, State.BLOCKED, 0)]
        store.cancel(parent.id, LATE)
        assert read(store, job) == orphaned(job, LATE)

    @clause("JOB-CLAIM-11", needs="crash")
    def test_an_aborted_claim_spends_no_attempt_and_leaves_no_lease(
        self, store: JobStore, given: Given, crash: Crash
    ) -> None:
        claimed = [taken(given.job()), taken(given.job())]

        abort_and_repeat(store, crash, call("claim", WORKER, [QUEUE], 2, LEASE, NOW), claimed)

        assert logged(store) == [(job, RAN) for job in claimed]

    @clause("JOB-OUT-12", needs="crash")
    def test_state_output_tags_entry_and_children_roll_back_together(
        self, store: JobStore, given: Given, crash: Crash
    ) -> None:
        job = given.running()
        child = given.child(job)

        settle = call("settle", [report(job, Done(b"output"), "tag")], SOON)
        abort_and_repeat(store, crash, settle, [True])

        assert logged(store) == [
            (with_tags(succeeded(job, SOON), "tag"), [*RAN, State.SUCCEEDED]),
            (requeued(child, SOON), [State.BLOCKED, State.PENDING]),
        ]
        assert store.output(job.id) == b"output"
        assert ids(store.find(tags=["tag"])) == [job.id]

    @clause("JOB-BATCH-07", needs=["atomic", "crash"])
    def test_an_aborted_batch_applies_no_report(
        self, store: JobStore, given: Given, crash: Crash
    ) -> None:
        failed, retried = given.running(), given.running()

        settle = call("settle", [report(failed, Fail()), report(retried, Retry(LATE))], SOON)
        abort_and_repeat(store, crash, settle, [True, True])

        assert logged(store) == [
            (ended(failed, State.FAILED, Cause.WORKER, SOON), [*RAN, State.FAILED]),
            (requeued(retried, LATE), [*RAN, State.PENDING]),
        ]

    @clause("JOB-EXP-08", needs="crash")
    def test_an_aborted_sweep_leaves_leases_and_children_alone(
        self, store: JobStore, given: Given, crash: Crash
    ) -> None:
        swept, spent = given.running(), given.running(attempt=2)
        child = given.child(spent)

        abort_and_repeat(store, crash, call("expire", [QUEUE], [MINUTE], MANY, LATE), 2)

        assert logged(store) == [
            (requeued(swept, LATE + MINUTE), [*RAN, State.PENDING]),
            (ended(spent, State.FAILED, Cause.EXPIRY, LATE), [*RAN, *RAN, State.FAILED]),
            (orphaned(child, LATE), [State.BLOCKED, State.CANCELLED]),
        ]

    @clause("JOB-CANCEL-07", needs="crash")
    def test_a_cancel_and_its_cascade_roll_back_together(
        self, store: JobStore, given: Given, crash: Crash
    ) -> None:
        job = given.job()
        child = given.child(job)
        cleanup = given.child(child, always=True)

        abort_and_repeat(store, crash, call("cancel", job.id, SOON), State.CANCELLED)

        assert logged(store) == [
            (ended(job, State.CANCELLED, Cause.OPERATOR, SOON), [State.PENDING, State.CANCELLED]),
            (orphaned(child, SOON), [State.BLOCKED, State.CANCELLED]),
            (requeued(cleanup, SOON), [State.BLOCKED, State.PENDING]),
        ]

    @clause("JOB-MINT-07", needs="crash")
    def test_the_cursor_and_the_minted_jobs_roll_back_together(
        self, store: JobStore, crash: Crash
    ) -> None:
        store.put_schedule(SCHEDULE)
        mint = call("mint", SCHEDULE.name, EARLY, SOON, [NOW, SOON], LATE)

        crash(mint)

        if store.schedules() == [SCHEDULE]:
            assert store.find() == []
            assert mint(store) == ids(store.find())
        assert store.schedules() == [replace(SCHEDULE, cursor=SOON)]
        minted = [(job.due, log) for job, log in logged(store)]
        assert minted == [(NOW, [State.PENDING]), (SOON, [State.PENDING])]


def abort_and_repeat(store: JobStore, crash: Crash, change: Call, answer: object) -> None:
    """Repeats the call only if it left no trace. Either way, its whole effect must follow."""
    before = snapshot(store)
    crash(change)
    if snapshot(store) == before:
        assert change(store) == answer


def logged(store: JobStore) -> list[tuple[Job, list[State]]]:
    return [(job, states(store, job)) for job in store.find()]
