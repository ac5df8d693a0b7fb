"""The shipped user-task stores, enrolled."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any

from storeproof import SQL, Database
from storeproof.suites.kit.cipher import Sealer
from storeproof.suites.kit.raw import dump_tables
from storeproof.suites.user_tasks.guests import sql as guests_sql
from storeproof.suites.user_tasks.guests.memory import MemoryGuestSessions
from storeproof.suites.user_tasks.guests.sql import SqlGuestSessions
from storeproof.suites.user_tasks.guests.suite import GuestSessionsSuite
from storeproof.suites.user_tasks.outbox import sql as outbox_sql
from storeproof.suites.user_tasks.outbox.memory import MemoryInvitationOutbox, Queues
from storeproof.suites.user_tasks.outbox.sql import SqlInvitationOutbox
from storeproof.suites.user_tasks.outbox.suite import InvitationOutboxSuite
from storeproof.suites.user_tasks.repository import sql as repository_sql
from storeproof.suites.user_tasks.repository.documents import DocumentTaskRepository, create_tables
from storeproof.suites.user_tasks.repository.memory import MemoryTaskRepository
from storeproof.suites.user_tasks.repository.sql import SqlTaskRepository
from storeproof.suites.user_tasks.repository.suite import TaskRepositorySuite
from storeproof.suites.user_tasks.services.commands import TaskStores
from storeproof.suites.user_tasks.services.suite import TaskFaultSuite


class TestMemoryTasks(TaskRepositorySuite):
    providers = ["memory"]

    def create(self, db: Database) -> MemoryTaskRepository:
        return MemoryTaskRepository()


class TestSqlTasks(TaskRepositorySuite):
    providers = SQL
    schema = repository_sql.metadata
    long_history = 130

    def create(self, db: Database) -> SqlTaskRepository:
        return SqlTaskRepository(db.engine)


class TestDocumentTasks(TaskRepositorySuite):
    providers = ["sqlite"]
    long_history = 130

    def schema(self, db: Database) -> None:
        create_tables(db.engine)

    def create(self, db: Database) -> DocumentTaskRepository:
        return DocumentTaskRepository(db.engine)


class TestMemoryGuestSessions(GuestSessionsSuite):
    providers = ["memory"]
    supports = {"raw"}

    def create(self, db: Database, ttl: timedelta) -> MemoryGuestSessions:
        return MemoryGuestSessions(ttl, db.shared)

    def dump(self, db: Database) -> Iterable[object]:
        return db.shared.items()


class TestSqlGuestSessions(GuestSessionsSuite):
    providers = SQL
    schema = guests_sql.metadata
    long_history = 130
    supports = {"raw"}

    def create(self, db: Database, ttl: timedelta) -> SqlGuestSessions:
        return SqlGuestSessions(db.engine, ttl)

    def dump(self, db: Database) -> Iterable[object]:
        return dump_tables(db.engine)


class TestMemoryInvitationOutbox(InvitationOutboxSuite):
    providers = ["memory"]
    supports = {"raw"}

    def create(
        self, db: Database, queue: str, retry_delays: Sequence[timedelta], cipher: Sealer
    ) -> MemoryInvitationOutbox:
        storage = db.shared.setdefault("queues", Queues())
        return MemoryInvitationOutbox(queue, retry_delays, cipher, storage)

    def dump(self, db: Database) -> Iterable[object]:
        kept = [entry for queue in db.shared["queues"].held.values() for entry in queue.values()]
        return [value for delivery, sealed in kept for value in (*vars(delivery).values(), sealed)]


class TestSqlInvitationOutbox(InvitationOutboxSuite):
    providers = SQL
    schema = outbox_sql.metadata
    long_history = 130
    supports = {"raw"}

    def create(
        self, db: Database, queue: str, retry_delays: Sequence[timedelta], cipher: Sealer
    ) -> SqlInvitationOutbox:
        return SqlInvitationOutbox(db.engine, queue, retry_delays, cipher)

    def dump(self, db: Database) -> Iterable[object]:
        return dump_tables(db.engine)


class TestMemoryTaskServices(TaskFaultSuite):
    providers = ["memory"]

    def create(self, db: Database, ttl: timedelta, **outbox: Any) -> TaskStores:
        return TaskStores(
            MemoryTaskRepository(), MemoryGuestSessions(ttl), MemoryInvitationOutbox(**outbox)
        )


class TestSqlTaskServices(TaskFaultSuite):
    providers = SQL

    def schema(self, db: Database) -> None:
        for adapter in repository_sql, guests_sql, outbox_sql:
            adapter.metadata.create_all(db.engine)

    def create(self, db: Database, ttl: timedelta, **outbox: Any) -> TaskStores:
        return TaskStores(
            SqlTaskRepository(db.engine),
            SqlGuestSessions(db.engine, ttl),
            SqlInvitationOutbox(db.engine, **outbox),
        )
