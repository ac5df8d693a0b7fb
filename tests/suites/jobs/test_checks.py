"""Bad input on which the contract is silent. Both shipped stores use the same checks."""

import pickle
from operator import methodcaller as call
from uuid import uuid4

import pytest

from storeproof.problems import StoreproofError
from storeproof.suites.jobs import Done, Limits, NewJob, Report, TooLarge
from storeproof.suites.jobs.clauses.concurrent.processes import pickled
from storeproof.suites.jobs.clauses.helpers.given import LEASE, NOW
from storeproof.suites.jobs.memory import MemoryJobStore

ID = uuid4()
MISTAKES = {
    "single name in a list": call("claim", "worker", "queue", 1, LEASE, NOW),
    "id must be of type UUID": call("get", str(ID)),
    "payload must be of type bytes": call("enqueue", NewJob(ID, "k", "q", "text", NOW), NOW),
    "lease must be of type timedelta": call("claim", "worker", ["queue"], 1, 30, NOW),
    "outcome must be": call("settle", [Report(ID, "worker", 1, Done)], NOW),
    "state must be of type State": call("find", state="PENDING"),
    "surrogate": call("set_paused", "\udcff", True),
    "cap must fit in 64 bits": call("set_cap", "queue", 2**63),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_is_named(words):
    with pytest.raises(ValueError, match=words):
        MISTAKES[words](MemoryJobStore())


def test_a_bound_that_allows_nothing_is_refused():
    with pytest.raises(ValueError, match=r"Limits\.page must be an integer of at least 1"):
        Limits(page=0)


def test_too_large_names_its_bound_also_in_another_process():
    error = pickle.loads(pickle.dumps(TooLarge("payload")))

    assert error.field == "payload"
    assert "Limits.payload" in str(error)


def test_a_process_factory_that_cannot_be_pickled_is_explained():
    with pytest.raises(StoreproofError, match="bad-process-factory"):
        pickled(lambda limits, history: None)
