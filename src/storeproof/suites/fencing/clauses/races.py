"""A write against a takeover."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from itertools import count
from operator import methodcaller as call

import pytest

from storeproof import clause
from storeproof.authoring import Pause
from storeproof.authoring import realtime as time  # The name is in FENCE-05's fingerprint.
from storeproof.hazards import Attempt, Crash, Race
from storeproof.suites.fencing.clauses.pausing import PausingClock
from storeproof.suites.fencing.contract import Fence
from storeproof.suites.kit.clauses.base import all_succeed, allowing
from storeproof.suites.kit.clauses.races import Contest
from storeproof.suites.kit.clock import MINUTE, Clock
from storeproof.suites.kit.errors import LeaseLost
from storeproof.suites.leases.contract import LeaseStore
from storeproof.suites.workflow_state.contract import Checkpoint, CheckpointStore, CheckpointWriter

LEAST_PATIENCE = 0.01

OwnStores = Callable[[Fence], AbstractContextManager[tuple[LeaseStore, CheckpointStore]]]


class Races:
    @clause("FENCE-05")
    @pytest.mark.parametrize("write", ["create", "save", "delete"])
    def test_a_write_paused_after_its_lease_check_never_lands_after_a_takeover(
        self,
        store: Fence,
        leases: LeaseStore,
        checkpoints: CheckpointStore,
        clock: PausingClock,
        race: Race,
        own_stores: OwnStores,
        write: str,
    ) -> None:
        # A sound store holds the takeover up, so the pause has to end by itself. How long it lasts
        # decides only whether a fault is seen: no timing can fail a sound store.
        taking = partial(take_over, leases, checkpoints)
        patience = LEAST_PATIENCE + 2 * min(seconds(taking, key) for key in "abc")

        def reaches(point: int) -> bool:
            key = f"paused at point {point}"
            lease = leases.acquire(key, "first", MINUTE)
            before, writing = prepare(checkpoints, key, write)
            ready, lapsed, taken = (threading.Event() for _ in range(3))

            def lapse() -> None:
                clock.now = lease.expires_at
                lapsed.set()

            def meanwhile() -> None:
                lapse()
                taken.wait(patience)

            def first(fence: Fence) -> object:
                ready.wait()
                try:
                    writer, clock.pause = fence.fenced(lease), pause
                    return writing(writer)
                finally:
                    pause.over, clock.pause = True, None
                    lapse()

            def second(fence: Fence) -> Checkpoint | None:
                try:
                    with own_stores(fence) as own:
                        ready.set()
                        lapsed.wait()
                        return take_over(*own, key)
                finally:
                    ready.set()
                    taken.set()

            pause = Pause(point, meanwhile)
            assert_in_time(race(first, second), checkpoints, key, before)
            return pause.reached

        points = next(point for point in count() if not reaches(point))
        assert points, "the write did not read the clock, so it cannot have checked the deadline"


class Steps:
    @clause("FENCE-05-ORDERS", needs="interleave")
    def test_in_no_order_does_a_save_land_after_a_takeover(
        self,
        store: Fence,
        leases: LeaseStore,
        checkpoints: CheckpointStore,
        clock: Clock,
        pair: Contest,
        own_stores: OwnStores,
    ) -> None:
        lease = leases.acquire("key", "first", MINUTE)
        before, writing = prepare(checkpoints, "key", "save")

        def second(fence: Fence) -> Checkpoint | None:
            with own_stores(fence) as own:
                clock.advance(MINUTE)
                return take_over(*own, "key")

        attempts = pair(lambda fence: writing(fence.fenced(lease)), second)

        assert_in_time(attempts, checkpoints, "key", before)

    @clause("FENCE-04-CRASH", needs="crash")
    def test_a_crashed_write_is_whole_or_leaves_no_trace_and_the_lease_still_works(
        self, store: Fence, leases: LeaseStore, checkpoints: CheckpointStore, crash: Crash
    ) -> None:
        lease = leases.acquire("key", "first", MINUTE, progress=1)
        before = checkpoints.create("key", b"before", {})
        edited = replace(before, state=b"after", labels={"a": "b"})

        crash(lambda fence: fence.fenced(lease).save(edited))

        stored = checkpoints.load("key")
        assert stored and stored in (before, replace(edited, revision=2))
        assert leases.current("key") == lease
        assert store.fenced(lease).save(stored).revision == stored.revision + 1


def take_over(leases: LeaseStore, checkpoints: CheckpointStore, key: str) -> Checkpoint | None:
    leases.acquire(key, "second", MINUTE)
    return checkpoints.load(key)


def prepare(
    checkpoints: CheckpointStore, key: str, write: str
) -> tuple[Checkpoint | None, Callable[[CheckpointWriter], object]]:
    """What the key holds before the write, and the write."""
    if write == "create":
        return None, call("create", key, b"late", {})
    before = checkpoints.create(key, b"before", {})
    return before, call(write, replace(before, state=b"late"))


def assert_in_time(
    attempts: list[Attempt], checkpoints: CheckpointStore, key: str, before: Checkpoint | None
) -> None:
    """The attempts are a write, and a takeover that gives what it then loaded."""
    written, takeover = allowing(attempts, LeaseLost)
    (at_takeover,) = all_succeed([takeover])
    assert checkpoints.load(key) == at_takeover, f"the write to {key!r} landed after the takeover"
    assert at_takeover == (written.value if written.ok else before)


def seconds(action: Callable[[str], object], key: str) -> float:
    began = time.perf_counter()
    action(key)
    return time.perf_counter() - began
