"""The feed of entries, for observers."""

from collections.abc import Callable
from datetime import datetime, timedelta
from operator import methodcaller as call
from uuid import UUID

from storeproof import clause
from storeproof.suites.jobs.clauses.helpers.given import (
    DEADLINE,
    EARLY,
    LATE,
    LEASE,
    LIMITS,
    MANY,
    NOW,
    SOON,
    WORKER,
    Given,
    report,
)
from storeproof.suites.jobs.clauses.helpers.looks import Call, drain_feed, each_raises
from storeproof.suites.jobs.clauses.inputs import BAD_NAMES, LONG_NAME, NAIVE
from storeproof.suites.jobs.clauses.observing.history import every_path
from storeproof.suites.jobs.contract import JobFeed, TooLarge
from storeproof.suites.jobs.records import FINAL, Done, Entry, Event, Fail, History, State
from storeproof.suites.kit.clock import TICK

OBSERVER = "observer"


class Feed:
    @clause("JOB-FEED-01", needs="feed")
    def test_a_read_gives_up_to_the_lowered_limit_of_events_past_the_cursor(
        self, store: JobFeed, given: Given
    ) -> None:
        assert offer(store) == []
        jobs = [given.job() for _ in range(LIMITS.page + 3)]

        first = offer(store, limit=2)
        assert len(first) == 2
        assert ack(store, first[-1].position) is True
        second = offer(store, limit=LIMITS.page + 1)
        assert len(second) == LIMITS.page
        assert ack(store, second[-1].position) is True

        events = [*first, *second, *offer(store)]
        assert by_job(events) == {job.id: [Entry(0, NOW, State.PENDING, 0)] for job in jobs}

    @clause("JOB-FEED-01", needs="feed")
    def test_the_feed_holds_exactly_the_retained_entries(
        self, store: JobFeed, given: Given
    ) -> None:
        expected = every_path(store, given)
        assert by_job(drain_feed(store, "early")) == expected

        assert store.purge([State.SUCCEEDED], LATE, MANY) == 1
        busy = given.running(queue="busy", attempt=LIMITS.entries)

        expected = {id: log for id, log in expected.items() if log[-1].state is not State.SUCCEEDED}
        expected[busy.id] = store.history(busy.id)
        assert by_job(drain_feed(store)) == expected

    @clause("JOB-FEED-01", needs="feed")
    def test_the_feed_refuses_bad_input_as_the_other_calls_do(
        self, store: JobFeed, given: Given
    ) -> None:
        given.job()
        [event] = offer(store)

        def naming(name: str) -> list[Call]:
            pairs = (name, WORKER), (OBSERVER, name)
            reads = [call("read_feed", *pair, 1, LEASE, NOW) for pair in pairs]
            acks = [call("ack_feed", *pair, event.position, NOW) for pair in pairs]
            return [*reads, *acks, call("feed_cursor", name)]

        each_raises(store, TooLarge("name"), *naming(LONG_NAME))
        each_raises(
            store,
            ValueError,
            *(one for name in BAD_NAMES for one in naming(name)),
            call("read_feed", OBSERVER, WORKER, 0, LEASE, NOW),
            call("read_feed", OBSERVER, WORKER, 1, timedelta(0), NOW),
            call("read_feed", OBSERVER, WORKER, 1, LEASE, NAIVE),
            call("ack_feed", OBSERVER, WORKER, event.position, NAIVE),
        )
        assert store.feed_cursor(OBSERVER) is None

    @clause("JOB-FEED-02", needs="feed")
    def test_positions_are_unique_stable_ascending_and_follow_each_jobs_indexes(
        self, store: JobFeed, given: Given
    ) -> None:
        job, purged = given.running(attempt=2), given.final(State.FAILED)
        events = drain_feed(store)
        assert by_job(events) == {one.id: store.history(one.id) for one in (job, purged)}

        store.purge(FINAL, LATE, MANY)
        store.settle([report(job, Done())], EARLY)
        given.job(id=purged.id)
        later = drain_feed(store)

        assert len(later) == 2
        positions = [event.position for event in [*events, *later]]
        assert positions == sorted(set(positions))
        kept = [event for event in events if event.job_id == job.id]
        assert drain_feed(store, "late") == [*kept, *later]

    @clause("JOB-FEED-03", needs="feed")
    def test_a_read_with_events_takes_a_lease_that_keeps_other_workers_out(
        self, store: JobFeed, given: Given
    ) -> None:
        assert offer(store, "idle") == []
        given.job()
        given.job()

        assert len(offer(store, limit=1)) == 1
        for rival in "other", "idle", WORKER.upper():
            assert offer(store, rival, DEADLINE - TICK) == []
        assert len(offer(store, now=SOON)) == 2
        assert offer(store, "other", SOON + LEASE - TICK) == []

    @clause("JOB-FEED-04", needs="feed")
    def test_unacked_events_return_to_the_holder_or_to_anyone_after_the_lease(
        self, store: JobFeed, given: Given
    ) -> None:
        given.running()
        events = offer(store)
        assert len(events) == 2

        assert offer(store) == events
        assert offer(store, "other", DEADLINE) == events
        assert offer(store, now=DEADLINE) == []
        assert offer(store, now=DEADLINE + LEASE) == events
        assert store.feed_cursor(OBSERVER) is None

    @clause("JOB-FEED-05", needs="feed")
    def test_the_holders_ack_sets_the_cursor_and_frees_the_lease(
        self, store: JobFeed, given: Given
    ) -> None:
        given.running(attempt=2)
        events = offer(store)
        assert (len(events), store.feed_cursor(OBSERVER)) == (4, None)

        assert ack(store, events[1].position, now=DEADLINE - TICK) is True

        assert store.feed_cursor(OBSERVER) == events[1].position
        assert offer(store, "other", DEADLINE - TICK) == events[2:]
        assert ack(store, events[-1].position, "other", DEADLINE) is True
        assert store.feed_cursor(OBSERVER) == events[-1].position
        assert offer(store, now=DEADLINE) == []
        job = given.job()
        assert [event.job_id for event in offer(store, now=DEADLINE)] == [job.id]

    @clause("JOB-FEED-06", needs="feed")
    def test_an_ack_without_a_live_lease_is_false_and_changes_nothing(
        self, store: JobFeed, given: Given
    ) -> None:
        given.running()
        first, last = events = drain_feed(store, "scout")

        assert ack(store, last.position) is False
        assert offer(store) == events
        assert ack(store, last.position, "other") is False
        assert offer(store, "other") == []
        for now in DEADLINE, DEADLINE + TICK:
            assert ack(store, last.position, now=now) is False
        assert offer(store, "other", DEADLINE) == events
        assert ack(store, last.position, now=DEADLINE) is False
        assert store.feed_cursor(OBSERVER) is None

        assert ack(store, first.position, "other", DEADLINE) is True
        assert ack(store, last.position, "other", DEADLINE) is False
        assert store.feed_cursor(OBSERVER) == first.position

    @clause("JOB-FEED-07", needs="feed")
    def test_an_ack_not_past_the_cursor_or_past_what_was_handed_out_is_false(
        self, store: JobFeed, given: Given
    ) -> None:
        given.running(attempt=2)
        behind, cursor, handed, unseen = (event.position for event in offer(store))
        assert ack(store, cursor) is True
        assert [event.position for event in offer(store, "other", limit=1)] == [handed]

        for position in behind, cursor, unseen, unseen + MANY:
            assert ack(store, position, "other") is False

        assert store.feed_cursor(OBSERVER) == cursor
        assert offer(store) == []
        assert ack(store, handed, "other") is True

    @clause("JOB-FEED-08", needs="feed")
    def test_observers_have_separate_cursors_and_leases(self, store: JobFeed, given: Given) -> None:
        given.running()
        events = offer(store)
        assert len(events) == 2

        for twin in OBSERVER.upper(), "obs\u00e9rver":
            assert store.read_feed(twin, "other", MANY, LEASE, NOW) == events
            assert store.ack_feed(twin, WORKER, events[1].position, NOW) is False
            assert store.ack_feed(twin, "other", events[1].position, NOW) is True

        assert (store.feed_cursor(OBSERVER), offer(store, "other")) == (None, [])
        assert ack(store, events[0].position) is True
        assert store.feed_cursor(OBSERVER.upper()) == events[1].position

    @clause("JOB-FEED-08", needs="feed")
    def test_with_history_off_the_feed_is_empty(self, open_store: Callable[..., JobFeed]) -> None:
        store = open_store(limits=LIMITS, history=History.OFF)

        every_path(store, Given(store))

        assert offer(store) == []

    @clause("JOB-FEED-08", needs="feed")
    def test_with_the_states_policy_events_have_no_detail(
        self, open_store: Callable[..., JobFeed]
    ) -> None:
        store = open_store(limits=LIMITS, history=History.STATES)

        store.settle([report(Given(store).running(), Fail("broken"))], SOON)

        assert [event.entry.detail for event in offer(store)] == [None] * 3


def offer(
    store: JobFeed, worker: str = WORKER, now: datetime = NOW, *, limit: int = MANY
) -> list[Event]:
    return store.read_feed(OBSERVER, worker, limit, LEASE, now)


def ack(store: JobFeed, position: int, worker: str = WORKER, now: datetime = NOW) -> bool:
    return store.ack_feed(OBSERVER, worker, position, now)


def by_job(events: list[Event]) -> dict[UUID, list[Entry]]:
    """The order from one job to another is the store's to choose."""
    entries: dict[UUID, list[Entry]] = {}
    for event in events:
        entries.setdefault(event.job_id, []).append(event.entry)
    return entries
