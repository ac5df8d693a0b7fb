"""The checkpoint store's own clauses, with every write made through a fence."""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import pytest

from storeproof import clause
from storeproof.authoring import tests_of
from storeproof.suites.fencing.contract import Fence
from storeproof.suites.kit.clauses.races import Contest
from storeproof.suites.kit.clock import MINUTE, START
from storeproof.suites.kit.names import BAD_NAMES
from storeproof.suites.leases.contract import Lease, LeaseStore
from storeproof.suites.workflow_state.clauses.calls import Calls
from storeproof.suites.workflow_state.clauses.model import Model
from storeproof.suites.workflow_state.clauses.races import Races
from storeproof.suites.workflow_state.contract import CheckpointStore, CheckpointWriter


def each_promise(*mixins: type) -> pytest.MarkDecorator:
    tests = {name: test for mixin in mixins for name, test in tests_of(mixin).items()}
    ids = [name.removeprefix("test_") for name in tests]
    return pytest.mark.parametrize("promise", list(tests.values()), ids=ids)


class Holder:
    """Takes the lease of each key that it comes to write."""

    def __init__(self, leases: LeaseStore, checkpoints: CheckpointStore) -> None:
        self._leases = leases
        self._checkpoints = checkpoints
        self._held = {
            bad: Lease(bad, "holder", "token", START, START + MINUTE) for bad in BAD_NAMES.values()
        }

    def lease(self, key: str) -> Lease:
        if key not in self._held:
            self._held[key] = self._leases.acquire(key, "holder", MINUTE)
        return self._held[key]

    def behind(self, fence: Fence) -> Any:
        """A checkpoint store whose `create`, `save` and `delete` go through this fence."""

        def writer(key: str) -> CheckpointWriter:
            return fence.fenced(self.lease(key))

        return SimpleNamespace(
            create=lambda key, *content: writer(key).create(key, *content),
            save=lambda checkpoint: writer(checkpoint.key).save(checkpoint),
            delete=lambda checkpoint: writer(checkpoint.key).delete(checkpoint),
            load=self._checkpoints.load,
            purge=self._checkpoints.purge,
        )


class Writes:
    @clause("FENCE-01")
    @each_promise(Calls, Model)
    def test_with_a_matching_lease_writes_obey_the_state_clauses(
        self,
        store: Fence,
        leases: LeaseStore,
        checkpoints: CheckpointStore,
        promise: Callable[..., None],
    ) -> None:
        promise(self, Holder(leases, checkpoints).behind(store))

    @clause("FENCE-01")
    @each_promise(Races)
    def test_with_a_matching_lease_rival_writes_obey_the_state_clauses(
        self,
        store: Fence,
        leases: LeaseStore,
        checkpoints: CheckpointStore,
        crowd: Contest,
        promise: Callable[..., None],
    ) -> None:
        holder = Holder(leases, checkpoints)
        # On this thread, which opened the lease store.
        for key in crowd.ids[:4]:
            holder.lease(key)

        def through(actor: Callable[[CheckpointStore], object]) -> Callable[[Fence], object]:
            return lambda fence: actor(holder.behind(fence))

        fenced = replace(crowd, run=lambda *actors: crowd(*map(through, actors)), ids=crowd.ids[:4])
        promise(self, holder.behind(store), fenced)
