"""The suite for stores of suspended invocations."""

import pytest

from storeproof import Suite
from storeproof.suites.kit.clauses.long_histories import LongHistories
from storeproof.suites.kit.clauses.races import Contests
from storeproof.suites.kit.clauses.sealing import Keeping, SealingApart
from storeproof.suites.kit.secret import Secret
from storeproof.suites.suspensions.clauses.calls import Calls
from storeproof.suites.suspensions.clauses.races import Races
from storeproof.suites.suspensions.clauses.samples import WORKER, described
from storeproof.suites.suspensions.contract import Suspension, SuspensionStore


class SuspensionSuite(Calls, Races, SealingApart, LongHistories, Suite[SuspensionStore]):
    """Enrol with `create(self, db, **options)`: always `cipher`, and sometimes `validate`."""

    capabilities = {**Contests.capabilities, **SealingApart.capabilities}

    @pytest.fixture
    def keeping(self) -> Keeping:
        def put(store: SuspensionStore, id: str, secret: Secret) -> Suspension:
            store.create(described(id, secret), secret)
            return described(id, secret)

        def take(store: SuspensionStore, id: str) -> Secret:
            store.claim(id, WORKER)
            return store.reveal(id, WORKER)

        return Keeping(
            "suspension",
            put,
            take,
            {
                "remove": lambda store, id: store.remove(id),
                "reveal and remove": lambda store, id: (take(store, id), store.remove(id)),
            },
        )
