"""The outbox for every SQL provider."""

from dataclasses import asdict
from datetime import datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    Engine,
    Index,
    MetaData,
    Table,
    and_,
    or_,
    select,
)

from storeproof.suites.kit.clock import Now, utc_now
from storeproof.suites.kit.columns import Blob, Instant, Name, Words
from storeproof.suites.kit.errors import Conflict
from storeproof.suites.kit.inputs import MAX_ROWS, check_numbers
from storeproof.suites.kit.names import check_names
from storeproof.suites.kit.rows import Rows
from storeproof.suites.kit.transactions import changed
from storeproof.suites.outbox.contract import Entry, Status
from storeproof.suites.outbox.moves import EVENT_KEY_TAKEN, ID_TAKEN, READY, Claim, Move, Moves

metadata = MetaData()

entries = Table(
    "outbox_entries",
    metadata,
    Column("id", Name(), primary_key=True),
    Column("event_key", Name(), nullable=False, unique=True),
    Column("payload", Blob, nullable=False),
    Column("created_at", Instant, nullable=False),
    Column("status", Name(16), nullable=False),
    Column("attempt", BigInteger, nullable=False),
    Column("claimed_by", Name()),
    Column("claimed_at", Instant),
    Column("claim_expires_at", Instant),
    Column("sent_at", Instant),
    Column("error", Words),
    Index("outbox_entries_by_status", "status", "created_at"),
)


class SqlOutbox(Moves):
    def __init__(self, engine: Engine, clock: Now = utc_now) -> None:
        super().__init__(clock)
        self._rows = Rows(engine, entries, _entry)

    def get(self, id: str) -> Entry | None:
        check_names(id=id)
        return self._rows.get(id)

    def find(self, event_key: str) -> Entry | None:
        check_names(event_key=event_key)
        return next(iter(self._list(entries.c.event_key == event_key, 1)), None)

    def in_status(self, status: Status, limit: int) -> list[Entry]:
        return self._list(entries.c.status == Status(status), limit)

    def lapsed(self, limit: int) -> list[Entry]:
        return self._list(_lapsed(self._clock()), limit)

    def _list(self, where: ColumnElement[bool], limit: int) -> list[Entry]:
        check_numbers(1, limit=limit)
        return self._rows.sql.read(lambda connection: self._oldest(connection, where, limit))

    def _oldest(self, connection: Connection, where: ColumnElement[bool], most: int) -> list[Entry]:
        # One order for every claimer, so that rivals queue for rows instead of deadlocking.
        query = self._rows.select().where(where).order_by(entries.c.created_at, entries.c.id)
        return self._rows.fetch(connection, query.limit(min(most, MAX_ROWS)))

    def _insert(self, entry: Entry) -> None:
        rivals = or_(entries.c.id == entry.id, entries.c.event_key == entry.event_key)

        def insert(connection: Connection) -> None:
            if ids := connection.scalars(select(entries.c.id).where(rivals)).all():
                raise Conflict(ID_TAKEN if entry.id in ids else EVENT_KEY_TAKEN)
            connection.execute(entries.insert(), asdict(entry))

        self._rows.sql.write(insert)

    def _move(self, id: str, move: Move) -> Entry:
        def swap(connection: Connection) -> Entry:
            while True:
                before = self._rows.find(connection, id)
                after = move(before)
                if before and _swapped(connection, before, after):
                    return after

        return self._rows.sql.write(swap)

    def _claim(self, limit: int, claim: Claim) -> list[Entry]:
        def take(connection: Connection) -> list[Entry]:
            now = self._clock()
            eligible = or_(entries.c.status.in_(READY), _lapsed(now))
            claimed: list[Entry] = []
            while len(claimed) < limit:
                found = self._oldest(connection, eligible, limit - len(claimed))
                for before in found:
                    if not _swapped(connection, before, after := claim(before, now)):
                        # A rival has it, and probably the next ones too, so look again.
                        break
                    claimed.append(after)
                else:
                    break
            return claimed

        return self._rows.sql.write(take)


def _entry(status: str, **fields: Any) -> Entry:
    return Entry(status=Status(status), **fields)


def _lapsed(now: datetime) -> ColumnElement[bool]:
    return and_(entries.c.status == Status.SENDING, entries.c.claim_expires_at <= now)


def _swapped(connection: Connection, before: Entry, after: Entry) -> bool:
    """No entry has the same status and attempt twice, so the pair serves as its version."""
    edits = {name: value for name, value in vars(after).items() if value != vars(before)[name]}
    unmoved = entries.update().filter_by(id=before.id, status=before.status, attempt=before.attempt)
    return changed(connection, unmoved.values(edits))
