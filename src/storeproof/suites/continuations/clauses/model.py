"""Many records at once, and random histories against a model that shares no code with any store."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from operator import methodcaller as call
from typing import Any

import pytest

from storeproof import clause
from storeproof.suites.continuations.clauses.samples import (
    ARGUMENTS,
    ROUTES,
    creating,
    effect,
    expect_claimable,
    operation,
    paused,
    prepared,
    result,
)
from storeproof.suites.continuations.contract import Continuation, ContinuationStore
from storeproof.suites.kit.clauses.assertions import DEADLINE, Call, at, expect, expect_stored
from storeproof.suites.kit.clauses.histories import DRIFTS, Walks, moved
from storeproof.suites.kit.clauses.secrecy import marked
from storeproof.suites.kit.clock import MINUTE, SECOND, START, TICK, Clock
from storeproof.suites.kit.errors import Conflict, NotFound, WrongState

IDS = ["b", "🔑", "a-c", "B", "é", "～", "ab", "9", "a", "10", "a c", "Z", "f", "_"]
"""A locale, a case fold, a numeric sort and UTF-16 would each put these in another order."""


@dataclass(frozen=True)
class Step:
    call: str
    """An operation, or "onward": whichever takes the newest record further, or starts the next."""
    age: int
    """Which record: 0 is the newest, and -1 the next, which is unknown until it is created."""
    drift: timedelta | None
    """Moves the clock on to this far from the record's deadline."""
    version_off: int
    by: str
    limit: int


def walks(histories: int, **weights: int) -> Walks[Step]:
    choices: dict[str, Sequence[object]] = {
        "call": [name for name, weight in weights.items() for _ in range(weight)],
        "age": [*[0] * 8, 1, 1, 2, -1],
        "drift": DRIFTS,
        "version_off": [*[0] * 8, -1, 1],
        "by": ["first", "first", "first", "second"],
        "limit": [1, 2, 100],
    }
    return Walks(Step, choices, histories)


WALKS = walks(
    20,
    onward=7,
    create=2,
    claim=2,
    cancel=2,
    abandon=2,
    **dict.fromkeys(["expire", "complete", "get", "sweep", "stale_claims"], 1),
)
LISTING = walks(4, create=4, claim=6, complete=1, abandon=1, stale_claims=4)
SWEEPING = walks(4, create=8, claim=2, cancel=1, complete=1, abandon=1, sweep=3)


class Model:
    @pytest.fixture
    def player(
        self,
        fresh_store: Callable[..., ContinuationStore],
        store_options: dict[str, Any],
        clock: Clock,
    ) -> Callable[[Iterator[Step]], None]:
        return lambda steps: play(steps, fresh_store(**store_options), clock)

    @clause("CONT-11")
    def test_stale_claims_are_those_up_to_the_cutoff_by_time_then_id_cut_to_the_limit(
        self, store: ContinuationStore, clock: Clock
    ) -> None:
        others = [prepared(store, clock, id, id) for id in ROUTES if id != "claimed"]
        first = START + MINUTE
        times = {"0 last": first + TICK, **dict.fromkeys(IDS, first), "🔒 first": first - TICK}
        claims = {id: claimed_at(store, clock, id, time) for id, time in times.items()}
        in_order = [claims[id] for id in ("🔒 first", *sorted(IDS), "0 last")]

        with at(clock, DEADLINE):
            for ticks, count in (-2, 0), (-1, 1), (0, 1 + len(IDS)), (1, len(in_order)):
                for limit in 1, 2, 7, 100:
                    listing = call("stale_claims", first + ticks * TICK, limit)
                    expect(store, listing, in_order[:count][:limit])
        assert [store.get(record.id) for record in others + in_order] == others + in_order

    @clause("CONT-11")
    def test_a_limit_is_from_1_to_100(self, store: ContinuationStore, clock: Clock) -> None:
        for limit in -1, 0, 101:
            expect(store, call("stale_claims", START, limit), ValueError)
        claims = [claimed_at(store, clock, f"{number:03}", START) for number in range(101)]

        expect(store, call("stale_claims", START, 100), claims[:100])

    @clause("CONT-11")
    def test_listings_in_random_histories_match_the_model(
        self, player: Callable[[Iterator[Step]], None]
    ) -> None:
        LISTING.play(player)

    @clause("CONT-11")
    def test_a_cutoff_beyond_all_that_the_store_holds_gives_all_or_nothing(
        self, store: ContinuationStore, clock: Clock
    ) -> None:
        expect(store, call("stale_claims", DEADLINE, 1), [])
        only = claimed_at(store, clock, "id", START)

        expect(store, call("stale_claims", DEADLINE, 1), [only])
        expect(store, call("stale_claims", START - MINUTE, 1), [])

    @clause("CONT-12")
    def test_sweep_expires_and_counts_exactly_the_due_pending_records(
        self, store: ContinuationStore, clock: Clock
    ) -> None:
        others = [prepared(store, clock, id, id) for id in ROUTES if id != "pending"]
        others.append(replace(paused("not due"), expires_at=DEADLINE + TICK))
        # More than a batch of 100.
        due = [replace(paused(str(n)), expires_at=DEADLINE - n * TICK) for n in range(101)]
        for record in others[-1], *due:
            expect(store, creating(record), record)
        expired = [effect("expire", record, DEADLINE) for record in (due[0], due[1], due[-1])]

        with at(clock, DEADLINE - SECOND):
            expect(store, call("sweep"), 0, "before any deadline")
        with at(clock, DEADLINE):
            expect(store, call("sweep"), len(due))
            expect(store, call("sweep"), 0, "the second time")
        assert [store.get(record.id) for record in others + expired] == others + expired
        expect_claimable(store, clock, others[-1])

    @clause("CONT-12")
    def test_sweeps_in_random_histories_match_the_model(
        self, player: Callable[[Iterator[Step]], None]
    ) -> None:
        SWEEPING.play(player)

    @clause("CONT-12-FAR")
    def test_among_many_records_the_oldest_are_still_taken_and_listed_and_one_sweep_gets_all(
        self, store: ContinuationStore, clock: Clock, far: int
    ) -> None:
        oldest = [prepared(store, clock, id, id) for id in ("claimed", "completed")]
        for number in range(far):
            store.create(paused(f"id {number}"), ARGUMENTS)
        newest = claimed_at(store, clock, "the newest", START + MINUTE)

        for record in oldest:
            expect(store, creating(paused(record.id)), Conflict)
        with at(clock, DEADLINE):
            expect(store, call("stale_claims", DEADLINE, 2), [oldest[0], newest])
            expect(store, call("sweep"), far)

    @clause("CONT-13")
    def test_any_history_matches_the_model_and_releases_arguments_at_most_once(
        self, player: Callable[[Iterator[Step]], None]
    ) -> None:
        WALKS.play(player)


def claimed_at(store: ContinuationStore, clock: Clock, id: str, time: datetime) -> Continuation:
    claimed = effect("claim", prepared(store, clock, id, "pending"), time)
    with at(clock, time):
        expect(store, operation("claim", id, 0), result("claim", claimed))
    return claimed


def play(steps: Iterator[Step], store: ContinuationStore, clock: Clock) -> None:
    clock.now = START
    records: dict[str, Continuation] = {}
    for step in steps:
        if step.call == "onward":
            step = replace(step, call=onward([*records.values()][-1:], clock.now))
        count = len(records)
        is_new = step.age == (0 if step.call == "create" else -1) or not records
        id = IDS[count % len(IDS) if is_new else (count - 1 - step.age) % count]
        if id in records:
            clock.now = moved(clock.now, records[id].expires_at, step.drift)

        action, answer, changed = predict(step, id, records, clock.now)

        expect(store, action, answer, f"at {clock.now}")
        records |= {record.id: record for record in changed}
        # Where nothing is due, so that `get` cannot make up for a lost write.
        with at(clock, START):
            for one in records if step.call == "sweep" else [id]:
                expect_stored(store, one, records.get(one), action)
    with at(clock, START):
        assert {id: store.get(id) for id in records} == records


def onward(newest: list[Continuation], now: datetime) -> str:
    match newest:
        case [Continuation(status="pending") as record]:
            return "claim" if now < record.expires_at else "expire"
        case [Continuation(status="claimed")]:
            return "complete"
    return "create"


def predict(
    step: Step, id: str, records: dict[str, Continuation], now: datetime
) -> tuple[Call, object, list[Continuation]]:
    """The call, its answer, and the records that it changes."""
    record = records.get(id)
    due = [one for one in records.values() if one.status == "pending" and one.expires_at <= now]
    lapsed = [effect("expire", one, now) for one in due if one.id == id]

    if step.call == "create" or not records:
        new = replace(paused(id, marked(id)), created_at=now, expires_at=now + MINUTE)
        action = creating(new, marked(id))
        return (action, Conflict, []) if record else (action, new, [new])
    if step.call == "get":
        return call("get", id), next(iter(lapsed), record), lapsed
    if step.call == "sweep":
        return call("sweep"), len(due), [effect("expire", one, now) for one in due]
    if step.call == "stale_claims":
        cutoff = ((record and record.claimed_at) or now) + step.version_off * TICK
        claims = [(one.claimed_at, one.id) for one in records.values() if one.status == "claimed"]
        stale = [records[key] for time, key in sorted(claims) if time and time <= cutoff]
        return call("stale_claims", cutoff, step.limit), stale[: step.limit], []

    version = (record.version if record else 0) + step.version_off
    action = operation(step.call, id, version, step.by)
    if record is None:
        return action, NotFound, []
    if step.call in ("claim", "cancel") and (lapsed or record.status == "expired"):
        return action, WrongState, lapsed
    if version != record.version:
        return action, Conflict, []
    allowed = {
        "claim": record.status == "pending",
        "cancel": record.status == "pending",
        "expire": bool(lapsed),
        "complete": (record.status, record.claimed_by) == ("claimed", step.by),
        "abandon": record.status == "claimed",
    }
    if not allowed[step.call]:
        return action, WrongState, []
    after = effect(step.call, record, now, step.by)
    return action, result(step.call, after, marked(id)), [after]
