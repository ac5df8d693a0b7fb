"""What a store must refuse."""

from dataclasses import replace
from datetime import timedelta
from operator import methodcaller as call

from storeproof import clause
from storeproof.suites.jobs.clauses.helpers.given import (
    EARLY,
    LATE,
    LEASE,
    LIMITS,
    NOW,
    QUEUE,
    SCHEDULE,
    WORKER,
    Given,
    report,
)
from storeproof.suites.jobs.clauses.helpers.looks import Call, each_raises, ids
from storeproof.suites.jobs.contract import JobStore, TooLarge
from storeproof.suites.jobs.records import FINAL, Beat, Done, Job, Report, Retry, Schedule, State
from storeproof.suites.kit.clock import TICK

BAD_NAMES = ["", " ", " a", "a ", "\ta", "a\n", "a\u00a0", "a\0b"]
LONG_NAME = "x" * (LIMITS.name + 1)
NAIVE = NOW.replace(tzinfo=None)


class Inputs:
    @clause("JOB-ENQ-06")
    def test_one_over_a_bound_is_too_large_and_stores_nothing(
        self, store: JobStore, given: Given
    ) -> None:
        running = busy(store, given)
        parents = ids(given.job() for _ in range(LIMITS.parents + 1))
        heavy = given.new(payload=b"x" * (LIMITS.payload + 1), tags=["tag"])

        each_raises(store, TooLarge("payload"), call("enqueue", heavy, NOW))
        each_raises(store, TooLarge("parents"), call("enqueue", given.new(parents=parents), NOW))
        each_raises(store, TooLarge("name"), *naming(LONG_NAME, given, running))

    @clause("JOB-ENQ-09")
    def test_an_empty_name_outer_whitespace_or_nul_is_a_value_error(
        self, store: JobStore, given: Given
    ) -> None:
        running = busy(store, given)

        calls = [one for name in BAD_NAMES for one in naming(name, given, running)]

        each_raises(store, ValueError, *calls)
        assert given.job(kind="a b").kind == "a b"

    @clause("JOB-ENQ-09")
    def test_a_naive_instant_is_a_value_error(self, store: JobStore, given: Given) -> None:
        running = busy(store, given)

        each_raises(
            store,
            ValueError,
            call("enqueue", given.new(due=NAIVE), NOW),
            call("enqueue", given.new(), NAIVE),
            call("claim", WORKER, [QUEUE], 1, LEASE, NAIVE),
            call("settle", [report(running, Done())], NAIVE),
            call("settle", [report(running, Retry(NAIVE))], NOW),
            call("heartbeat", WORKER, [running.id], LEASE, NAIVE),
            call("expire", [QUEUE], [], 1, NAIVE),
            call("cancel", running.id, NAIVE),
            call("put_schedule", replace(SCHEDULE, name="new", cursor=NAIVE)),
            call("mint", SCHEDULE.name, EARLY.replace(tzinfo=None), NOW, [NOW], NOW),
            call("mint", SCHEDULE.name, EARLY, NAIVE, [NOW], NOW),
            call("mint", SCHEDULE.name, EARLY, NOW, [NOW - TICK, NAIVE], NOW),
            call("mint", SCHEDULE.name, EARLY, NOW, [NOW], NAIVE),
            call("purge", FINAL, NAIVE, 1),
        )

    @clause("JOB-ENQ-10")
    def test_a_limit_below_one_a_negative_cap_or_no_lease_is_a_value_error(
        self, store: JobStore, given: Given
    ) -> None:
        running = busy(store, given)
        given.final(State.FAILED)
        store.set_cap(QUEUE, 9)

        for limit, lease in (0, timedelta(0)), (-1, -TICK):
            each_raises(
                store,
                ValueError,
                call("claim", WORKER, [QUEUE], limit, LEASE, NOW),
                call("expire", [QUEUE], [], limit, LATE),
                call("find", limit=limit),
                call("purge", FINAL, LATE, limit),
                call("claim", WORKER, [QUEUE], 1, lease, NOW),
                call("heartbeat", WORKER, [running.id], lease, NOW),
                call("set_cap", QUEUE, -1),
            )
        assert store.queue_config(QUEUE) == (False, 9)
        assert store.heartbeat(WORKER, [running.id], TICK, NOW) == [Beat.OK]


def busy(store: JobStore, given: Given) -> Job:
    """Gives every call something that it could change. Returns the running job."""
    store.put_schedule(SCHEDULE)
    given.job()
    return given.running()


def naming(name: str, given: Given, running: Job) -> list[Call]:
    """A call for each place where a name goes."""
    fields = "name", "spec", "kind", "queue"
    return [
        call("enqueue", given.new(kind=name), NOW),
        call("enqueue", given.new(queue=name), NOW),
        call("enqueue", given.new(tags=["fine", name]), NOW),
        call("claim", name, [QUEUE], 1, LEASE, NOW),
        call("claim", WORKER, [QUEUE, name], 1, LEASE, NOW),
        call("settle", [Report(running.id, name, 1, Done())], NOW),
        call("settle", [report(running, Done(), "fine", name)], NOW),
        call("heartbeat", name, [running.id], LEASE, NOW),
        call("expire", [QUEUE, name], [], 1, LATE),
        call("tag", running.id, ["fine", name]),
        call("set_paused", name, True),
        call("set_cap", name, 1),
        call("queue_config", name),
        *(call("put_schedule", Schedule(**{**vars(SCHEDULE), field: name})) for field in fields),
        call("drop_schedule", name),
        call("mint", name, EARLY, NOW, [NOW], NOW),
        call("find", queue=name),
        call("find", kind=name),
        call("find", schedule=name),
        call("find", tags=[name]),
    ]
