"""Workers that share nothing but the storage."""

import multiprocessing
import pickle
from collections import Counter
from multiprocessing.synchronize import Barrier
from threading import BrokenBarrierError
from typing import Any

from storeproof import Database, StoreproofError, clause
from storeproof.authoring import opened
from storeproof.suites.jobs.clauses.helpers.given import (
    LEASE,
    LIMITS,
    NOW,
    QUEUE,
    SOON,
    WORKER,
    Given,
    report,
)
from storeproof.suites.jobs.clauses.helpers.looks import ids
from storeproof.suites.jobs.contract import JobStore
from storeproof.suites.jobs.records import (
    Done,
    History,
    Job,
    State,
)

PROCESSES = 3
JOBS = 60
PATIENCE = 120.0

_barriers: list[Barrier] = []
"""In a worker process: the one that it inherited. A barrier cannot be sent with a task."""


class Processes:
    @clause("JOB-PROC-01", needs="processes")
    def test_several_processes_drain_one_store_with_no_job_handed_out_twice(
        self: Any, store: JobStore, given: Given, db: Database
    ) -> None:
        factory = pickled(self.process_factory(db))
        news = [given.new() for _ in range(JOBS)]
        for new in news:
            store.enqueue(new, NOW)

        # A forked child would inherit this process's connections and locks.
        context = multiprocessing.get_context("spawn")
        with context.Pool(PROCESSES, _inherit, [context.Barrier(PROCESSES)]) as pool:
            tasks = [pool.apply_async(work, [factory, f"process {n}"]) for n in range(PROCESSES)]
            shares = [task.get(PATIENCE) for task in tasks]

        assert None not in shares, "the processes never all got to the start"
        handed = [(job, applied) for share in shares for job, applied in share or ()]
        # Under contention, every process may have been told too early that nothing was left.
        handed += drain(store, WORKER)
        assert Counter(job.id for job, _ in handed) == Counter(ids(news))
        assert {(job.attempt, applied) for job, applied in handed} == {(1, True)}
        assert store.counts() == {(QUEUE, State.SUCCEEDED): JOBS}
        assert [store.output(job.id) for job, _ in handed] == [
            str(job.worker).encode() for job, _ in handed
        ]


def pickled(factory: object) -> bytes:
    try:
        return pickle.dumps(factory)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise StoreproofError(
            "bad-process-factory",
            f"What `process_factory` gave cannot be sent to another process: {error}",
            "Give a function from the top level of an importable module, or a functools.partial "
            "of one with plain values such as db.url.",
        ) from None


def _inherit(barrier: Barrier) -> None:
    _barriers.append(barrier)


def work(factory: bytes, worker: str) -> list[tuple[Job, bool]] | None:
    """Runs in a process of its own. None if another failed, and so has the better story to tell."""
    [barrier] = _barriers
    try:
        with opened(pickle.loads(factory), limits=LIMITS, history=History.FULL) as store:
            if (counts := store.counts()) != {(QUEUE, State.PENDING): JOBS}:
                raise AssertionError(f"{JOBS} jobs were enqueued, and {worker} sees {counts}")
            barrier.wait(PATIENCE)
            return drain(store, worker)
    except BrokenBarrierError:
        return None
    except Exception as error:
        barrier.abort()
        # An error that cannot be unpickled would stall the pool. The traceback travels as text.
        raise AssertionError(f"{worker} failed: {type(error).__name__}: {error}") from error


def drain(store: JobStore, worker: str) -> list[tuple[Job, bool]]:
    """Each job that the worker was handed, and whether its report applied."""
    handed: list[tuple[Job, bool]] = []
    while len(handed) <= JOBS and (jobs := store.claim(worker, [QUEUE], 2, LEASE, NOW)):
        applied = store.settle([report(job, Done(worker.encode())) for job in jobs], SOON)
        handed += zip(jobs, applied, strict=True)
    return handed
