"""The credential store's suite."""

import pytest

from storeproof import Suite
from storeproof.suites.credentials.clauses import Calls, issued
from storeproof.suites.credentials.contract import Credential, CredentialStore
from storeproof.suites.kit.clauses.long_histories import LongHistories
from storeproof.suites.kit.clauses.races import Contests
from storeproof.suites.kit.clauses.sealing import Keeping, Sealing
from storeproof.suites.kit.secret import Secret


class CredentialSuite(Calls, Sealing, LongHistories, Suite[CredentialStore]):
    """Enrol with `create(self, db, cipher)`."""

    capabilities = {**Contests.capabilities, **Sealing.capabilities}

    @pytest.fixture
    def keeping(self) -> Keeping:
        def put(store: CredentialStore, id: str, secret: Secret) -> Credential:
            store.create(issued(id, secret))
            return issued(id, secret)

        def take(store: CredentialStore, id: str) -> Secret:
            credential = store.get(id)
            assert credential is not None, "get gave None for a stored credential"
            return credential.token

        return Keeping("credential", put, take, {"delete": lambda store, id: store.delete(id)})
