"""The transition log, and the policy for it."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from uuid import UUID

import pytest

from storeproof import clause
from storeproof.suites.jobs.clauses.helpers.given import (
    DEADLINE,
    EARLY,
    ENDINGS,
    LATE,
    LEASE,
    LIMITS,
    MANY,
    NOW,
    OUTCOMES,
    QUEUE,
    SCHEDULE,
    SOON,
    WORKER,
    Given,
    report,
)
from storeproof.suites.jobs.clauses.helpers.looks import everything, ids, states
from storeproof.suites.jobs.contract import JobStore
from storeproof.suites.jobs.records import (
    Done,
    Entry,
    Fail,
    History,
    Job,
    Limits,
    Report,
    Retry,
    State,
    Stopped,
)
from storeproof.suites.kit.clauses.nul_characters import WITH_NUL, check_rest_kept, unless_refused
from storeproof.suites.kit.clock import MINUTE, SECOND, TICK

Logs = dict[UUID, list[Entry]]


class Logging:
    @clause("JOB-LOG-01")
    def test_enqueue_and_mint_write_entry_zero_with_the_first_state(
        self, store: JobStore, given: Given
    ) -> None:
        slow, done, failed = given.job(), given.final(State.SUCCEEDED), given.final(State.FAILED)
        cases = [([], State.PENDING), ([done], State.PENDING)]
        cases += [([slow], State.BLOCKED), ([slow, failed], State.CANCELLED)]

        for parents, state in cases:
            new = given.new(parents=ids(parents), due=LATE)
            store.enqueue(new, SOON)
            assert store.history(new.id) == [Entry(0, SOON, state, 0)]

        store.put_schedule(SCHEDULE)
        minted = store.mint(SCHEDULE.name, EARLY, NOW, [NOW - TICK, NOW], SOON) or []
        assert [store.history(id) for id in minted] == [[Entry(0, SOON, State.PENDING, 0)]] * 2

    @clause("JOB-LOG-02")
    def test_each_change_of_state_adds_one_entry_with_the_attempt_and_now(
        self, store: JobStore, given: Given
    ) -> None:
        for state, outcome in ENDINGS.items():
            job, at = given.job(), [NOW + n * SECOND for n in range(5)]

            [first] = store.claim(WORKER, [QUEUE], 1, LEASE, at[1])
            store.settle([report(first, Retry(EARLY))], at[2])
            [second] = store.claim(WORKER, [QUEUE], 1, LEASE, at[3])
            store.settle([report(second, outcome)], at[4])

            assert store.history(job.id) == [
                Entry(0, at[0], State.PENDING, 0),
                Entry(1, at[1], State.RUNNING, 1),
                Entry(2, at[2], State.PENDING, 1),
                Entry(3, at[3], State.RUNNING, 2),
                Entry(4, at[4], state, 2),
            ]

    @clause("JOB-LOG-03")
    def test_expiry_cancel_release_and_cascade_are_logged_too(
        self, store: JobStore, given: Given
    ) -> None:
        expected = every_path(store, given)

        assert {id: store.history(id) for id in expected} == expected

    @clause("JOB-LOG-04")
    def test_heartbeats_tags_cancel_flags_and_partial_releases_add_no_entry(
        self, store: JobStore, given: Given
    ) -> None:
        job, other = given.running(), given.running()
        child = given.child(job, other)

        store.heartbeat(WORKER, [job.id], LEASE, SOON)
        store.tag(job.id, ["tag"])
        store.cancel(job.id, SOON)
        store.settle([report(other, Done())], SOON)

        assert states(store, job) == [State.PENDING, State.RUNNING]
        assert store.history(child.id) == [Entry(0, NOW, State.BLOCKED, 0)]
        store.settle([report(job, Done())], SOON)
        assert store.history(job.id)[2:] == [Entry(2, SOON, State.SUCCEEDED, 1)]
        assert store.history(child.id)[1:] == [Entry(1, SOON, State.PENDING, 0)]

    @clause("JOB-LOG-05")
    def test_past_the_bound_the_oldest_entries_drop_and_indexes_keep_rising(
        self, store: JobStore, given: Given
    ) -> None:
        bystander, job = given.job(queue="other"), given.job()
        entries = [Entry(0, NOW, State.PENDING, 0)]

        def check(state: State, attempt: int) -> None:
            entries.append(Entry(len(entries), now, state, attempt))
            assert store.history(job.id) == entries[-LIMITS.entries :]

        for attempt in range(1, LIMITS.entries + 1):
            # Every other claim comes from a worker whose clock is behind.
            now = NOW + attempt * SECOND + attempt % 2 * MINUTE
            store.claim(WORKER, [QUEUE], 1, TICK, now)
            check(State.RUNNING, attempt)
            if attempt % 2:
                store.settle([Report(job.id, WORKER, attempt, Retry(NOW))], now)
            else:
                now += TICK
                store.expire([QUEUE], [timedelta(0)] * attempt, 1, now)
            check(State.PENDING, attempt)
        store.cancel(job.id, now)
        check(State.CANCELLED, LIMITS.entries)
        assert states(store, bystander) == [State.PENDING]

    @clause("JOB-LOG-06")
    def test_only_retry_and_fail_entries_carry_detail_and_empty_reads_as_none(
        self, store: JobStore, given: Given
    ) -> None:
        for detail in " it broke:\n\t'é' ", " ", "", None:
            job = given.running()
            child = given.child(job)

            store.settle([report(job, Retry(EARLY, detail))], NOW)
            store.settle([report(again, Fail(detail)) for again in reclaim(store)], NOW)

            kept = detail or None
            assert details(store, job) == [None, None, kept, None, kept]
            assert details(store, child) == [None, None]
        for outcome in Done(b"output"), Stopped():
            job = given.running()
            store.settle([report(job, Retry(EARLY, "once"))], NOW)
            store.settle([report(again, outcome) for again in reclaim(store)], NOW)
            assert details(store, job) == [None, None, "once", None, None]

    @clause("JOB-LOG-06")
    def test_nul_in_a_detail_is_kept_replaced_or_refused(
        self, store: JobStore, given: Given
    ) -> None:
        job = given.running()

        for applied in unless_refused(
            lambda: store.settle([report(job, Fail(WITH_NUL))], NOW),
            lambda: (store.get(job.id), store.history(job.id)),
        ):
            assert applied == [True]
            check_rest_kept(details(store, job)[-1])

    @clause("JOB-LOG-07")
    @pytest.mark.parametrize("limits", [LIMITS, Limits()], ids=["small", "default"])
    def test_long_detail_is_cut_to_the_longest_prefix_of_whole_characters(
        self, open_store: Callable[..., JobStore], limits: Limits
    ) -> None:
        store = open_store(limits=limits, history=History.FULL)
        given, full = Given(store), "x" * limits.detail
        cuts = [(full, full), (full + "y", full), (full[1:] + "éy", full[1:])]
        cuts += [(full[3:] + "🔑y", full[3:]), (full[4:] + "🔑y", full[4:] + "🔑")]
        cuts += [("é" * limits.detail, "é" * (limits.detail // 2))]

        for detail, kept in cuts:
            job = given.running()
            store.settle([report(job, Retry(EARLY, detail))], NOW)
            store.settle([report(again, Fail(detail)) for again in reclaim(store)], NOW)

            assert details(store, job)[2:] == [kept, None, kept]

    @clause("JOB-LOG-08")
    def test_the_states_policy_keeps_entries_but_never_detail(
        self, open_store: Callable[..., JobStore]
    ) -> None:
        store = open_store(limits=LIMITS, history=History.STATES)

        full = every_path(store, Given(store))

        assert {id: store.history(id) for id in full} == {
            id: [replace(entry, detail=None) for entry in entries] for id, entries in full.items()
        }

    @clause("JOB-LOG-09")
    def test_the_off_policy_records_nothing_on_any_path_and_still_keeps_output(
        self, open_store: Callable[..., JobStore]
    ) -> None:
        store = open_store(limits=LIMITS, history=History.OFF)

        full = every_path(store, Given(store))

        assert {id: store.history(id) for id in full} == {id: [] for id in full}
        assert {job.id: job.state for job in everything(store)} == {
            id: entries[-1].state for id, entries in full.items()
        }
        assert [store.output(job.id) for job in store.find(state=State.SUCCEEDED)] == [b"output"]


def reclaim(store: JobStore) -> list[Job]:
    return store.claim(WORKER, [QUEUE], 1, LEASE, NOW)


def details(store: JobStore, job: Job) -> list[str | None]:
    return [entry.detail for entry in store.history(job.id)]


def every_path(store: JobStore, given: Given) -> Logs:
    """Changes states in every way there is, and gives the entries that History.FULL must keep."""
    logs: Logs = {}

    def expect(job: Job, *changes: tuple[datetime, State, int], detail: str | None = None) -> None:
        entries = [Entry(index, *change) for index, change in enumerate(changes)]
        logs[job.id] = [*entries[:-1], replace(entries[-1], detail=detail)]

    born, blocked = (NOW, State.PENDING, 0), (NOW, State.BLOCKED, 0)
    ran = born, (NOW, State.RUNNING, 1)
    done, retried, failed, stopped = jobs = [given.running() for _ in OUTCOMES]
    swept, spent = given.running(), given.running(attempt=2)
    pending = given.job()
    expect(given.child(done), blocked, (SOON, State.PENDING, 0))
    expect(child := given.child(failed), blocked, (SOON, State.CANCELLED, 0))
    expect(given.child(child, stopped), blocked, (SOON, State.CANCELLED, 0))
    expect(given.child(spent), blocked, (LATE, State.CANCELLED, 0))
    expect(given.child(pending, always=True), blocked, (DEADLINE, State.PENDING, 0))
    expect(withdrawn := given.child(retried), blocked, (DEADLINE, State.CANCELLED, 0))

    store.settle([report(job, OUTCOMES[n]) for n, job in enumerate(jobs)], SOON)
    expect(done, *ran, (SOON, State.SUCCEEDED, 1))
    expect(retried, *ran, (SOON, State.PENDING, 1), detail="again")
    expect(failed, *ran, (SOON, State.FAILED, 1), detail="broken")
    expect(stopped, *ran, (SOON, State.CANCELLED, 1))

    store.cancel(pending.id, DEADLINE)
    store.cancel(withdrawn.id, DEADLINE)
    expect(pending, born, (DEADLINE, State.CANCELLED, 0))

    store.expire([QUEUE], [MINUTE], MANY, LATE)
    expect(swept, *ran, (LATE, State.PENDING, 1))
    again = (NOW, State.PENDING, 1), (NOW, State.RUNNING, 2)
    expect(spent, *ran, *again, (LATE, State.FAILED, 2))

    store.put_schedule(SCHEDULE)
    minted = store.mint(SCHEDULE.name, EARLY, NOW, [NOW], SOON)
    assert minted
    logs[minted[0]] = [Entry(0, SOON, State.PENDING, 0)]
    return logs
