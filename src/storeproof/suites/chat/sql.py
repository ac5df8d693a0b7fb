"""The chat memory for every SQL provider."""

from collections.abc import Sequence

from sqlalchemy import BigInteger, Column, Connection, Engine, Index, MetaData, Table, func, select

from storeproof.suites.chat.contract import Message, check_page, own_batch
from storeproof.suites.kit.clock import EPOCH, Now, utc_now
from storeproof.suites.kit.columns import Instant, Name
from storeproof.suites.kit.inputs import MAX_ROWS
from storeproof.suites.kit.names import check_names
from storeproof.suites.kit.packed import Packed
from storeproof.suites.kit.transactions import Transactions, changed, lock_row

metadata = MetaData()

chats = Table(
    "chat_conversations",
    metadata,
    Column("id", Name(), primary_key=True),
    Column("locks", BigInteger, nullable=False),
    Column("appended_at", Instant, nullable=False, default=EPOCH),
    Index("chat_conversations_by_time", "appended_at"),
)

history = Table(
    "chat_messages",
    metadata,
    Column("chat", Name(), primary_key=True),
    Column("position", BigInteger, primary_key=True, autoincrement=False),
    Column("message", Packed(Message), nullable=False),
)


class SqlChat:
    def __init__(self, engine: Engine, clock: Now = utc_now) -> None:
        self._sql = Transactions(engine)
        self._clock = clock

    def append(self, id: str, messages: Sequence[Message]) -> None:
        batch = own_batch(id, messages)

        def add(connection: Connection) -> None:
            lock_row(connection, chats, id=id)
            connection.execute(chats.update().filter_by(id=id).values(appended_at=self._clock()))
            last = connection.scalar(select(func.max(history.c.position)).filter_by(chat=id)) or 0
            numbered = enumerate(batch, int(last) + 1)
            rows = [{"chat": id, "position": n, "message": message} for n, message in numbered]
            connection.execute(history.insert(), rows)

        if batch:
            self._sql.write(add)

    def messages(self, id: str) -> list[Message]:
        check_names(id=id)
        query = select(history.c.message).filter_by(chat=id).order_by(history.c.position)
        return self._sql.read(lambda connection: list(connection.scalars(query)))

    def delete(self, id: str) -> None:
        check_names(id=id)

        def forget(connection: Connection) -> None:
            # With no row there is no lock, and any messages belong to a rival's first append.
            if changed(connection, chats.delete().filter_by(id=id)):
                connection.execute(history.delete().filter_by(chat=id))

        self._sql.write(forget)

    def conversations(self, limit: int, offset: int = 0) -> list[str]:
        check_page(limit, offset)
        query = select(chats.c.id).order_by(chats.c.appended_at.desc(), chats.c.id)
        # SQL Server is given the sum of the two.
        page = query.limit(min(limit, MAX_ROWS // 2)).offset(min(offset, MAX_ROWS // 2))
        return self._sql.read(lambda connection: list(connection.scalars(page)))
