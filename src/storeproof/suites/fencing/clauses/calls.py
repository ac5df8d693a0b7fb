"""One caller at a time."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import pytest

from storeproof import clause
from storeproof.suites.fencing.contract import Fence
from storeproof.suites.kit.clauses.base import refused
from storeproof.suites.kit.clauses.histories import outcome
from storeproof.suites.kit.clauses.samples import reason, refuses_bad_names
from storeproof.suites.kit.clock import MINUTE, SECOND, TICK, Clock
from storeproof.suites.kit.errors import Conflict, LeaseLost
from storeproof.suites.leases.contract import Lease, LeaseStore
from storeproof.suites.workflow_state.contract import Checkpoint, CheckpointStore, CheckpointWriter

Open = Callable[[], CheckpointWriter]


class Calls:
    @clause("FENCE-01")
    def test_fenced_and_plain_writes_share_one_record(
        self, store: Fence, leases: LeaseStore, checkpoints: CheckpointStore
    ) -> None:
        writer = store.fenced(leases.acquire("key", "first", MINUTE))
        first = checkpoints.create("key", b"state", {})
        second = writer.save(first)
        third = checkpoints.save(second)

        assert (second, third) == (replace(first, revision=2), replace(first, revision=3))
        with refused(Conflict, lambda: checkpoints.load("key")):
            writer.save(second)
        writer.delete(third)
        assert checkpoints.load("key") is None

    @clause("FENCE-02")
    def test_a_lease_works_until_just_before_its_deadline(
        self, store: Fence, leases: LeaseStore, checkpoints: CheckpointStore, clock: Clock
    ) -> None:
        writer = store.fenced(leases.acquire("key", "first", MINUTE))
        clock.advance(MINUTE - TICK)

        assert_writes_work(writer, leases, checkpoints)

    @clause("FENCE-02")
    @pytest.mark.parametrize("loss", ["released", "at-deadline", "past-deadline"])
    def test_every_write_raises_lease_lost_once_the_lease_ends_and_after_a_takeover(
        self,
        store: Fence,
        leases: LeaseStore,
        checkpoints: CheckpointStore,
        clock: Clock,
        loss: str,
    ) -> None:
        leases.acquire("other", "first", 60 * MINUTE)
        lease = leases.acquire("key", "first", MINUTE)
        writer = store.fenced(lease)
        assert_writes_work(writer, leases, checkpoints)
        if loss == "released":
            leases.release(lease)
        else:
            clock.advance(MINUTE + TICK if loss == "past-deadline" else MINUTE)

        assert_writes_fail(LeaseLost, lambda: writer, leases, checkpoints)
        for owner in "first", "second":
            successor = leases.acquire("key", owner, MINUTE)
            assert_writes_fail(LeaseLost, lambda: writer, leases, checkpoints)
            assert_writes_work(store.fenced(successor), leases, checkpoints)
            leases.release(successor)

    @clause("FENCE-02")
    def test_every_write_raises_lease_lost_for_no_lease_a_wrong_token_or_a_wrong_owner(
        self, store: Fence, leases: LeaseStore, checkpoints: CheckpointStore
    ) -> None:
        other = leases.acquire("other", "first", MINUTE)
        absent = replace(other, key="key")
        assert_writes_fail(LeaseLost, partial(store.fenced, absent), leases, checkpoints)

        lease = leases.acquire("key", "first", MINUTE)
        forgeries = [replace(lease, token=token) for token in ("forged", other.token)]
        forgeries += [replace(lease, owner=owner) for owner in ("second", "FIRST", "first ")]
        for forgery in forgeries:
            assert_writes_fail(LeaseLost, partial(store.fenced, forgery), leases, checkpoints)

    @clause("FENCE-02")
    def test_lease_lost_has_a_fixed_message(
        self, store: Fence, leases: LeaseStore, checkpoints: CheckpointStore, clock: Clock
    ) -> None:
        def refusal(key: str) -> str:
            writer = store.fenced(leases.acquire(key, f"owner of {key}", MINUTE))
            clock.advance(MINUTE)
            create = partial(writer.create, key, b"state", {})
            return reason(LeaseLost, create, partial(checkpoints.load, key))

        assert refusal("first") == refusal("second")

    @clause("FENCE-02-FAR")
    def test_a_lease_that_was_lost_many_takeovers_ago_is_still_lost(
        self, store: Fence, leases: LeaseStore, checkpoints: CheckpointStore, clock: Clock, far: int
    ) -> None:
        lease = leases.acquire("key", "first", MINUTE)
        writer = store.fenced(lease)
        assert_writes_work(writer, leases, checkpoints)
        for _ in range(far):
            clock.advance(MINUTE)
            lease = leases.acquire("key", "first", MINUTE)

        assert_writes_fail(LeaseLost, lambda: writer, leases, checkpoints)
        assert_writes_work(store.fenced(lease), leases, checkpoints)

    @clause("FENCE-03")
    def test_a_lease_for_another_key_is_a_value_error_live_or_not(
        self, store: Fence, leases: LeaseStore, checkpoints: CheckpointStore, clock: Clock
    ) -> None:
        leases.acquire("key", "first", 2 * MINUTE)
        others = [leases.acquire(key, "first", MINUTE) for key in ("other", "KEY", "key ")]

        for other in others:
            assert_writes_fail(ValueError, partial(store.fenced, other), leases, checkpoints)
        clock.advance(MINUTE)
        assert_writes_fail(ValueError, partial(store.fenced, others[0]), leases, checkpoints)

    @clause("FENCE-03")
    def test_a_lease_with_a_bad_name_is_a_value_error(
        self, store: Fence, leases: LeaseStore, checkpoints: CheckpointStore
    ) -> None:
        lease = leases.acquire("key", "first", MINUTE)
        handle = checkpoints.create("key", b"state", {})

        refuses_bad_names(
            lambda bad: store.fenced(replace(lease, owner=bad)).save(handle),
            lambda bad: store.fenced(replace(lease, token=bad)).delete(handle),
            unchanged=lambda: checkpoints.load("key"),
        )

    @clause("FENCE-04")
    def test_writes_never_alter_the_lease_and_ignore_the_times_and_progress_of_its_handle(
        self, store: Fence, leases: LeaseStore, checkpoints: CheckpointStore, clock: Clock
    ) -> None:
        lease = leases.acquire("key", "first", MINUTE, progress=1)
        past, future = clock() - MINUTE, clock() + 60 * MINUTE
        handles: list[Lease] = [
            lease,
            replace(lease, acquired_at=past, expires_at=past, progress=None),
            replace(lease, acquired_at=future, expires_at=future, progress=99),
        ]
        writers = [store.fenced(handle) for handle in handles]
        renewed = leases.renew(lease, 2 * MINUTE, progress=2)

        for wait in SECOND, MINUTE:
            clock.advance(wait)
            for writer in writers:
                assert_writes_work(writer, leases, checkpoints)
        clock.now = renewed.expires_at
        assert_writes_fail(LeaseLost, lambda: writers[-1], leases, checkpoints)


def assert_writes_work(
    writer: CheckpointWriter, leases: LeaseStore, checkpoints: CheckpointStore
) -> None:
    """And leave the lease as it was."""
    lease = leases.current("key")

    created = writer.create("key", b"state", {})
    assert (checkpoints.load("key"), leases.current("key")) == (created, lease)
    saved = writer.save(created)
    with pytest.raises(Conflict):
        writer.save(created)
    assert (checkpoints.load("key"), leases.current("key")) == (saved, lease)
    writer.delete(saved)
    assert (checkpoints.load("key"), leases.current("key")) == (None, lease)


def assert_writes_fail(
    error: type[Exception], writer: Open, leases: LeaseStore, checkpoints: CheckpointStore
) -> None:
    """Both those that would work with the right lease, and those that would be a Conflict."""

    def attempt(handle: Checkpoint) -> None:
        writes: dict[str, Callable[[], object]] = {
            "create": lambda: writer().create("key", b"lost", {}),
            "save": lambda: writer().save(replace(handle, state=b"lost")),
            "delete": lambda: writer().delete(handle),
        }
        before = checkpoints.load("key"), leases.current("key")
        got = {name: outcome(write, Conflict, error) for name, write in writes.items()}
        assert got == dict.fromkeys(writes, error)
        assert (checkpoints.load("key"), leases.current("key")) == before

    handle = checkpoints.create("key", b"state", {})
    attempt(handle)
    attempt(replace(handle, revision=2))
    checkpoints.purge("key")
    attempt(handle)
    with refused(error, lambda: checkpoints.load("key")):
        writer().save(handle)
