"""The continuation store's suite."""

from typing import Any

import pytest

from storeproof.suites.continuations.clauses.creation import Creation
from storeproof.suites.continuations.clauses.model import Model
from storeproof.suites.continuations.clauses.races import Races
from storeproof.suites.continuations.clauses.secrecy import Secrecy
from storeproof.suites.continuations.clauses.transitions import Transitions
from storeproof.suites.continuations.contract import ContinuationStore
from storeproof.suites.kit.clauses.base import ClockedSuite
from storeproof.suites.kit.clauses.long_histories import LongHistories
from storeproof.suites.kit.clauses.sealing import WatchedCipher
from storeproof.suites.kit.clock import Clock


class ContinuationSuite(
    Creation, Transitions, Races, Model, Secrecy, LongHistories, ClockedSuite[ContinuationStore]
):
    """Enrol with `create(self, db, **options)`: `cipher`, `clock`, and sometimes `max_ttl`."""

    capabilities = {**Races.capabilities, **Secrecy.capabilities}

    @pytest.fixture
    def store_options(self, cipher: WatchedCipher, clock: Clock) -> dict[str, Any]:
        return {"cipher": cipher, "clock": clock}
