"""Puts jobs in the states from which clauses start."""

import itertools
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from storeproof.suites.jobs.contract import JobStore
from storeproof.suites.jobs.records import (
    Cause,
    Done,
    Fail,
    Job,
    Limits,
    NewJob,
    Outcome,
    Report,
    Retry,
    Schedule,
    State,
    Stopped,
)
from storeproof.suites.kit.clock import MINUTE, SECOND, START

LIMITS = Limits(
    payload=300, output=280, name=24, parents=3, claim=5, page=7, purge=4, entries=6, detail=20
)
"""All different, so that a store cannot take one for another."""

NOW = START
"""When everything that is given happens."""
EARLY = NOW - 60 * MINUTE
SOON = NOW + SECOND
LEASE = MINUTE
DEADLINE = NOW + LEASE
LATE = NOW + 60 * MINUTE
MANY = 1000

QUEUE = "main"
WORKER = "worker"
UNKNOWN = UUID("12345678-1234-4234-8234-123456789abc")
SCHEDULE = Schedule("nightly", "0 3 * * *", "report", QUEUE, b"template", EARLY)

ENDINGS: dict[State, Outcome] = {
    State.SUCCEEDED: Done(),
    State.FAILED: Fail(),
    State.CANCELLED: Stopped(),
}
OUTCOMES: list[Outcome] = [Done(b"output"), Retry(LATE, "again"), Fail("broken"), Stopped()]


class Given:
    def __init__(self, store: JobStore) -> None:
        self._store = store
        self._numbers = itertools.count(1)

    def new(self, **fields: Any) -> NewJob:
        """Not yet enqueued. Ids go high and low in turn, so that their order is never `seq`'s."""
        number = next(self._numbers)
        id = UUID(int=(2**127 + (-1) ** number * number * 2**100) | number, version=4)
        return replace(NewJob(id, "kind", QUEUE, b"payload %d" % number, NOW), **fields)

    def job(self, **fields: Any) -> Job:
        new = self.new(**fields)
        assert self._store.enqueue(new, NOW) is True
        job = self._store.get(new.id)
        assert job is not None
        return job

    def child(self, *parents: Job, **fields: Any) -> Job:
        fields = {"queue": "children", **fields}
        return self.job(parents=[parent.id for parent in parents], **fields)

    def running(
        self, *, worker: str = WORKER, attempt: int = 1, lease: timedelta = LEASE, **fields: Any
    ) -> Job:
        """Due EARLY unless told, and so ahead of the other jobs in its queue."""
        new = self.new(**{"due": EARLY, **fields})
        assert self._store.enqueue(new, NOW) is True
        for number in range(1, attempt + 1):
            claimed = self._store.claim(worker, [new.queue], 1, lease, NOW)
            assert [(job.id, job.attempt) for job in claimed] == [(new.id, number)]
            if number < attempt:
                assert self._store.settle([report(claimed[0], Retry(new.due))], NOW) == [True]
        return claimed[0]

    def final(self, state: State, at: datetime = NOW, **fields: Any) -> Job:
        job = self.running(lease=LATE - NOW, **fields)
        assert self._store.settle([report(job, ENDINGS[state])], at) == [True]
        return ended(job, state, None if state is State.SUCCEEDED else Cause.WORKER, at)

    def in_state(self, state: State, **fields: Any) -> Job:
        match state:
            case State.BLOCKED:
                return self.job(parents=[self.job(queue="parents").id], **fields)
            case State.PENDING:
                return self.job(**fields)
            case State.RUNNING:
                return self.running(**fields)
        return self.final(state, **fields)

    def not_running(self) -> list[Job]:
        """One in each other state, and one that was running until it was retried."""
        jobs = [self.in_state(state) for state in State if state is not State.RUNNING]
        retried = self.running()
        assert self._store.settle([report(retried, Retry(NOW))], NOW) == [True]
        return [*jobs, requeued(retried, NOW)]


def report(job: Job, outcome: Outcome, *tags: str) -> Report:
    """From the job's holder, if it has one."""
    return Report(job.id, job.worker or WORKER, job.attempt, outcome, tags)


def stored(new: NewJob, seq: int, **fields: Any) -> Job:
    """What a parentless job must look like."""
    job = Job(
        *(new.id, new.kind, new.queue, new.payload, new.due, frozenset(new.tags), new.always),
        seq=seq,
        state=State.PENDING,
    )
    return replace(job, **fields)


def taken(job: Job, worker: str = WORKER, until: datetime = DEADLINE) -> Job:
    job = replace(job, state=State.RUNNING, attempt=job.attempt + 1)
    return replace(job, worker=worker, lease_until=until)


def requeued(job: Job, due: datetime) -> Job:
    """After a retry, a sweep or a release."""
    job = replace(job, worker=None, lease_until=None, waiting_on=frozenset())
    return replace(job, state=State.PENDING, due=due)


def ended(job: Job, state: State, cause: Cause | None, at: datetime) -> Job:
    job = replace(job, worker=None, lease_until=None, waiting_on=frozenset(), cancel_wanted=False)
    return replace(job, state=state, cause=cause, ended_at=at)


def succeeded(job: Job, at: datetime) -> Job:
    return ended(job, State.SUCCEEDED, None, at)


def orphaned(job: Job, at: datetime) -> Job:
    return ended(job, State.CANCELLED, Cause.PARENT, at)


def with_tags(job: Job, *tags: str) -> Job:
    return replace(job, tags=job.tags.union(tags))
