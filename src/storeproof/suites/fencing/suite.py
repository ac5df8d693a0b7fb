"""The fence's suite."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pytest

from storeproof import Database, StoreproofError
from storeproof.authoring import opened
from storeproof.suites.fencing.clauses.calls import Calls
from storeproof.suites.fencing.clauses.pausing import PausingClock
from storeproof.suites.fencing.clauses.races import OwnStores, Races, Steps
from storeproof.suites.fencing.clauses.writes import Writes
from storeproof.suites.fencing.contract import Fence
from storeproof.suites.kit.clauses.base import ClockedSuite
from storeproof.suites.kit.clauses.long_histories import LongHistories
from storeproof.suites.kit.clauses.races import Contests
from storeproof.suites.kit.clock import Clock
from storeproof.suites.leases.contract import LeaseStore
from storeproof.suites.workflow_state.contract import CheckpointStore


class FenceSuite(Writes, Calls, Races, Steps, Contests, LongHistories, ClockedSuite[Fence]):
    """Enrol with `create(self, db, clock)`.

    `create_leases` and `create_checkpoints`, which are written like `create`, open the two stores
    on the same storage. Leave out either one if the fence is that store itself.
    """

    @pytest.fixture
    def clock(self) -> PausingClock:
        return PausingClock()

    @pytest.fixture
    def leases(
        self, db: Database, clock: Clock, open_store: Callable[..., Fence]
    ) -> Iterator[LeaseStore]:
        with self._open("create_leases", "acquire", db, clock, open_store) as store:
            yield store

    @pytest.fixture
    def checkpoints(
        self, db: Database, clock: Clock, open_store: Callable[..., Fence]
    ) -> Iterator[CheckpointStore]:
        with self._open("create_checkpoints", "load", db, clock, open_store) as store:
            yield store

    @pytest.fixture
    def own_stores(self, db: Database, clock: Clock) -> OwnStores:
        """For an actor, since a sqlite3 connection works only on the thread that opened it."""

        @contextmanager
        def opening(fence: Fence) -> Iterator[tuple[LeaseStore, CheckpointStore]]:
            with (
                self._open("create_leases", "acquire", db, clock, lambda **_: fence) as leases,
                self._open("create_checkpoints", "load", db, clock, lambda **_: fence) as states,
            ):
                yield leases, states

        return opening

    @contextmanager
    def _open(
        self, hook: str, method: str, db: Database, clock: Clock, open_store: Callable[..., Fence]
    ) -> Iterator[Any]:
        if create := getattr(self, hook, None):
            with opened(partial(create, db), clock=clock) as store:
                yield store
        elif hasattr(fence := open_store(clock=clock), method):
            yield fence
        else:
            raise StoreproofError(
                "missing-hook",
                f"{type(self).__name__} has no {hook}, and its fence has no `{method}` of its own.",
                f"Define {hook}(self, db, clock), which opens that store on the fence's storage.",
            )
