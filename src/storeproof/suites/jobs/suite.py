"""The job store's suite."""

from typing import Any

import pytest

from storeproof import Suite
from storeproof.suites.jobs.clauses.batches import Batches
from storeproof.suites.jobs.clauses.cancel import Cancelling
from storeproof.suites.jobs.clauses.claim import Claiming
from storeproof.suites.jobs.clauses.concurrent.crashes import Crashes
from storeproof.suites.jobs.clauses.concurrent.orders import Orders
from storeproof.suites.jobs.clauses.concurrent.processes import Processes
from storeproof.suites.jobs.clauses.concurrent.races import Races
from storeproof.suites.jobs.clauses.concurrent.transactions import CallerTransactions
from storeproof.suites.jobs.clauses.dependencies import Dependencies
from storeproof.suites.jobs.clauses.enqueue import Enqueueing
from storeproof.suites.jobs.clauses.helpers.given import LIMITS, Given
from storeproof.suites.jobs.clauses.inputs import Inputs
from storeproof.suites.jobs.clauses.leases import Expiry, Heartbeats
from storeproof.suites.jobs.clauses.model import Model
from storeproof.suites.jobs.clauses.observing.feed import Feed
from storeproof.suites.jobs.clauses.observing.history import Logging
from storeproof.suites.jobs.clauses.observing.reads import Reads, Tags
from storeproof.suites.jobs.clauses.outcomes import Outcomes
from storeproof.suites.jobs.clauses.purge import Purging
from storeproof.suites.jobs.clauses.queues import Queues
from storeproof.suites.jobs.clauses.schedules import Minting, Schedules
from storeproof.suites.jobs.contract import JobStore
from storeproof.suites.jobs.records import History
from storeproof.suites.kit.clauses.long_histories import LongHistories


class JobSuite(
    Enqueueing,
    Inputs,
    Claiming,
    Queues,
    Outcomes,
    Batches,
    Heartbeats,
    Expiry,
    Cancelling,
    Dependencies,
    Tags,
    Schedules,
    Minting,
    Reads,
    Purging,
    Logging,
    Feed,
    CallerTransactions,
    Races,
    Crashes,
    Orders,
    Model,
    Processes,
    LongHistories,
    Suite[JobStore],
):
    """Enrol with `create(self, db, limits, history)`. Two capabilities need a hook.

    `transaction(self, db, store)` gives a context manager, whose value is a `tx` for `enqueue`. It
    commits when its block ends, and rolls back when the block raises.

    `process_factory(self, db)` gives a function that pickle can send to a new process. Called there
    with `limits` and `history` as keywords, it opens the same storage, as `create` would.
    """

    capabilities = {
        "tx": "enqueues inside a transaction of the caller's",
        "atomic": "settles a batch whole or not at all",
        "feed": "hands its history to observers",
        "crash": "takes steps at which a call can be aborted",
        "interleave": "takes steps that can be put in other orders",
        "raw": "lets the suite read what it has really stored",
        "processes": "is shared by several processes",
    }
    sql_capabilities = ("interleave", "crash", "raw")
    hooks = {"tx": "transaction", "processes": "process_factory"}

    @pytest.fixture
    def store_options(self) -> dict[str, Any]:
        return {"limits": LIMITS, "history": History.FULL}

    @pytest.fixture
    def given(self, store: JobStore) -> Given:
        return Given(store)
