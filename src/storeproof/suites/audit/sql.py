"""The audit store for every SQL provider."""

from dataclasses import asdict

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Engine,
    Index,
    Integer,
    MetaData,
    Table,
    select,
)
from sqlalchemy.exc import DBAPIError

from storeproof.suites.audit.contract import Build, Event, check_event, check_page
from storeproof.suites.kit.columns import Instant, Name
from storeproof.suites.kit.errors import Conflict
from storeproof.suites.kit.inputs import MAX_ROWS
from storeproof.suites.kit.names import check_names
from storeproof.suites.kit.packed import Packed
from storeproof.suites.kit.transactions import Transactions, lock_row

MAX_SEQ = 2**63 - 1

metadata = MetaData()

streams = Table(
    "audit_streams",
    metadata,
    Column("stream", Name(), primary_key=True),
    Column("locks", BigInteger, nullable=False),
)

events = Table(
    "audit_events",
    metadata,
    Column("stream", Name(), primary_key=True),
    Column("id", Name(), nullable=False),
    Column("seq", BigInteger, primary_key=True, autoincrement=False),
    Column("at", Instant, nullable=False),
    Column("data", Packed(dict[str, str]), nullable=False),
    Column("prev_hash", Name(64)),
    Column("hash", Name(64), nullable=False),
    Column("schema", Integer, nullable=False),
    # The stream's lock keeps ids unique. InnoDB checks a unique index under gap locks, which could
    # deadlock two streams after `build` has run, when it is too late to start again.
    Index("audit_events_by_id", "stream", "id"),
)


class _Append(Transactions):
    """Starts again after a duplicate key or a deadlock only until `build` is called."""

    built = False

    def is_duplicate(self, error: DBAPIError) -> bool:
        return not self.built and super().is_duplicate(error)

    def is_victim(self, error: DBAPIError) -> bool:
        return not self.built and super().is_victim(error)


class SqlAuditStore:
    def __init__(self, engine: Engine) -> None:
        self._sql = Transactions(engine)

    def append(self, stream: str, build: Build) -> Event:
        check_names(stream=stream)
        transaction = _Append(self._sql.engine)

        def add(connection: Connection) -> Event:
            lock_row(connection, streams, stream=stream)
            head = _head(connection, stream)
            transaction.built = True
            event = check_event(build(head), stream, head)
            if connection.scalar(select(events.c.seq).filter_by(stream=stream, id=event.id)):
                raise Conflict
            connection.execute(events.insert(), asdict(event))
            return event

        return transaction.write(add)

    def head(self, stream: str) -> Event | None:
        check_names(stream=stream)
        return self._sql.read(lambda connection: _head(connection, stream))

    def read(self, stream: str, after: int = 0, limit: int | None = None) -> list[Event]:
        check_page(stream, after, limit)
        query = events.select().where(events.c.stream == stream, events.c.seq > min(after, MAX_SEQ))
        page = query.order_by(events.c.seq).limit(limit and min(limit, MAX_ROWS))
        return self._sql.read(lambda connection: [Event(*row) for row in connection.execute(page)])


def _head(connection: Connection, stream: str) -> Event | None:
    last = events.select().filter_by(stream=stream).order_by(events.c.seq.desc()).limit(1)
    row = connection.execute(last).first()
    return Event(*row) if row else None
