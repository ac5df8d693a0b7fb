"""Schedules, and the jobs minted from them."""

from dataclasses import replace
from datetime import timedelta, timezone
from operator import methodcaller as call
from uuid import UUID

from storeproof import clause
from storeproof.suites.jobs.clauses.helpers.given import (
    EARLY,
    LATE,
    LIMITS,
    NOW,
    SCHEDULE,
    SOON,
    stored,
)
from storeproof.suites.jobs.clauses.helpers.looks import each_raises, everything, ids, unchanged
from storeproof.suites.jobs.contract import JobStore, TooLarge
from storeproof.suites.jobs.records import NewJob, Schedule, State
from storeproof.suites.kit.clock import TICK

NAME = SCHEDULE.name
REVISED = Schedule(NAME, "@hourly", "other kind", "other queue", b"", LATE)


class Schedules:
    @clause("JOB-SCHED-01")
    def test_schedules_read_back_intact_in_code_point_order(self, store: JobStore) -> None:
        # By UTF-16 units, the last two would change places.
        names = ["B", "Z", "_", "a", "a b", "a-c", "ab", "é", "\uff5e", "🔑"]
        payloads = [b"", bytes(range(256))]
        schedules = [
            Schedule(name, f"s{n}", f"k{n}", f"q{n}", payloads[n % 2], NOW + n * TICK)
            for n, name in enumerate(names)
        ]
        assert store.schedules() == []

        for schedule in [*schedules[::-2], *schedules[::2]]:
            store.put_schedule(schedule)

        assert store.schedules() == schedules

    @clause("JOB-SCHED-02")
    def test_putting_an_existing_name_replaces_everything_but_the_cursor(
        self, store: JobStore
    ) -> None:
        other = replace(SCHEDULE, name="other")
        for schedule in SCHEDULE, other, REVISED, REVISED:
            store.put_schedule(schedule)
        assert store.schedules() == [replace(REVISED, cursor=EARLY), other]

        store.mint(NAME, EARLY, NOW, [], NOW)
        store.put_schedule(SCHEDULE)
        assert store.schedules() == [replace(SCHEDULE, cursor=NOW), other]

    @clause("JOB-SCHED-03")
    def test_an_oversized_payload_or_name_in_a_schedule_is_too_large(self, store: JobStore) -> None:
        store.put_schedule(SCHEDULE)
        heavy, long = b"x" * (LIMITS.payload + 1), "x" * (LIMITS.name + 1)

        for s in SCHEDULE, replace(SCHEDULE, name="new"):
            each_raises(store, TooLarge("payload"), call("put_schedule", replace(s, payload=heavy)))
            for field in "name", "spec", "kind", "queue":
                put = call("put_schedule", Schedule(**{**vars(s), field: long}))
                each_raises(store, TooLarge("name"), put)

    @clause("JOB-SCHED-04")
    def test_dropping_removes_just_that_schedule_and_not_its_jobs(self, store: JobStore) -> None:
        other = replace(SCHEDULE, name=f"{NAME} too")
        store.put_schedule(SCHEDULE)
        store.put_schedule(other)
        store.mint(NAME, EARLY, NOW, [NOW], NOW)
        [job] = store.find()

        for name in "unknown", "%", NAME, NAME:
            store.drop_schedule(name)

        assert store.schedules() == [other]
        assert store.find(schedule=NAME) == [job]
        store.put_schedule(REVISED)
        assert store.schedules() == [REVISED, other]


class Minting:
    @clause("JOB-MINT-01")
    def test_minting_moves_the_cursor_and_makes_a_job_for_each_distinct_tick(
        self, store: JobStore
    ) -> None:
        other = replace(SCHEDULE, name="other")
        store.put_schedule(SCHEDULE)
        store.put_schedule(other)
        ticks = [NOW - n * TICK for n in range(LIMITS.page, -1, -1)]
        twin = ticks[2].astimezone(timezone(timedelta(hours=2)))

        minted = store.mint(NAME, EARLY, SOON, [*ticks[::-2], twin, *ticks[::2], NOW], LATE)

        jobs = everything(store)
        assert [(job.due, job.state) for job in jobs] == [(tick, State.PENDING) for tick in ticks]
        assert minted == ids(jobs)
        assert store.schedules() == [replace(SCHEDULE, cursor=SOON), other]

    @clause("JOB-MINT-02")
    def test_a_minted_job_has_a_fresh_id_the_current_template_and_its_tick(
        self, store: JobStore
    ) -> None:
        seen: list[UUID] = []
        for s, cursor, to in (SCHEDULE, EARLY, NOW), (REVISED, NOW, SOON), (SCHEDULE, EARLY, NOW):
            if cursor == EARLY:
                store.drop_schedule(NAME)
            store.put_schedule(s)

            minted = store.mint(NAME, cursor, to, [to], LATE)

            job = store.find()[-1]
            assert minted == [job.id]
            assert isinstance(job.id, UUID) and job.id not in seen
            new = NewJob(job.id, s.kind, s.queue, s.payload, to)
            assert job == stored(new, job.seq, schedule=NAME)
            seen.append(job.id)
        assert [job.payload for job in store.find()] == [b"template", b"", b"template"]

    @clause("JOB-MINT-03")
    def test_another_cursor_or_an_unknown_name_gives_none_and_changes_nothing(
        self, store: JobStore
    ) -> None:
        store.put_schedule(SCHEDULE)
        store.mint(NAME, EARLY, NOW, [NOW], NOW)

        with unchanged(store):
            for ticks in [LATE], []:
                for expected in EARLY, NOW - TICK, NOW + TICK:
                    assert store.mint(NAME, expected, LATE, ticks, LATE) is None
                assert store.mint("unknown", NOW, LATE, ticks, LATE) is None
            assert store.mint(NAME, EARLY, NOW, [NOW], NOW) is None

    @clause("JOB-MINT-04")
    def test_no_ticks_still_moves_the_cursor(self, store: JobStore) -> None:
        store.put_schedule(SCHEDULE)

        assert store.mint(NAME, EARLY, EARLY + TICK, [], NOW) == []

        assert store.schedules() == [replace(SCHEDULE, cursor=EARLY + TICK)]
        assert store.find() == []

    @clause("JOB-MINT-05")
    def test_a_cursor_that_would_not_move_forward_is_a_value_error(self, store: JobStore) -> None:
        store.put_schedule(SCHEDULE)
        moves = [(EARLY, EARLY), (EARLY, EARLY - TICK), (NOW, NOW)]

        calls = [call("mint", NAME, expected, to, [to], NOW) for expected, to in moves]

        each_raises(store, ValueError, *calls, call("mint", NAME, EARLY, EARLY, [], NOW))
