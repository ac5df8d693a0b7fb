"""How clauses read a store."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

import pytest

from storeproof.suites.jobs.clauses.helpers.given import LEASE, LIMITS, MANY, NOW, QUEUE, WORKER
from storeproof.suites.jobs.contract import JobFeed, JobStore, TooLarge
from storeproof.suites.jobs.records import Event, Job, NewJob, State

Call = Callable[[Any], Any]
"""A function of a store. One made by `operator.methodcaller` prints well in a failure."""

MAX_PAGES = 100


def ids(jobs: Iterable[Job | NewJob]) -> list[UUID]:
    return [job.id for job in jobs]


def read(store: JobStore, job: Job | NewJob) -> Job:
    found = store.get(job.id)
    assert found is not None, "the job is missing"
    return found


def reread(store: JobStore, jobs: Iterable[Job | NewJob]) -> list[Job | None]:
    return [store.get(job.id) for job in jobs]


def states(store: JobStore, job: Job | NewJob) -> list[State]:
    return [entry.state for entry in store.history(job.id)]


def claim(store: JobStore, *queues: str, limit: int = MANY) -> list[UUID]:
    return ids(store.claim(WORKER, list(queues or [QUEUE]), limit, LEASE, NOW))


def everything(store: JobStore) -> list[Job]:
    jobs: list[Job] = []
    for _ in range(MAX_PAGES):
        page = store.find(after=jobs[-1].seq if jobs else None)
        jobs += page
        if len(page) < LIMITS.page:
            return jobs
    pytest.fail("find never came to a last page")


def drain_feed(store: JobFeed, observer: str = "observer") -> list[Event]:
    events: list[Event] = []
    for _ in range(MAX_PAGES):
        if not (page := store.read_feed(observer, WORKER, MANY, LEASE, NOW)):
            return events
        assert store.ack_feed(observer, WORKER, page[-1].position, NOW) is True
        events += page
    pytest.fail("read_feed never came to an end")


def snapshot(store: JobStore) -> list[object]:
    """Every job, with its history and output, and every schedule."""
    jobs = [(job, store.history(job.id), store.output(job.id)) for job in everything(store)]
    return [*jobs, *store.schedules()]


@contextmanager
def unchanged(store: JobStore) -> Iterator[None]:
    __tracebackhide__ = True
    before = snapshot(store)
    yield
    assert snapshot(store) == before, "the store changed"


def each_raises(store: JobStore, error: Exception | type[Exception], *calls: Call) -> None:
    """And none changes the store. With a TooLarge, its field must match too."""
    __tracebackhide__ = True
    kind = error if isinstance(error, type) else type(error)
    with unchanged(store):
        for call in calls:
            try:
                result = call(store)
            except kind as raised:
                if isinstance(error, TooLarge) and isinstance(raised, TooLarge):
                    assert raised.field == error.field, f"from {call}"
            else:
                pytest.fail(f"{call}\n must raise: {kind.__name__}\n gave: {result!r}")
