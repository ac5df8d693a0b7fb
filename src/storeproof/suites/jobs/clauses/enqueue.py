"""What goes in comes out."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta, timezone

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
    SCHEDULE,
    SOON,
    WORKER,
    Given,
    report,
    stored,
)
from storeproof.suites.jobs.clauses.helpers.looks import claim, ids, read, unchanged
from storeproof.suites.jobs.contract import JobStore, TooLarge
from storeproof.suites.jobs.records import (
    Beat,
    Done,
    History,
    Limits,
    NewJob,
    Report,
    Retry,
    Schedule,
    State,
)
from storeproof.suites.kit.clock import TICK

TWINS = ["resume", "Resume", "r\u00e9sum\u00e9", "re\u0301sume\u0301"]
EAST = timezone(timedelta(hours=5, minutes=45))
WEST = timezone(timedelta(hours=-11))


class Enqueueing:
    @clause("JOB-ENQ-01")
    def test_a_parentless_job_starts_pending_with_its_fields_intact(
        self, store: JobStore, given: Given
    ) -> None:
        plain = given.new(due=EARLY)
        rich = given.new(kind="mail", queue="slow", due=LATE, tags=["a", "b"], always=True)

        assert store.enqueue(plain, NOW) is True
        assert store.enqueue(rich, NOW) is True

        first, second = read(store, plain), read(store, rich)
        assert [first, second] == [stored(plain, first.seq), stored(rich, second.seq)]
        assert first.seq < second.seq

    @clause("JOB-ENQ-02")
    def test_payloads_survive_exactly(self, store: JobStore, given: Given) -> None:
        payloads = [b"", bytes(range(256)), b"\0", b" padded \0\0", b"null"]

        jobs = [given.job(payload=payload) for payload in payloads]

        for found in jobs, store.find(), store.claim(WORKER, [QUEUE], MANY, LEASE, NOW):
            assert [job.payload for job in found] == payloads
            assert {type(job.payload) for job in found} == {bytes}

    @clause("JOB-ENQ-03")
    @pytest.mark.parametrize("zone", [EAST, WEST], ids=["east", "west"])
    def test_instants_keep_microseconds_and_return_in_utc(
        self, store: JobStore, given: Given, zone: timezone
    ) -> None:
        due, now = EARLY.replace(microsecond=999_999), NOW.replace(microsecond=1)
        local, new = now.astimezone(zone), given.new(due=due.astimezone(zone))

        store.enqueue(new, local)
        [first] = store.claim(WORKER, [QUEUE], 1, LEASE + TICK, local)
        store.heartbeat(WORKER, [new.id], LEASE, local)
        renewed = read(store, new)
        store.settle([report(first, Retry(local - TICK))], local)
        retried = read(store, new)
        store.cancel(new.id, local + TICK)
        store.put_schedule(replace(SCHEDULE, cursor=due.astimezone(zone)))
        [put] = store.schedules()
        assert store.mint(put.name, due.astimezone(EAST), local, [local], local)
        [moved], [minted] = store.schedules(), store.find(schedule=put.name)

        pairs = [
            (first.due, due),
            (first.lease_until, now + LEASE + TICK),
            (renewed.lease_until, now + LEASE),
            (retried.due, now - TICK),
            (read(store, new).ended_at, now + TICK),
            (put.cursor, due),
            (moved.cursor, now),
            (minted.due, now),
            (store.history(new.id)[0].at, now),
        ]
        assert [got and got.isoformat() for got, _ in pairs] == [at.isoformat() for _, at in pairs]

    @clause("JOB-ENQ-04")
    def test_a_taken_id_gives_false_and_changes_nothing(
        self, store: JobStore, given: Given
    ) -> None:
        parent = given.job(queue="other")
        jobs = [given.in_state(state, tags=["first"]) for state in State]

        with unchanged(store):
            for job in jobs:
                rival = NewJob(job.id, "new", "new", b"new", LATE, ["second"], [parent.id], True)
                assert store.enqueue(rival, SOON) is False
        assert store.find(tags=["second"]) == []

    @clause("JOB-ENQ-05")
    @pytest.mark.parametrize("limits", [LIMITS, Limits()], ids=["small", "default"])
    def test_payload_names_and_parents_at_their_bounds_are_stored_whole(
        self, open_store: Callable[..., JobStore], limits: Limits
    ) -> None:
        store = open_store(limits=limits, history=History.FULL)
        given, payload = Given(store), b"\xff" * limits.payload
        kind, queue, tag, worker, name = (letter * limits.name for letter in "kqtws")
        parents = ids(given.job() for _ in range(limits.parents))
        new = given.new(kind=kind, queue=queue, payload=payload, tags=[tag], parents=parents)
        schedule = Schedule(name, tag, kind, queue, payload, NOW)

        assert store.enqueue(new, NOW) is True
        store.put_schedule(schedule)

        job = read(store, new)
        assert job == stored(new, job.seq, state=State.BLOCKED, waiting_on=frozenset(parents))
        assert read(store, given.running(worker=worker)).worker == worker
        assert store.schedules() == [schedule]

    @clause("JOB-ENQ-07")
    @pytest.mark.parametrize("limits", [LIMITS, Limits()], ids=["small", "default"])
    def test_names_count_characters_and_need_not_be_ascii(
        self, open_store: Callable[..., JobStore], limits: Limits
    ) -> None:
        store = open_store(limits=limits, history=History.FULL)
        given = Given(store)

        for character in "é", "語", "🔑", "🔒":
            name = character * limits.name
            job = read(store, given.running(kind=name, queue=name, tags=[name], worker=name))
            schedule = Schedule(name, name, name, name, b"", NOW)
            store.put_schedule(schedule)

            assert [job.kind, job.queue, *job.tags, job.worker] == [name] * 4
            assert store.find(kind=name, queue=name, tags=[name]) == [job]
            assert schedule in store.schedules()
            with pytest.raises(TooLarge):
                store.enqueue(given.new(kind=name + character), NOW)

    @clause("JOB-ENQ-08")
    def test_queues_kinds_and_tags_that_differ_by_case_or_accent_are_distinct(
        self, store: JobStore, given: Given
    ) -> None:
        jobs = [given.job(queue=name, kind=name, tags=[name]) for name in TWINS]

        assert store.counts() == {(name, State.PENDING): 1 for name in TWINS}
        for cap, (name, job) in enumerate(zip(TWINS, jobs, strict=True), 1):
            assert store.find(queue=name) == [job]
            assert store.find(kind=name) == [job]
            assert store.find(tags=[name]) == [job]
            assert store.queue_config(name) == (False, None)
            store.set_cap(name, cap)
            assert claim(store, name) == [job.id]
            store.set_paused(name, True)
        assert [store.expire([name], [], MANY, DEADLINE) for name in TWINS] == [1] * len(TWINS)
        assert store.tag(jobs[0].id, TWINS) is True
        assert read(store, jobs[0]).tags == set(TWINS)

    @clause("JOB-ENQ-08")
    def test_workers_that_differ_by_case_or_accent_are_distinct(
        self, store: JobStore, given: Given
    ) -> None:
        job = given.running(worker=TWINS[0])

        for twin in TWINS[1:]:
            assert store.heartbeat(twin, [job.id], LEASE, SOON) == [Beat.LOST]
            assert store.settle([Report(job.id, twin, 1, Done())], SOON) == [False]

    @clause("JOB-ENQ-08")
    def test_schedules_that_differ_by_case_or_accent_are_distinct(self, store: JobStore) -> None:
        for name in TWINS:
            store.put_schedule(replace(SCHEDULE, name=name))

        minted = [store.mint(name, EARLY, NOW, [NOW], NOW) for name in TWINS]
        store.drop_schedule(TWINS[0])

        assert [ids(store.find(schedule=name)) for name in TWINS] == minted
        assert [schedule.name for schedule in store.schedules()] == sorted(TWINS[1:])
