"""The shipped checkpoint savers, enrolled."""

from storeproof import SQL, Database
from storeproof.suites.checkpoints.contract import CAPABILITIES
from storeproof.suites.checkpoints.memory import MemoryCheckpointSaver
from storeproof.suites.checkpoints.sql import SqlCheckpointSaver, metadata
from storeproof.suites.checkpoints.suite import CheckpointSuite

LIMIT = 1_100_000


class TestMemoryCheckpoints(CheckpointSuite):
    providers = ["memory"]
    supports = set(CAPABILITIES) - {"durable", "fault_injection"}
    deadline = 60

    def create(self, db: Database) -> MemoryCheckpointSaver:
        return MemoryCheckpointSaver(max_value_bytes=LIMIT)

    def max_value_bytes(self) -> int:
        return LIMIT


class TestSqlCheckpoints(CheckpointSuite):
    providers = SQL
    schema = metadata
    long_history = 130
    supports = set(CAPABILITIES)
    deadline = 60

    def create(self, db: Database) -> SqlCheckpointSaver:
        return SqlCheckpointSaver(db.engine, max_value_bytes=LIMIT)

    def max_value_bytes(self) -> int:
        return LIMIT
