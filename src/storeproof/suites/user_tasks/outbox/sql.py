"""The invitation outbox for every SQL provider."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Engine,
    Index,
    Integer,
    MetaData,
    Table,
    select,
)

from storeproof.suites.kit.cipher import Sealer
from storeproof.suites.kit.columns import Blob, Instant
from storeproof.suites.kit.errors import Unreadable
from storeproof.suites.kit.inputs import check_times
from storeproof.suites.kit.secret import Secret
from storeproof.suites.kit.transactions import Transactions, changed, in_chunks
from storeproof.suites.user_tasks.columns import KEY, NAME
from storeproof.suites.user_tasks.hashes import key_of
from storeproof.suites.user_tasks.outbox.contract import check_listing, check_options
from storeproof.suites.user_tasks.records import Delivery

metadata = MetaData()

outbox = Table(
    "invitation_outbox",
    metadata,
    Column("delivery", KEY, primary_key=True),
    Column("queue", NAME, nullable=False),
    Column("id", NAME, nullable=False),
    Column("tenant", NAME, nullable=False),
    Column("task_id", NAME, nullable=False),
    Column("invitation_id", NAME, nullable=False),
    Column("recipient", NAME, nullable=False),
    Column("not_before", Instant, nullable=False),
    Column("expires_at", Instant, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("sealed_token", Blob, nullable=False),
    Index("invitation_outbox_by_time", "queue", "not_before"),
)
_COPIED = [c.name for c in outbox.c if c.name not in ("delivery", "queue", "sealed_token")]


class SqlInvitationOutbox:
    def __init__(
        self, engine: Engine, queue: str, retry_delays: Sequence[timedelta], cipher: Sealer
    ) -> None:
        self._delays = tuple(retry_delays)
        check_options(queue, self._delays, cipher)
        self._sql = Transactions(engine)
        self._queue = queue
        self._cipher = cipher

    def enqueue(self, delivery: Delivery) -> None:
        row = {name: getattr(delivery, name) for name in _COPIED} | {
            "delivery": key_of(self._queue, delivery.id),
            "queue": self._queue,
            "sealed_token": self._cipher.seal(delivery.id, Secret(delivery.token.encode())),
        }

        def insert(connection: Connection) -> None:
            if connection.scalar(select(outbox.c.attempts).where(self._is(delivery.id))) is None:
                connection.execute(outbox.insert(), row)

        self._sql.write(insert)

    def due(self, now: datetime, limit: int) -> Sequence[Delivery]:
        check_listing(now, limit)
        ours = outbox.c.queue == self._queue
        ready = outbox.select().where(ours, outbox.c.not_before <= now, outbox.c.expires_at > now)
        first = ready.order_by(outbox.c.not_before, outbox.c.id).limit(limit)

        def listing(connection: Connection) -> list[Delivery]:
            connection.execute(outbox.delete().where(ours, outbox.c.expires_at <= now))
            while True:
                listed, unreadable = [], []
                for row in connection.execute(first).mappings().all():
                    try:
                        token = self._cipher.open(row["id"], row["sealed_token"]).expose().decode()
                    except Unreadable:
                        unreadable.append(row["delivery"])
                    else:
                        listed.append(Delivery(token=token, **{n: row[n] for n in _COPIED}))
                if not unreadable:
                    return listed
                for some in in_chunks(unreadable):
                    connection.execute(outbox.delete().where(outbox.c.delivery.in_(some)))

        return self._sql.write(listing)

    def complete(self, id: str) -> None:
        self._sql.write(lambda connection: connection.execute(outbox.delete().where(self._is(id))))

    def defer(self, id: str, now: datetime) -> None:
        check_times(now=now)
        held = self._is(id)

        def postpone(connection: Connection) -> None:
            # Counting first locks the row, so that a rival deferral waits and takes the next delay.
            if changed(
                connection, outbox.update().where(held).values(attempts=outbox.c.attempts + 1)
            ):
                attempts = connection.execute(select(outbox.c.attempts).where(held)).scalar_one()
                if attempts > len(self._delays):
                    connection.execute(outbox.delete().where(held))
                else:
                    later = now.astimezone(UTC) + self._delays[attempts - 1]
                    connection.execute(outbox.update().where(held).values(not_before=later))

        self._sql.write(postpone)

    def _is(self, id: str) -> ColumnElement[bool]:
        return outbox.c.delivery == key_of(self._queue, id)
