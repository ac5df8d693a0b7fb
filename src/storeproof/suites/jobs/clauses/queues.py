"""Pauses and caps."""

from collections.abc import Callable
from operator import methodcaller as call

from storeproof import clause
from storeproof.suites.jobs.clauses.helpers.given import (
    DEADLINE,
    LEASE,
    LIMITS,
    MANY,
    NOW,
    OUTCOMES,
    QUEUE,
    SOON,
    WORKER,
    Given,
    report,
    requeued,
    succeeded,
    taken,
)
from storeproof.suites.jobs.clauses.helpers.looks import Call, claim, ids, read, reread
from storeproof.suites.jobs.contract import JobStore
from storeproof.suites.jobs.records import Beat, Done, History, State
from storeproof.suites.kit.clock import MINUTE, TICK


class Queues:
    @clause("JOB-QUEUE-01")
    def test_an_unconfigured_queue_is_neither_paused_nor_capped(
        self, store: JobStore, given: Given
    ) -> None:
        assert store.queue_config(QUEUE) == (False, None)

        store.set_paused("other", True)
        store.set_cap("other", 1)
        given.running()

        assert store.queue_config(QUEUE) == (False, None)

    @clause("JOB-QUEUE-02")
    def test_a_paused_queue_yields_nothing_until_resumed_and_later_ones_are_served(
        self, store: JobStore, given: Given
    ) -> None:
        held, other = given.job(), given.job(queue="other")
        for _ in range(2):
            store.set_paused(QUEUE, True)

        assert claim(store) == []
        assert claim(store, QUEUE, "other", limit=1) == [other.id]
        assert read(store, held) == held
        store.set_paused(QUEUE, False)
        assert claim(store) == [held.id]

    @clause("JOB-QUEUE-03")
    def test_a_pause_hinders_neither_enqueue_heartbeat_settle_nor_expire(
        self, store: JobStore, given: Given
    ) -> None:
        finishing, lapsing = given.running(), given.running()
        store.set_paused(QUEUE, True)

        assert given.job().state is State.PENDING
        assert store.heartbeat(WORKER, [finishing.id], LEASE, SOON) == [Beat.OK]
        assert store.settle([report(finishing, Done())], DEADLINE) == [True]
        assert store.expire([QUEUE], [MINUTE], MANY, DEADLINE) == 1
        assert read(store, finishing) == succeeded(finishing, DEADLINE)
        assert read(store, lapsing) == requeued(lapsing, DEADLINE + MINUTE)

    @clause("JOB-QUEUE-04")
    def test_setting_the_pause_keeps_the_cap_and_the_reverse(self, store: JobStore) -> None:
        steps: list[tuple[str, str, object, tuple[bool, int | None]]] = [
            ("set_cap", "a", 3, (False, 3)),
            ("set_paused", "a", True, (True, 3)),
            ("set_paused", "a", False, (False, 3)),
            ("set_paused", "b", True, (True, None)),
            ("set_cap", "b", 0, (True, 0)),
            ("set_cap", "b", None, (True, None)),
        ]
        for method, queue, value, config in steps:
            getattr(store, method)(queue, value)

            assert store.queue_config(queue) == config

    @clause("JOB-QUEUE-05")
    def test_claims_stop_once_anyones_running_jobs_reach_that_queues_cap(
        self, store: JobStore, given: Given
    ) -> None:
        given.running(worker="other")
        given.running(queue="free")
        jobs = [given.job() for _ in range(4)]
        free = [given.job(queue="free") for _ in range(2)]
        store.set_cap(QUEUE, 3)

        assert claim(store, QUEUE, QUEUE, "free", limit=3) == ids([*jobs[:2], free[0]])
        assert store.claim("third", [QUEUE], MANY, LEASE, NOW) == []
        assert claim(store, QUEUE, "free") == [free[1].id]

    @clause("JOB-QUEUE-06")
    def test_any_exit_from_running_frees_a_slot_and_a_lapse_does_not(
        self, store: JobStore, given: Given
    ) -> None:
        jobs = [given.job() for _ in range(7)]
        store.set_cap(QUEUE, 1)
        exits: list[Call] = [
            call("settle", [report(taken(job), outcome)], NOW)
            for job, outcome in zip(jobs, OUTCOMES, strict=False)
        ]
        exits += [call("expire", [QUEUE], backoff, 1, DEADLINE) for backoff in ([MINUTE], [])]

        for job, leave in zip(jobs, exits, strict=False):
            assert claim(store) == [job.id]
            assert store.claim("other", [QUEUE], MANY, LEASE, DEADLINE + TICK) == []
            leave(store)
        assert claim(store) == [jobs[-1].id]

    @clause("JOB-QUEUE-07")
    def test_a_cap_of_zero_admits_nothing_and_none_lifts_it(
        self, store: JobStore, given: Given
    ) -> None:
        jobs = [given.job() for _ in range(3)]

        store.set_cap(QUEUE, 0)
        assert (claim(store), store.queue_config(QUEUE)) == ([], (False, 0))
        store.set_cap(QUEUE, None)
        assert (claim(store), store.queue_config(QUEUE)) == (ids(jobs), (False, None))

    @clause("JOB-QUEUE-08")
    def test_a_cap_below_current_use_evicts_nobody_and_admits_nobody(
        self, store: JobStore, given: Given
    ) -> None:
        running = [given.running() for _ in range(3)]
        waiting, _ = given.job(), given.job()
        others = [given.job(queue="other") for _ in range(2)]

        store.set_cap(QUEUE, 1)

        assert reread(store, running) == running
        assert claim(store, QUEUE, "other", limit=1) == [others[0].id]
        for job in running:
            assert claim(store) == []
            assert store.settle([report(job, Done())], NOW) == [True]
        assert claim(store) == [waiting.id]

    @clause("JOB-QUEUE-09")
    def test_a_change_binds_the_very_next_claim_on_any_handle(
        self, store: JobStore, given: Given, open_store: Callable[..., JobStore]
    ) -> None:
        other = open_store(limits=LIMITS, history=History.FULL)
        jobs = ids(given.job() for _ in range(5))
        assert (claim(other, limit=1), other.queue_config(QUEUE)) == (jobs[:1], (False, None))

        store.set_paused(QUEUE, True)
        assert (claim(other), other.queue_config(QUEUE)) == ([], (True, None))
        store.set_paused(QUEUE, False)
        assert claim(other, limit=1) == [jobs[1]]
        store.set_cap(QUEUE, 3)
        assert claim(other) == [jobs[2]]
        other.set_cap(QUEUE, None)
        assert claim(store) == jobs[3:]
