"""The workflow checkpoint store's suite."""

from storeproof import Suite
from storeproof.suites.kit.clauses.long_histories import LongHistories
from storeproof.suites.kit.clauses.races import Contests
from storeproof.suites.workflow_state.clauses.calls import Calls, Reopening
from storeproof.suites.workflow_state.clauses.model import Model
from storeproof.suites.workflow_state.clauses.races import Races, Steps
from storeproof.suites.workflow_state.contract import CheckpointStore


class WorkflowStateSuite(
    Calls, Reopening, Races, Steps, Model, Contests, LongHistories, Suite[CheckpointStore]
):
    """Enrol with `create(self, db)`."""
