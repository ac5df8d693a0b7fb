"""The shipped job stores, enrolled."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial

from sqlalchemy import Connection, create_engine

from storeproof import SQL, Database
from storeproof.suites.jobs.memory import MemoryJobStore
from storeproof.suites.jobs.records import History, Limits
from storeproof.suites.jobs.sql import SqlJobStore, metadata
from storeproof.suites.jobs.suite import JobSuite


class TestMemoryJobs(JobSuite):
    providers = ["memory"]
    supports = {"atomic", "feed"}

    def create(self, db: Database, limits: Limits, history: History) -> MemoryJobStore:
        return MemoryJobStore(limits, history)


class TestSqlJobs(JobSuite):
    providers = SQL
    schema = metadata
    long_history = 130
    supports = {"tx", "atomic", "feed", "processes"}
    # A quarter of the default's orders, so that each provider takes well under a minute.
    preemptions = 1

    def create(self, db: Database, limits: Limits, history: History) -> SqlJobStore:
        return SqlJobStore(db.engine, limits, history)

    def transaction(self, db: Database, store: SqlJobStore) -> AbstractContextManager[Connection]:
        return db.engine.begin()

    def process_factory(self, db: Database) -> Callable[..., Iterator[SqlJobStore]]:
        return partial(_connect, db.url)


def _connect(url: str, limits: Limits, history: History) -> Iterator[SqlJobStore]:
    engine = create_engine(url)
    yield SqlJobStore(engine, limits, history)
    engine.dispose()
