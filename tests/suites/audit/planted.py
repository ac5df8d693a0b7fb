import contextlib
import threading
from dataclasses import asdict, replace

from sqlalchemy.exc import OperationalError

from storeproof.suites.audit import AuditSuite, check_event, hash_of
from storeproof.suites.audit.memory import MemoryAuditStore
from storeproof.suites.audit.sql import SqlAuditStore, events, metadata


class Planted(AuditSuite):
    providers = ["memory"]

    def create(self, db):
        return self.Store()


class PlantedInSql(AuditSuite):
    providers = ["sqlite"]
    schema = metadata
    supports = {"interleave", "crash"}

    def create(self, db):
        return self.Store(db.engine)


class TestChainForksUnderLoad(Planted):
    caught_by = ["AUDIT-08"]

    class Store(MemoryAuditStore):
        both_read = threading.Barrier(2)

        def append(self, stream, build):
            head = self.head(stream)
            # Stands for the round trip between a real store's read and its write.
            with contextlib.suppress(threading.BrokenBarrierError):
                self.both_read.wait(10)
            self.both_read.abort()
            event = check_event(build(head), stream, head)
            self._streams.setdefault(stream, []).append(event)
            return event


class TestBuildRetriedAfterACollision(PlantedInSql):
    caught_by = ["AUDIT-08-ORDERS"]

    class Store(SqlAuditStore):
        def append(self, stream, build):
            while True:
                head = self.head(stream)
                event = check_event(build(head), stream, head)
                with contextlib.suppress(ValueError):
                    return super().append(stream, lambda _, event=event: event)


class TestDataWrittenAfterTheCommit(PlantedInSql):
    caught_by = ["AUDIT-05-CRASH"]

    class Store(SqlAuditStore):
        def append(self, stream, build):
            event = build(self.head(stream))
            bare = events.insert().values(asdict(replace(event, data={})))
            rest = events.update().filter_by(seq=event.seq).values(data=event.data)
            self._sql.write(lambda connection: connection.execute(bare))
            self._sql.write(lambda connection: connection.execute(rest))
            return event


class TestHashTrusted(Planted):
    caught_by = ["AUDIT-03"]

    class Store(MemoryAuditStore):
        def append(self, stream, build):
            built = build(self.head(stream))
            super().append(stream, lambda _: replace(built, hash=hash_of(built)))
            self._streams[stream][-1] = built
            return built


class TestOneReasonForEveryRule(Planted):
    caught_by = ["AUDIT-03"]

    class Store(MemoryAuditStore):
        def append(self, stream, build):
            try:
                return super().append(stream, build)
            except ValueError:
                raise ValueError("bad event") from None


class TestInclusiveCursor(Planted):
    caught_by = ["AUDIT-07"]

    class Store(MemoryAuditStore):
        def read(self, stream, after=0, limit=None):
            return super().read(stream, after - 1 if after > 0 else after, limit)


class TestBuildRetriedAfterARefusal(Planted):
    caught_by = ["AUDIT-01", "AUDIT-05"]

    class Store(MemoryAuditStore):
        def append(self, stream, build):
            with contextlib.suppress(ValueError):
                return super().append(stream, build)
            return super().append(stream, build)


class TestBuildRetriedAfterItsOwnDatabaseError(Planted):
    caught_by = ["AUDIT-05"]

    class Store(MemoryAuditStore):
        def append(self, stream, build):
            with contextlib.suppress(OperationalError):
                return super().append(stream, build)
            return super().append(stream, build)


class TestCallersMappingRetained(Planted):
    caught_by = ["AUDIT-06"]

    class Store(MemoryAuditStore):
        def append(self, stream, build):
            built = build(self.head(stream))
            copy = super().append(stream, lambda _: built)
            self._streams[stream][-1] = built
            return copy


class TestStreamsIgnoreCase(Planted):
    caught_by = ["AUDIT-02"]

    class Store(MemoryAuditStore):
        def read(self, stream, after=0, limit=None):
            return super().read(stream.lower(), after, limit)


class TestIdsUniqueAcrossStreams(Planted):
    caught_by = ["AUDIT-04"]

    class Store(MemoryAuditStore):
        def append(self, stream, build):
            self._ids |= {(stream, id) for _, id in self._ids}
            return super().append(stream, build)


class TestIdCheckedAgainstTheLastThousand(Planted):
    caught_by = ["AUDIT-04-FAR"]

    class Store(MemoryAuditStore):
        def append(self, stream, build):
            for old in self._streams.get(stream, [])[-1001:-1000]:
                self._ids.discard((stream, old.id))
            return super().append(stream, build)
