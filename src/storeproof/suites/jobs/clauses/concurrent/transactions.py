"""Enqueueing inside a transaction of the caller's."""

import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from operator import methodcaller as call
from typing import Any

import pytest

from storeproof import Database, StoreproofError, clause
from storeproof.hazards import Race
from storeproof.suites.jobs.clauses.helpers.given import (
    LEASE,
    LIMITS,
    MANY,
    NOW,
    QUEUE,
    SOON,
    UNKNOWN,
    WORKER,
    Given,
    requeued,
    stored,
    taken,
)
from storeproof.suites.jobs.clauses.helpers.looks import (
    Call,
    claim,
    each_raises,
    read,
    reread,
    unchanged,
)
from storeproof.suites.jobs.contract import JobStore, TooLarge, UnknownParent
from storeproof.suites.jobs.records import Done, Entry, Report, State
from storeproof.suites.kit.clauses.base import all_succeed

Begin = Callable[[], AbstractContextManager[object]]

PATIENCE = 20.0


class Abandoned(Exception):
    """Makes the caller's transaction roll back."""


class CallerTransactions:
    @pytest.fixture
    def begin(self: Any, db: Database, store: JobStore) -> Begin:
        return partial(self.transaction, db, store)

    @clause("JOB-TX-01", needs="tx")
    def test_a_commit_publishes_the_job_with_its_tags_and_entry(
        self, store: JobStore, given: Given, begin: Begin
    ) -> None:
        new = given.new(tags=["a", "b"])

        with begin() as tx:
            assert store.enqueue(new, NOW, tx) is True

        job = read(store, new)
        assert store.find(tags=["a"]) == [stored(new, job.seq)]
        assert store.history(new.id) == [Entry(0, NOW, State.PENDING, 0)]
        assert store.claim(WORKER, [QUEUE], MANY, LEASE, NOW) == [taken(job)]

    @clause("JOB-TX-02", needs="tx")
    def test_a_rollback_leaves_no_trace_and_frees_the_id(
        self, store: JobStore, given: Given, begin: Begin
    ) -> None:
        parent, other = given.job(), given.job()
        news = [given.new(tags=["lost"], parents=[parent.id]), given.new(tags=["lost"])]

        with unchanged(store), suppress(Abandoned), begin() as tx:
            assert [store.enqueue(new, NOW, tx) for new in news] == [True, True]
            raise Abandoned

        assert store.counts() == {(QUEUE, State.PENDING): 2}
        assert [store.history(new.id) for new in news] == [[], []]
        reborn = [given.child(other, id=new.id) for new in news]
        store.cancel(parent.id, SOON)
        for job in reborn:
            assert job.tags == set()
            assert job.waiting_on == {other.id}
        assert reread(store, reborn) == reborn

    @clause("JOB-TX-03", needs="tx")
    def test_until_the_commit_reads_neither_see_the_job_nor_wait(
        self, store: JobStore, given: Given, begin: Begin, race: Race
    ) -> None:
        parent = given.job()
        new = given.new(tags=["tag"], parents=[parent.id])

        def look(handle: JobStore) -> list[object]:
            found = handle.find(), handle.find(tags=["tag"])
            return [handle.get(new.id), handle.get(parent.id), *found, handle.counts()]

        def look_at_the_writer(_: JobStore) -> list[object] | None:
            try:
                return look(store)
            except sqlite3.ProgrammingError:
                return None  # Its connection works only on the test's own thread.

        before = [None, parent, [parent], [], {(QUEUE, State.PENDING): 1}]
        # This also opens the other handle, whose `create` may write, ahead of the transaction.
        assert all_succeed(race(look)) == [before]

        with begin() as tx:
            assert store.enqueue(new, NOW, tx) is True
            assert without_waiting(race, look) == before
            assert (without_waiting(race, look_at_the_writer) or look(store)) == before

        assert all_succeed(race(call("get", new.id))) == [read(store, new)]

    @clause("JOB-TX-04", needs="tx")
    def test_after_a_duplicate_or_a_rejection_the_transaction_is_still_usable(
        self, store: JobStore, given: Given, begin: Begin
    ) -> None:
        old, first, last = given.job(), given.new(), given.new()
        rejections = [
            (TooLarge, given.new(payload=b"x" * (LIMITS.payload + 1))),
            (ValueError, given.new(tags=["fine", ""])),
            (UnknownParent, given.new(tags=["tag"], parents=[first.id, UNKNOWN])),
        ]

        with begin() as tx:
            assert store.enqueue(first, NOW, tx) is True
            for id in old.id, first.id:
                assert store.enqueue(given.new(id=id, tags=["tag"]), NOW, tx) is False
            for error, new in rejections:
                with pytest.raises(error):
                    store.enqueue(new, NOW, tx)
            assert store.enqueue(last, NOW, tx) is True

        assert store.find() == [old, *(stored(new, read(store, new).seq) for new in (first, last))]

    @clause("JOB-TX-05", needs="tx")
    def test_a_job_may_depend_on_one_enqueued_earlier_in_the_transaction(
        self, store: JobStore, given: Given, begin: Begin
    ) -> None:
        parent = given.new()
        new = given.new(parents=[parent.id])

        with begin() as tx:
            assert [store.enqueue(job, NOW, tx) for job in (parent, new)] == [True, True]

        child = read(store, new)
        assert (child.state, child.waiting_on) == (State.BLOCKED, frozenset([parent.id]))
        assert claim(store) == [parent.id]
        store.settle([Report(parent.id, WORKER, 1, Done())], SOON)
        assert read(store, child) == requeued(child, SOON)

    @clause("JOB-TX-06")
    def test_a_transaction_that_the_store_cannot_join_is_a_type_error(
        self, store: JobStore, given: Given
    ) -> None:
        news = given.new(), given.new(id=given.job().id)

        calls = [call("enqueue", new, NOW, tx=tx) for new in news for tx in (object(), "tx", 0)]

        each_raises(store, TypeError, *calls)


def without_waiting(race: Race, look: Call) -> object:
    try:
        return all_succeed(race(look, deadline=PATIENCE))[0]
    except StoreproofError as error:
        if error.problem.code != "deadline":
            raise
    # Waiting is the store's own failure here, so a KnownFailure must be able to cover it.
    pytest.fail(f"A read was still waiting for the open transaction after {PATIENCE:.0f} seconds")
