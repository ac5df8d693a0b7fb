"""The SQL job store's tables.

A job's row holds the whole record, so that one statement reads it consistently. `job_tags` and
`job_edges` only index it. They and `job_entries` refer to a job by `seq`, which is never used
again, and have no foreign keys, whose checks would take locks out of order.
"""

from uuid import UUID

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Enum,
    Identity,
    Index,
    Integer,
    MetaData,
    Table,
    TypeDecorator,
)

from storeproof.suites.jobs.records import Cause, State
from storeproof.suites.kit.columns import Blob, Instant, Name, Words

MAX_CHARACTERS = 128

_NAME = Name(4 * MAX_CHARACTERS)
_STATE = Enum(State, native_enum=False)
# SQLite numbers a primary key only if its type is spelled INTEGER.
_SERIAL = BigInteger().with_variant(Integer, "sqlite")


class _Id(TypeDecorator[UUID]):
    """As hex digits. MariaDB's own UUID type refuses some 128-bit values."""

    impl = Name(32)
    cache_ok = True

    def process_bind_param(self, value: UUID | None, dialect: Dialect) -> str | None:
        return None if value is None else value.hex

    def process_result_value(self, value: str | None, dialect: Dialect) -> UUID | None:
        return None if value is None else UUID(value)


class _Names(TypeDecorator[frozenset[str]]):
    """Joined by NUL, which no name holds."""

    impl = Blob
    cache_ok = True

    def process_bind_param(self, value: frozenset[str] | None, dialect: Dialect) -> bytes:
        return "\0".join(sorted(value or ())).encode()

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> frozenset[str]:
        return frozenset(value.decode().split("\0") if value else ())


class _Ids(TypeDecorator[frozenset[UUID]]):
    impl = Blob
    cache_ok = True

    def process_bind_param(self, value: frozenset[UUID] | None, dialect: Dialect) -> bytes:
        return b" ".join(id.hex.encode() for id in sorted(value or ()))

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> frozenset[UUID]:
        return frozenset(map(UUID, (value or b"").decode().split()))


metadata = MetaData()

jobs = Table(
    "jobs",
    metadata,
    Column("seq", _SERIAL, Identity(), primary_key=True),
    Column("id", _Id, nullable=False, unique=True),
    Column("version", BigInteger, nullable=False),
    Column("logged", BigInteger, nullable=False),
    Column("kind", _NAME, nullable=False),
    Column("queue", _NAME, nullable=False),
    Column("due", Instant, nullable=False),
    Column("always", Boolean, nullable=False),
    Column("state", _STATE, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("worker", _NAME),
    Column("lease_until", Instant),
    Column("cancel_wanted", Boolean, nullable=False),
    Column("schedule", _NAME),
    Column("ended_at", Instant),
    Column("cause", Enum(Cause, native_enum=False)),
    Column("tags", _Names, nullable=False),
    Column("waiting_on", _Ids, nullable=False),
    Column("payload", Blob, nullable=False),
    Column("output", Blob),
    Index("jobs_to_claim", "queue", "state", "due", "seq"),
    Index("jobs_to_purge", "ended_at", "seq"),
    sqlite_autoincrement=True,
)

job_tags = Table(
    "job_tags",
    metadata,
    Column("job", BigInteger, primary_key=True, autoincrement=False),
    Column("tag", _NAME, primary_key=True),
    Index("job_tags_by_tag", "tag", "job"),
)

job_edges = Table(
    "job_edges",
    metadata,
    Column("parent", BigInteger, primary_key=True, autoincrement=False),
    Column("child", BigInteger, primary_key=True, autoincrement=False),
    Index("job_edges_by_child", "child"),
)

job_entries = Table(
    "job_entries",
    metadata,
    Column("id", _SERIAL, Identity(), primary_key=True),
    Column("job", BigInteger, nullable=False),
    Column("entry_index", BigInteger, nullable=False),
    Column("logged_at", Instant, nullable=False),
    Column("state", _STATE, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("feed_position", BigInteger),
    Column("detail", Words),
    Index("job_entries_by_job", "job", "entry_index"),
    Index("job_entries_by_position", "feed_position", "id"),
)

job_queues = Table(
    "job_queues",
    metadata,
    Column("queue", _NAME, primary_key=True),
    Column("locks", BigInteger, nullable=False),
    Column("paused", Boolean, nullable=False, default=False),
    Column("cap", BigInteger),
)

job_schedules = Table(
    "job_schedules",
    metadata,
    Column("name", _NAME, primary_key=True),
    Column("spec", _NAME, nullable=False),
    Column("kind", _NAME, nullable=False),
    Column("queue", _NAME, nullable=False),
    Column("minted_to", Instant, nullable=False),
    Column("payload", Blob, nullable=False),
)

job_observers = Table(
    "job_observers",
    metadata,
    Column("observer", _NAME, primary_key=True),
    Column("locks", BigInteger, nullable=False),
    Column("acked", BigInteger, nullable=False, default=0),
    Column("handed", BigInteger),
    Column("worker", _NAME),
    Column("lease_until", Instant),
)

job_feed = Table(
    "job_feed",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("locks", BigInteger, nullable=False),
    Column("last_position", BigInteger, nullable=False, default=0),
)
