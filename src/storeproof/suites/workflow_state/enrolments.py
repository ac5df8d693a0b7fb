"""The shipped checkpoint stores, enrolled."""

from storeproof import SQL, Database
from storeproof.suites.workflow_state.files import FileCheckpointStore
from storeproof.suites.workflow_state.memory import MemoryCheckpointStore
from storeproof.suites.workflow_state.sql import SqlCheckpointStore, metadata
from storeproof.suites.workflow_state.suite import WorkflowStateSuite


class TestMemoryWorkflowState(WorkflowStateSuite):
    providers = ["memory"]

    def create(self, db: Database) -> MemoryCheckpointStore:
        return MemoryCheckpointStore()


class TestFileWorkflowState(WorkflowStateSuite):
    providers = ["files"]
    long_history = 130

    def create(self, db: Database) -> FileCheckpointStore:
        return FileCheckpointStore(db.path)


class TestSqlWorkflowState(WorkflowStateSuite):
    providers = SQL
    schema = metadata
    long_history = 130

    def create(self, db: Database) -> SqlCheckpointStore:
        return SqlCheckpointStore(db.engine)
