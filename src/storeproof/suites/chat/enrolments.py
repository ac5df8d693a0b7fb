"""The shipped chat memories, enrolled."""

from storeproof import SQL, Database
from storeproof.suites.chat.memory import MemoryChat
from storeproof.suites.chat.sql import SqlChat, metadata
from storeproof.suites.chat.suite import ChatSuite
from storeproof.suites.kit.clock import Now


class TestMemoryChat(ChatSuite):
    providers = ["memory"]

    def create(self, db: Database, clock: Now) -> MemoryChat:
        return MemoryChat(clock)


class TestSqlChat(ChatSuite):
    providers = SQL
    schema = metadata
    long_history = 130

    def create(self, db: Database, clock: Now) -> SqlChat:
        return SqlChat(db.engine, clock)
