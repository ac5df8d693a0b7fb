"""Parents and children."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from operator import methodcaller as call
from typing import Any
from uuid import UUID

import pytest

from storeproof import clause
from storeproof.suites.jobs.clauses.helpers.given import (
    DEADLINE,
    EARLY,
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
    orphaned,
    report,
    requeued,
    stored,
)
from storeproof.suites.jobs.clauses.helpers.looks import (
    claim,
    each_raises,
    everything,
    ids,
    read,
    reread,
    states,
)
from storeproof.suites.jobs.contract import JobStore, UnknownParent
from storeproof.suites.jobs.records import (
    FINAL,
    Cause,
    Done,
    Fail,
    Job,
    Outcome,
    Retry,
    State,
    Stopped,
)
from storeproof.suites.kit.clock import MINUTE

BAD_ENDS = ["fail", "stop", "cancel", "expire"]


class Dependencies:
    @clause("JOB-DEP-01")
    def test_a_new_job_that_names_a_missing_parent_or_itself_is_refused(
        self, store: JobStore, given: Given
    ) -> None:
        real, failed, new = given.job(), given.final(State.FAILED), given.new(tags=["tag"])
        families = [
            [UNKNOWN],
            [real.id, UNKNOWN],
            [failed.id, UNKNOWN],
            [new.id],
            [real.id, new.id],
        ]

        calls = [call("enqueue", replace(new, parents=parents), NOW) for parents in families]

        each_raises(store, UnknownParent, *calls)
        assert store.enqueue(given.new(id=real.id, parents=[UNKNOWN]), NOW) is False
        assert store.enqueue(replace(new, tags=()), NOW) is True
        job = read(store, new)
        assert job == stored(replace(new, tags=()), job.seq)

    @clause("JOB-DEP-02")
    def test_unfinished_parents_make_a_job_blocked_and_fill_waiting_on(
        self, store: JobStore, given: Given
    ) -> None:
        parents = ids(given.in_state(state) for state in State if state not in FINAL)

        for always in False, True:
            new = given.new(queue="children", parents=parents, always=always)
            assert store.enqueue(new, NOW) is True

            job = read(store, new)
            assert job == stored(new, job.seq, state=State.BLOCKED, waiting_on=frozenset(parents))
        assert claim(store, "children") == []

    @clause("JOB-DEP-03")
    def test_repeated_parents_count_once_also_against_the_bound(
        self, store: JobStore, given: Given
    ) -> None:
        parents = [given.running() for _ in range(LIMITS.parents)]

        child = given.child(*parents, *parents)

        assert child.waiting_on == set(ids(parents))
        store.settle([report(parent, Done()) for parent in parents], SOON)
        assert read(store, child) == requeued(child, SOON)

    @clause("JOB-DEP-04")
    def test_a_succeeding_parent_leaves_waiting_on_and_a_retrying_one_stays(
        self, store: JobStore, given: Given
    ) -> None:
        done, retried, swept = given.running(), given.running(), given.running()
        child = given.child(done, retried, swept)
        tolerant = given.child(retried, swept, always=True)

        store.settle([report(done, Done())], SOON)
        store.settle([report(retried, Retry(LATE))], SOON)
        store.expire([QUEUE], [MINUTE], MANY, DEADLINE)

        assert read(store, child) == replace(child, waiting_on=frozenset([retried.id, swept.id]))
        assert read(store, tolerant) == tolerant

    @clause("JOB-DEP-05")
    def test_with_no_parent_left_a_job_is_pending_and_due_no_earlier_than_now(
        self, store: JobStore, given: Given
    ) -> None:
        first, last = given.running(), given.running()
        overdue, future = (given.child(first, last, due=due) for due in (EARLY, LATE))
        grandchild = given.child(overdue)

        store.settle([report(first, Done())], NOW)
        store.settle([report(last, Done())], SOON)

        assert read(store, overdue) == requeued(overdue, SOON)
        assert read(store, future) == requeued(future, LATE)
        assert read(store, grandchild) == grandchild
        assert ids(store.claim(WORKER, ["children"], MANY, LEASE, SOON)) == [overdue.id]

    @clause("JOB-DEP-06")
    def test_a_failed_or_cancelled_parent_cancels_its_children_at_once(
        self, store: JobStore, given: Given
    ) -> None:
        slow = given.job(queue="slow")

        for how in BAD_ENDS:
            parent, end = doomed(store, given, how)
            children = [given.child(parent), given.child(slow, parent)]

            end()

            assert reread(store, children) == [orphaned(child, SOON) for child in children], how
        assert read(store, slow) == slow

    @clause("JOB-DEP-07")
    def test_with_always_any_final_parent_counts_as_a_success(
        self, store: JobStore, given: Given
    ) -> None:
        slow = given.job(queue="slow")

        for how in ["succeed", *BAD_ENDS]:
            parent, end = doomed(store, given, how)
            only, shared = given.child(parent, always=True), given.child(parent, slow, always=True)

            end()

            assert read(store, only) == requeued(only, SOON), how
            assert read(store, shared) == replace(shared, waiting_on=frozenset([slow.id])), how

    @clause("JOB-DEP-08")
    @pytest.mark.parametrize("how", BAD_ENDS)
    def test_cascades_reach_every_depth_however_they_begin(
        self, store: JobStore, given: Given, how: str
    ) -> None:
        root, end = doomed(store, given, how)
        line = [given.child(root)]
        for _ in range(LIMITS.page):
            line.append(given.child(line[-1]))
        line.append(given.child(root, line[0], line[-1]))
        cleanup = given.child(root, line[-1], always=True)
        sheltered = given.child(cleanup)

        end()

        assert everything(store)[1:] == [
            *(orphaned(job, SOON) for job in line),
            requeued(cleanup, SOON),
            sheltered,
        ]
        assert states(store, line[-1]) == [State.BLOCKED, State.CANCELLED]

    @clause("JOB-DEP-09")
    def test_parents_already_final_count_at_enqueue_and_leave_due_as_given(
        self, store: JobStore, given: Given
    ) -> None:
        done, failed, cancelled = ids(given.final(state) for state in FINAL)
        slow = given.job().id
        blocked = {"state": State.BLOCKED, "waiting_on": {slow}}
        orphan = {"state": State.CANCELLED, "cause": Cause.PARENT, "ended_at": SOON}
        cases: list[tuple[list[UUID], bool, dict[str, Any]]] = [
            ([done], False, {}),
            ([done, slow], False, blocked),
            ([failed], False, orphan),
            ([done, slow, cancelled], False, orphan),
            ([done, failed, cancelled], True, {}),
            ([failed, slow], True, blocked),
        ]

        for parents, always, fields in cases:
            new = given.new(parents=parents, always=always, due=EARLY, tags=["tag"])
            assert store.enqueue(new, SOON) is True

            job = read(store, new)
            assert job == stored(new, job.seq, **fields)

    @clause("JOB-DEP-10")
    def test_a_cancelled_child_is_unaffected_by_later_parent_endings(
        self, store: JobStore, given: Given
    ) -> None:
        bad, done, failing = given.running(), given.running(), given.running()
        withdrawn = [given.child(done), given.child(failing), given.child(failing, always=True)]
        children = [*withdrawn, given.child(bad, done), given.child(bad, failing)]
        for child in withdrawn:
            store.cancel(child.id, NOW)
        store.settle([report(bad, Fail())], NOW)
        children.append(given.child(bad, done))
        before = reread(store, children), [store.history(child.id) for child in children]

        assert store.settle([report(done, Done()), report(failing, Fail())], SOON) == [True, True]

        assert (reread(store, children), [store.history(child.id) for child in children]) == before
        assert store.counts()["children", State.CANCELLED] == len(children)

    @clause("JOB-DEP-14")
    def test_always_due_and_each_way_for_a_parent_to_end_hold_in_every_combination(
        self, store: JobStore, given: Given
    ) -> None:
        options = list(product([False, True], [EARLY, LATE]))
        for how in ["succeed", *BAD_ENDS]:
            parent, end = doomed(store, given, how)
            waiting = [given.child(parent, always=always, due=due) for always, due in options]
            end()

            for child, (always, due) in zip(waiting, options, strict=True):
                late = given.child(parent, always=always, due=due)
                if always or how == "succeed":
                    expected = [requeued(child, max(due, SOON)), requeued(late, due)]
                else:
                    expected = [orphaned(child, SOON), orphaned(replace(late, due=due), NOW)]
                assert [read(store, child), late] == expected, (how, always, due)


def doomed(store: JobStore, given: Given, how: str) -> tuple[Job, Callable[[], object]]:
    """A job, and a function that ends it SOON."""
    if how == "cancel":
        job = given.job()
        return job, partial(store.cancel, job.id, SOON)
    if how == "expire":
        return given.running(lease=SOON - NOW), partial(store.expire, [QUEUE], [], 1, SOON)
    outcomes: dict[str, Outcome] = {"succeed": Done(), "fail": Fail("broken"), "stop": Stopped()}
    job = given.running()
    return job, partial(store.settle, [report(job, outcomes[how])], SOON)
