"""Which jobs a claim takes, and what it makes of them."""

from datetime import timedelta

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
    SCHEDULE,
    SOON,
    WORKER,
    Given,
    report,
    taken,
)
from storeproof.suites.jobs.clauses.helpers.looks import claim, ids, read, reread, unchanged
from storeproof.suites.jobs.contract import JobStore
from storeproof.suites.jobs.records import Retry, State
from storeproof.suites.kit.clock import MINUTE, TICK


class Claiming:
    @clause("JOB-CLAIM-01")
    def test_only_jobs_due_by_now_are_taken(self, store: JobStore, given: Given) -> None:
        past, present, future = (given.job(due=NOW + n * TICK) for n in (-1, 0, 1))

        assert claim(store) == [past.id, present.id]
        assert read(store, future) == future
        assert ids(store.claim(WORKER, [QUEUE], 1, LEASE, NOW + TICK)) == [future.id]

    @clause("JOB-CLAIM-02")
    def test_only_listed_queues_are_served(self, store: JobStore, given: Given) -> None:
        a, b, c = (given.job(queue=queue) for queue in ("a", "ab", "c"))

        assert store.claim(WORKER, [], MANY, LEASE, NOW) == []
        assert claim(store, "absent") == []
        assert claim(store, "a", "absent", "c") == [a.id, c.id]
        assert read(store, b) == b

    @clause("JOB-CLAIM-03")
    def test_a_claim_sets_the_state_worker_attempt_and_lease(
        self, store: JobStore, given: Given
    ) -> None:
        job = given.job(due=EARLY)

        for worker, lease, now in ("first", LEASE, NOW), ("second", 3 * LEASE + TICK, SOON):
            job = taken(job, worker, now + lease)
            assert store.claim(worker, [QUEUE], 1, lease, now) == [job]
            assert read(store, job) == job
            store.settle([report(job, Retry(EARLY))], now)

    @clause("JOB-CLAIM-04")
    def test_claimed_records_equal_a_later_get(self, store: JobStore, given: Given) -> None:
        jobs = [given.job(tags=["a", "b"], always=True), given.job(), given.job(tags=["b"])]
        store.tag(jobs[2].id, ["c"])
        store.put_schedule(SCHEDULE)
        store.mint(SCHEDULE.name, EARLY, NOW, [NOW], NOW)

        claimed = store.claim(WORKER, [QUEUE], MANY, LEASE, NOW)

        assert claimed == reread(store, claimed)
        assert [job.tags for job in claimed] == [{"a", "b"}, set(), {"b", "c"}, set()]

    @clause("JOB-CLAIM-05")
    def test_the_earliest_due_is_picked_and_returned_first(
        self, store: JobStore, given: Given
    ) -> None:
        jobs = {age: given.job(due=NOW - age * TICK).id for age in (2, 0, 4, 1, 5, 3)}

        assert claim(store, limit=3) == [jobs[5], jobs[4], jobs[3]]
        assert claim(store) == [jobs[2], jobs[1], jobs[0]]

    @clause("JOB-CLAIM-06")
    def test_equal_dues_go_by_seq_even_after_a_retry(self, store: JobStore, given: Given) -> None:
        jobs = [given.job() for _ in range(5)]

        first = store.claim(WORKER, [QUEUE], 3, LEASE, NOW)
        assert ids(first) == ids(jobs[:3])
        for job in reversed(first):
            store.settle([report(job, Retry(NOW))], SOON)

        assert claim(store, limit=2) == ids(jobs[:2])
        assert claim(store) == ids(jobs[2:])

    @clause("JOB-CLAIM-07")
    def test_the_order_of_queues_outranks_due_and_repeats_are_ignored(
        self, store: JobStore, given: Given
    ) -> None:
        a = [given.job(queue="a", due=EARLY).id for _ in range(2)]
        c = given.job(queue="c", due=EARLY - MINUTE).id
        b = [given.job(queue="b").id for _ in range(2)]

        assert claim(store, "b", "c", "a", limit=1) == [b[0]]
        assert claim(store, "b", "b", "c", "a", "b", "c", limit=4) == [b[1], c, *a]
        assert {job.attempt for job in store.find()} == {1}

    @clause("JOB-CLAIM-08")
    def test_the_limit_covers_all_queues_and_is_lowered_to_the_bound(
        self, store: JobStore, given: Given
    ) -> None:
        jobs = [given.job(queue=queue).id for queue in "aabbbccccc"]

        assert claim(store, "a", "b", "c", limit=3) == jobs[:3]
        assert claim(store, "a", "b", "c", limit=LIMITS.claim + 1) == jobs[3 : 3 + LIMITS.claim]
        assert ids(store.find(state=State.PENDING)) == jobs[3 + LIMITS.claim :]

    @clause("JOB-CLAIM-09")
    def test_only_pending_jobs_qualify_so_a_lapsed_lease_must_be_swept(
        self, store: JobStore, given: Given
    ) -> None:
        jobs = {state: given.in_state(state) for state in State if state is not State.PENDING}

        with unchanged(store):
            for worker, now in (WORKER, NOW), ("other", DEADLINE), (WORKER, LATE):
                assert store.claim(worker, [QUEUE], MANY, LEASE, now) == []
        store.expire([QUEUE], [timedelta(0)], MANY, LATE)

        assert ids(store.claim(WORKER, [QUEUE], MANY, LEASE, LATE)) == [jobs[State.RUNNING].id]
