"""One caller at a time."""

from dataclasses import replace
from datetime import timedelta

import pytest

from storeproof import clause
from storeproof.suites.kit.clauses.base import refused
from storeproof.suites.kit.clock import MINUTE, SECOND, TICK, Clock
from storeproof.suites.kit.errors import Conflict
from storeproof.suites.kit.names import BAD_NAMES, LOOKALIKES, own_words
from storeproof.suites.leases.contract import Lease, LeaseStore

WORDS = own_words("token owner lease leases tokens progress expires_at counter")
KEYS = [*LOOKALIKES, *WORDS]


class Calls:
    @clause("LEASE-01")
    def test_a_free_key_has_nothing_to_read_renew_or_release(
        self, store: LeaseStore, clock: Clock
    ) -> None:
        invented = Lease("key", "first", "token", clock(), clock() + MINUTE)

        assert store.current("key") is None
        with refused(Conflict, lambda: store.current("key")):
            store.renew(invented, MINUTE)
        store.release(invented)
        assert store.current("key") is None

    @clause("LEASE-01")
    def test_the_holder_can_renew_and_release(self, store: LeaseStore) -> None:
        lease = store.acquire("key", "first", MINUTE)
        renewed = store.renew(lease, 2 * MINUTE)
        assert store.current("key") == renewed

        store.release(lease)
        assert store.current("key") is None
        assert store.acquire("key", "second", MINUTE).owner == "second"

    @clause("LEASE-01")
    def test_nobody_acquires_a_held_key_not_even_its_holder(self, store: LeaseStore) -> None:
        store.acquire("key", "first", MINUTE)

        for owner in "second", "first":
            with refused(Conflict, lambda: store.current("key")):
                store.acquire("key", owner, 2 * MINUTE, progress=1)

    @clause("LEASE-01")
    def test_a_forged_token_or_a_wrong_owner_is_a_conflict(self, store: LeaseStore) -> None:
        lease = store.acquire("key", "first", MINUTE)
        other = store.acquire("other", "first", MINUTE)
        forgeries = [replace(lease, token=token) for token in ("forged", other.token)]
        forgeries += [replace(lease, owner=owner) for owner in ("second", "FIRST", "first ")]

        for forgery in forgeries:
            with refused(Conflict, lambda: store.current("key")):
                store.renew(forgery, 2 * MINUTE)
            with refused(Conflict, lambda: store.current("key")):
                store.release(forgery)

    @clause("LEASE-01")
    def test_a_ttl_must_be_positive(self, store: LeaseStore) -> None:
        lease = store.acquire("held", "first", MINUTE)

        for ttl in timedelta(0), -TICK:
            with refused(ValueError, lambda: store.current("free")):
                store.acquire("free", "first", ttl)
            with refused(ValueError, lambda: store.current("held")):
                store.renew(lease, ttl)

    @clause("LEASE-01")
    def test_every_operation_refuses_a_bad_name(self, store: LeaseStore) -> None:
        lease = store.acquire("held", "first", MINUTE)

        for bad in BAD_NAMES.values():
            with pytest.raises(ValueError):
                store.current(bad)
            for key, owner in (bad, "first"), ("free", bad):
                with pytest.raises(ValueError):
                    store.acquire(key, owner, MINUTE)
            for one in (
                replace(lease, key=bad),
                replace(lease, owner=bad),
                replace(lease, token=bad),
            ):
                with pytest.raises(ValueError):
                    store.renew(one, MINUTE)
                with pytest.raises(ValueError):
                    store.release(one)
        assert (store.current("held"), store.current("free")) == (lease, None)

    @clause("LEASE-01")
    def test_keys_match_exactly_and_never_affect_each_other(self, store: LeaseStore) -> None:
        keys = [*KEYS, "a ", " a"]
        leases = [store.acquire(key, key, MINUTE) for key in keys]
        assert [(lease.key, lease.owner) for lease in leases] == [(key, key) for key in keys]

        for lease in leases:
            assert store.current(lease.key) == lease
            store.release(lease)
            assert store.current(lease.key) is None

    @clause("LEASE-02")
    @pytest.mark.parametrize("progress", [None, 0, 2**53 + 1])
    def test_acquire_stores_owner_progress_and_times_also_on_takeover(
        self, store: LeaseStore, clock: Clock, progress: int | None
    ) -> None:
        for owner, given in ("first", progress), ("second", 7), ("third", progress):
            lease = store.acquire("key", owner, MINUTE + TICK, given)

            assert lease == Lease(
                "key", owner, lease.token, clock(), clock() + MINUTE + TICK, given
            )
            assert store.current("key") == lease
            clock.advance(2 * MINUTE)

    @clause("LEASE-03")
    def test_a_lease_is_held_until_just_before_its_deadline(
        self, store: LeaseStore, clock: Clock
    ) -> None:
        lease = store.acquire("key", "first", MINUTE)
        clock.advance(MINUTE - TICK)

        assert store.current("key") == lease
        with refused(Conflict, lambda: store.current("key")):
            store.acquire("key", "second", MINUTE)
        assert store.renew(lease, MINUTE).expires_at == clock() + MINUTE

    @clause("LEASE-03")
    @pytest.mark.parametrize("late", [timedelta(0), TICK], ids=["at", "after"])
    def test_a_lease_is_free_at_its_exact_deadline(
        self, store: LeaseStore, clock: Clock, late: timedelta
    ) -> None:
        lease = store.acquire("key", "first", MINUTE)
        clock.advance(MINUTE + late)

        assert store.current("key") is None
        with refused(Conflict, lambda: store.current("key")):
            store.renew(lease, MINUTE)
        store.release(replace(lease, token="forged"))
        assert store.acquire("key", "second", MINUTE).owner == "second"

    @clause("LEASE-04")
    def test_no_earlier_holder_can_touch_a_successor(self, store: LeaseStore, clock: Clock) -> None:
        earlier: list[Lease] = []
        for ending in "release", "lapse", "release", "lapse", "release":
            lease = store.acquire("key", "same owner", MINUTE)

            assert lease.token not in [old.token for old in earlier]
            for old in earlier:
                with refused(Conflict, lambda: store.current("key")):
                    store.renew(old, 2 * MINUTE)
                with refused(Conflict, lambda: store.current("key")):
                    store.release(old)
            earlier.append(lease)
            if ending == "release":
                store.release(lease)
            else:
                clock.advance(MINUTE)

    @clause("LEASE-04-FAR")
    def test_a_lease_outlasts_many_others_and_no_token_of_long_ago_returns(
        self, store: LeaseStore, clock: Clock, far: int
    ) -> None:
        oldest = store.acquire("oldest", "first", (far + 1) * MINUTE)
        tokens = set()
        for number in range(far):
            store.acquire(f"key {number}", "first", far * MINUTE)
            tokens.add(store.acquire("key", "same owner", MINUTE).token)
            clock.advance(MINUTE)

        assert len(tokens) == far
        assert store.current("oldest") == oldest
        with refused(Conflict, lambda: store.current("oldest")):
            store.acquire("oldest", "second", MINUTE)

    @clause("LEASE-05")
    def test_renew_counts_from_now_and_replaces_progress(
        self, store: LeaseStore, clock: Clock
    ) -> None:
        lease = store.acquire("key", "first", 10 * MINUTE, progress=1)

        for ttl, progress in (20 * MINUTE, 2), (MINUTE, None), (MINUTE, 0):
            clock.advance(SECOND)
            renewed = store.renew(lease, ttl, progress)

            assert renewed == replace(lease, expires_at=clock() + ttl, progress=progress)
            assert store.current("key") == renewed

    @clause("LEASE-06")
    def test_the_times_and_progress_of_a_handle_are_ignored(
        self, store: LeaseStore, clock: Clock
    ) -> None:
        lease = store.acquire("key", "first", MINUTE, progress=1)
        past = clock() - MINUTE
        edited = replace(lease, acquired_at=past, expires_at=past, progress=99)

        expected = replace(lease, expires_at=clock() + 2 * MINUTE, progress=None)
        assert store.renew(edited, 2 * MINUTE) == expected
        assert store.current("key") == expected
        store.release(edited)
        assert store.current("key") is None

    @clause("LEASE-06")
    def test_an_edited_expiry_does_not_keep_a_lease_alive(
        self, store: LeaseStore, clock: Clock
    ) -> None:
        lease = store.acquire("key", "first", MINUTE)
        clock.advance(MINUTE)

        with refused(Conflict, lambda: store.current("key")):
            store.renew(replace(lease, expires_at=clock() + MINUTE), MINUTE)
