"""LangGraph's own savers, unmodified, with each divergence declared."""

import sqlite3

import psycopg
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from storeproof import KnownFailure
from storeproof.suites.checkpoints import Blocked, CheckpointSuite

# Claiming what a saver lacks, with a known failure, shows the difference in the matrix.
COMMON = {
    "atomic_writes",
    "config_metadata",
    "delta",
    "legacy_writes",
    "list_all",
    "nested_filter",
    "reentrant",
}


def known(clause, reason, raises=AssertionError, case=None):
    return KnownFailure(f"CKPT-{clause}", reason=reason, raises=raises, case=case)


NO_NAMESPACE = known("GET-03", "a read by id hands back the caller's config, without checkpoint_ns")


class TestInMemorySaver(CheckpointSuite):
    providers = ["memory"]
    supports = COMMON | {"sync", "async"}
    deadline = 60
    known_failures = [
        NO_NAMESPACE,
        known("LIST-02", "lists one namespace after another"),
        known("FAIL-02", "keeps the writes ahead of one that cannot be serialised"),
        known("CONC-02", "a listing breaks when another call adds a key", RuntimeError),
    ]

    def create(self, db):
        return InMemorySaver()


def shared_failures(api):
    return [
        known("CONC-02", "holds its lock while a listing is half read", Blocked),
        known("WRITE-04", "keeps the earlier one if the batch is mixed", case=f"{api}-mixed"),
    ]


def sqlite_failures(api):
    return [
        *shared_failures(api),
        NO_NAMESPACE,
        known("FILT-02", "compares JSON as text", case=f"{api}-spelling"),
        known("FILT-03", "reads a dot in a key as a path"),
        known(
            "ID-03",
            "takes a UUID as thread id, but cannot list it",
            sqlite3.ProgrammingError,
            f"{api}-non-string",
        ),
    ]


def postgres_failures(api):
    inline = "keeps primitives in JSONB, which"
    return [
        *shared_failures(api),
        known("FAIL-01", "keeps the values when the metadata is refused", case=f"{api}-metadata"),
        known("FILT-02", "matches by containment", case=f"{api}-containment"),
        known("META-02", "drops `writes`, by design"),
        known("VAL-03", "a backslash in a channel's name breaks reads", psycopg.DataError),
        known(
            "ID-03",
            "takes an integer as thread id, but cannot read it",
            psycopg.errors.UndefinedFunction,
            f"{api}-non-string",
        ),
        *(
            known("VAL-01", f"{inline} loses enums, -0.0 and large floats", case=f"{api}-{kind}")
            for kind in ("enums", "numbers")
        ),
        *(
            known("VAL-02", f"{inline} refuses NUL and NaN", psycopg.DataError, f"{api}-{kind}")
            for kind in ("nul", "non-finite")
        ),
    ]


class OnDatabase(CheckpointSuite):
    deadline = 60
    # These savers block for good during a listing, so a longer wait would show nothing more.
    reentrant_deadline = 0.2
    long_history = 130


class TestSqliteSaver(OnDatabase):
    providers = ["sqlite"]
    supports = COMMON | {"sync", "durable"}
    known_failures = sqlite_failures("sync")

    def create(self, db):
        with SqliteSaver.from_conn_string(db.dsn) as saver:
            yield saver


class TestAsyncSqliteSaver(OnDatabase):
    providers = ["sqlite"]
    supports = COMMON | {"async", "durable"}
    known_failures = [
        *sqlite_failures("async"),
        known("DEL-01", "as a first call, finds no tables", sqlite3.OperationalError),
    ]

    async def create(self, db):
        async with AsyncSqliteSaver.from_conn_string(db.dsn) as saver:
            yield saver


def postgres_tables(db):
    with PostgresSaver.from_conn_string(db.dsn) as saver:
        saver.setup()


class TestPostgresSaver(OnDatabase):
    providers = ["postgres"]
    schema = postgres_tables
    supports = COMMON | {"sync", "durable", "prune"}
    known_failures = postgres_failures("sync")

    def create(self, db):
        with PostgresSaver.from_conn_string(db.dsn) as saver:
            yield saver


class TestAsyncPostgresSaver(OnDatabase):
    providers = ["postgres"]
    schema = postgres_tables
    supports = COMMON | {"async", "durable", "prune"}
    known_failures = postgres_failures("async")

    async def create(self, db):
        async with AsyncPostgresSaver.from_conn_string(db.dsn) as saver:
            yield saver
