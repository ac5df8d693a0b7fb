import contextlib
import threading
from dataclasses import replace

from storeproof.suites.chat import ChatSuite
from storeproof.suites.chat.memory import MemoryChat
from storeproof.suites.chat.sql import SqlChat, chats, history, metadata


class Planted(ChatSuite):
    providers = ["memory"]

    def create(self, db, clock):
        return self.Store(clock)


class PlantedInSql(ChatSuite):
    providers = ["sqlite"]
    schema = metadata
    supports = {"interleave", "crash"}

    def create(self, db, clock):
        return self.Store(db.engine, clock)


def meet(barrier):
    """Stands for the round trip between a real store's read and its write."""
    if threading.current_thread() is not threading.main_thread():
        with contextlib.suppress(threading.BrokenBarrierError):
            barrier.wait(10)
        barrier.abort()


class TestCommitPerMessage(PlantedInSql):
    caught_by = ["CHAT-07-ORDERS", "CHAT-08-ORDERS", "CHAT-09", "CHAT-09-CRASH"]

    class Store(SqlChat):
        def append(self, id, messages):
            for message in messages:
                super().append(id, [message])


class TestPositionCollisionNotRetried(PlantedInSql):
    caught_by = ["CHAT-07"]
    fails_with = ["IntegrityError"]

    class Store(SqlChat):
        both_read = threading.Barrier(2)

        def append(self, id, messages):
            numbered = enumerate(messages, len(self.messages(id)))
            rows = [{"chat": id, "position": n, "message": message} for n, message in numbered]
            if rows:
                meet(self.both_read)
                with self._sql.engine.begin() as connection:
                    connection.execute(
                        chats.insert().prefix_with("OR IGNORE").values(id=id, locks=0)
                    )
                    connection.execute(history.insert(), rows)


class TestLockHeldPerStoreObjectOnly(ChatSuite):
    # On memory, every handle would be the same object.
    providers = ["files"]
    caught_by = ["CHAT-07"]

    class Store(MemoryChat):
        both_read = threading.Barrier(2)

        def append(self, id, messages):
            with self._lock:
                longer = self.messages(id) + list(messages)
                meet(self.both_read)
                self._histories[id], self._appended_at[id] = longer, self._clock()

    def create(self, db, clock):
        store = self.Store(clock)
        store._histories = db.shared.setdefault("histories", {})
        store._appended_at = db.shared.setdefault("appended at", {})
        return store


class TestDeleteOnlyUnlists(Planted):
    caught_by = ["CHAT-05", "CHAT-08"]

    class Store(MemoryChat):
        def delete(self, id):
            with self._lock:
                self._appended_at.pop(id, None)


class TestListingByCreationTime(Planted):
    caught_by = ["CHAT-06"]

    class Store(MemoryChat):
        def append(self, id, messages):
            created = dict(self._appended_at)
            super().append(id, messages)
            self._appended_at.update(created)


class TestMediaTypeLost(Planted):
    caught_by = ["CHAT-02"]

    class Store(MemoryChat):
        def messages(self, id):
            return [
                replace(one, parts=tuple(replace(part, media_type=None) for part in one.parts))
                if one.parts
                else one
                for one in super().messages(id)
            ]


class TestRepeatsDropped(Planted):
    caught_by = ["CHAT-01"]

    class Store(MemoryChat):
        def append(self, id, messages):
            super().append(id, [one for one in messages if one not in self.messages(id)])


class TestAnEmptyBatchPromotes(Planted):
    caught_by = ["CHAT-03"]

    class Store(MemoryChat):
        def append(self, id, messages):
            super().append(id, messages)
            if id in self._appended_at:
                self._appended_at[id] = self._clock()


class TestTheLiveListIsReturned(Planted):
    caught_by = ["CHAT-04"]

    class Store(MemoryChat):
        def messages(self, id):
            return super().messages(id) and self._histories[id]


class TestAConversationTakesThePlaceOfTheIndex(Planted):
    caught_by = ["CHAT-06"]

    class Store(MemoryChat):
        def append(self, id, messages):
            if id == "conversations":
                self._appended_at.clear()
            super().append(id, messages)
