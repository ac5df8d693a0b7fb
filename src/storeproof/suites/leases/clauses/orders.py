"""Two callers, in each order of their steps."""

from operator import methodcaller as call

import pytest

from storeproof import clause
from storeproof.hazards import Actor, Interleave
from storeproof.suites.kit.clauses.base import all_succeed, allowing, sole_winner
from storeproof.suites.kit.clock import MINUTE, TICK, Clock
from storeproof.suites.kit.errors import Conflict
from storeproof.suites.leases.contract import Lease, LeaseStore


def takeover(clock: Clock) -> Actor:
    """Begins at the deadline, so a rival that began earlier saw its lease live."""

    def take(store: LeaseStore) -> Lease:
        clock.advance(TICK)
        return store.acquire("key", "second", MINUTE)

    return take


class Orders:
    @clause("LEASE-07-ORDERS", needs="interleave")
    @pytest.mark.parametrize("state", ["free", "lapsed"])
    def test_in_any_order_one_of_two_acquires_a_key(
        self, store: LeaseStore, clock: Clock, interleave: Interleave, state: str
    ) -> None:
        if state == "lapsed":
            store.acquire("key", "earlier", MINUTE)
            clock.advance(MINUTE)

        attempts = interleave(
            call("acquire", "key", "first", MINUTE), call("acquire", "key", "second", MINUTE)
        )

        assert store.current("key") == sole_winner(attempts, Conflict).value

    @clause("LEASE-07-ORDERS", needs="interleave")
    def test_in_any_order_distinct_keys_are_both_acquired(
        self, store: LeaseStore, interleave: Interleave
    ) -> None:
        attempts = interleave(
            call("acquire", "a", "first", MINUTE),
            call("acquire", "b", "second", MINUTE),
            preemptions=1,
        )

        assert [store.current("a"), store.current("b")] == all_succeed(attempts)

    @clause("LEASE-08-ORDERS", needs="interleave")
    def test_at_the_deadline_either_a_renewal_or_a_takeover_wins(
        self, store: LeaseStore, clock: Clock, interleave: Interleave
    ) -> None:
        old = store.acquire("key", "first", MINUTE)
        clock.advance(MINUTE - TICK)

        attempts = interleave(call("renew", old, MINUTE), takeover(clock), reduce=False)

        assert store.current("key") == sole_winner(attempts, Conflict).value

    @clause("LEASE-08-ORDERS", needs="interleave")
    def test_a_takeover_survives_a_release_that_began_before_the_deadline(
        self, store: LeaseStore, clock: Clock, interleave: Interleave
    ) -> None:
        old = store.acquire("key", "first", MINUTE)
        clock.advance(MINUTE - TICK)

        release, taking = interleave(call("release", old), takeover(clock), reduce=False)

        allowing([release], Conflict)
        assert [store.current("key")] == all_succeed([taking])

    @clause("LEASE-09-ORDERS", needs="interleave")
    def test_in_any_order_a_renewal_does_not_undo_a_release(
        self, store: LeaseStore, interleave: Interleave
    ) -> None:
        lease = store.acquire("key", "first", MINUTE)

        renewal, release = interleave(call("renew", lease, 2 * MINUTE), call("release", lease))

        all_succeed([release])
        allowing([renewal], Conflict)
        assert store.current("key") is None
