"""Callers on real threads, each with a handle of its own."""

from operator import methodcaller as call

import pytest

from storeproof import clause
from storeproof.hazards import Race
from storeproof.suites.kit.clauses.base import ROUNDS, THREADS, all_succeed, allowing, sole_winner
from storeproof.suites.kit.clock import MINUTE, Clock
from storeproof.suites.kit.errors import Conflict
from storeproof.suites.leases.contract import LeaseStore

KEYS = [f"key {number}" for number in range(ROUNDS)]
OWNERS = [f"owner {number}" for number in range(THREADS)]


class Races:
    @clause("LEASE-07")
    @pytest.mark.parametrize("state", ["free", "lapsed"])
    def test_one_of_many_acquires_a_key(
        self, store: LeaseStore, clock: Clock, race: Race, state: str
    ) -> None:
        for key in KEYS:
            if state == "lapsed":
                store.acquire(key, "earlier", MINUTE)
                clock.advance(MINUTE)

            attempts = race(*(call("acquire", key, owner, MINUTE) for owner in OWNERS))

            assert store.current(key) == sole_winner(attempts, Conflict).value

    @clause("LEASE-07")
    def test_distinct_keys_are_all_acquired(self, store: LeaseStore, race: Race) -> None:
        for key in KEYS:
            leases = all_succeed(race(*(call("acquire", key + own, own, MINUTE) for own in OWNERS)))

            assert [store.current(key + owner) for owner in OWNERS] == leases

    @clause("LEASE-08")
    def test_a_takeover_survives_the_old_holder(
        self, store: LeaseStore, clock: Clock, race: Race
    ) -> None:
        for key in KEYS:
            old = store.acquire(key, "first", MINUTE)
            clock.advance(MINUTE)

            takeover, renewal, release = race(
                call("acquire", key, "second", MINUTE),
                call("renew", old, MINUTE),
                call("release", old),
            )

            allowing([release], Conflict)
            assert sole_winner([takeover, renewal], Conflict) is takeover
            assert store.current(key) == takeover.value

    @clause("LEASE-09")
    def test_a_renewal_does_not_undo_a_release(self, store: LeaseStore, race: Race) -> None:
        for key in KEYS:
            lease = store.acquire(key, "first", MINUTE)

            release, *renewals = race(
                call("release", lease), *[call("renew", lease, MINUTE)] * (THREADS - 1)
            )

            all_succeed([release])
            allowing(renewals, Conflict)
            assert store.current(key) is None
