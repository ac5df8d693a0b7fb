"""The task repository's suite."""

from storeproof import Suite
from storeproof.suites.kit.clauses.long_histories import LongHistories
from storeproof.suites.user_tasks.repository.clauses.events import Events
from storeproof.suites.user_tasks.repository.clauses.filters import Filters
from storeproof.suites.user_tasks.repository.clauses.identity import Identity
from storeproof.suites.user_tasks.repository.clauses.paging import Paging
from storeproof.suites.user_tasks.repository.clauses.races import Races
from storeproof.suites.user_tasks.repository.clauses.views import Views
from storeproof.suites.user_tasks.repository.clauses.writes import Writes
from storeproof.suites.user_tasks.repository.contract import TaskRepository


class TaskRepositorySuite(
    Writes, Identity, Events, Races, Views, Filters, Paging, LongHistories, Suite[TaskRepository]
):
    """Enrol with `create(self, db)`."""
