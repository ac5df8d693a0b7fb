import contextlib
import threading
from dataclasses import asdict, replace

from storeproof.suites.kit.clock import TICK
from storeproof.suites.leases import Conflict, Lease, LeaseSuite
from storeproof.suites.leases.contract import new_token
from storeproof.suites.leases.memory import MemoryLeaseStore
from storeproof.suites.leases.sql import SqlLeaseStore, leases, metadata


class Planted(LeaseSuite):
    providers = ["memory"]

    def create(self, db, clock):
        return self.Store(clock)


class TestReleaseChecksOnlyTheOwner(Planted):
    caught_by = ["LEASE-01", "LEASE-04", "LEASE-10"]

    class Store(MemoryLeaseStore):
        def release(self, lease):
            live = self.current(lease.key)
            super().release(live if live and live.owner == lease.owner else lease)


class TestRenewalAddsToTheOldExpiry(Planted):
    caught_by = ["LEASE-05", "LEASE-10"]

    class Store(MemoryLeaseStore):
        def renew(self, lease, ttl, progress=None):
            if live := self.current(lease.key):
                ttl += live.expires_at - self._clock()
            return super().renew(lease, ttl, progress)


class TestStillLiveAtTheDeadline(Planted):
    caught_by = ["LEASE-03", "LEASE-10"]

    class Store(MemoryLeaseStore):
        def current(self, key):
            lease = self._leases.get(key)
            return lease if lease and self._clock() - TICK < lease.expires_at else None


class TestRenewEchoesTheHandle(Planted):
    caught_by = ["LEASE-06"]

    class Store(MemoryLeaseStore):
        def renew(self, lease, ttl, progress=None):
            renewed = super().renew(lease, ttl, progress)
            return replace(lease, expires_at=renewed.expires_at, progress=progress)


class TestUnguardedTakeover(Planted):
    caught_by = ["LEASE-07"]

    class Store(MemoryLeaseStore):
        def __init__(self, clock):
            super().__init__(clock)
            self._both_checked = threading.Barrier(2)

        def acquire(self, key, owner, ttl, progress=None):
            if key not in self._leases:
                return super().acquire(key, owner, ttl, progress)
            if self.current(key):
                raise Conflict
            # Stands for the round trip between a real store's check and its write.
            with contextlib.suppress(threading.BrokenBarrierError):
                self._both_checked.wait(2)
            now = self._clock()
            lease = self._leases[key] = Lease(key, owner, new_token(), now, now + ttl, progress)
            return lease


class PlantedInSql(LeaseSuite):
    providers = ["sqlite"]
    schema = metadata
    supports = {"interleave", "crash"}

    def create(self, db, clock):
        return self.Store(db.engine, clock)


class Careless(SqlLeaseStore):
    def send(self, *statements):
        with self._sql.engine.begin() as connection:
            for statement in statements:
                connection.execute(statement)

    def put(self, lease):
        self.send(leases.delete().filter_by(key=lease.key), leases.insert().values(asdict(lease)))
        return lease

    def holds(self, lease):
        live = self.current(lease.key)
        return live is not None and live.token == lease.token


class TestUnguardedSqlTakeover(PlantedInSql):
    caught_by = ["LEASE-07-ORDERS", "LEASE-08-ORDERS"]

    class Store(Careless):
        def acquire(self, key, owner, ttl, progress=None):
            now = self._clock()
            if self.current(key):
                raise Conflict
            return self.put(Lease(key, owner, new_token(), now, now + ttl, progress))


class TestReleaseChecksThenDeletes(PlantedInSql):
    caught_by = ["LEASE-08-ORDERS"]

    class Store(Careless):
        def release(self, lease):
            if not self.holds(lease):
                return super().release(lease)
            self.send(leases.delete().filter_by(key=lease.key))


class TestRenewalChecksThenWrites(PlantedInSql):
    caught_by = ["LEASE-08-ORDERS", "LEASE-09-ORDERS"]

    class Store(Careless):
        def renew(self, lease, ttl, progress=None):
            if not self.holds(lease):
                raise Conflict
            return self.put(replace(lease, expires_at=self._clock() + ttl, progress=progress))


class TestProgressIsWrittenAfterTheLease(PlantedInSql):
    caught_by = ["LEASE-02-CRASH"]

    class Store(Careless):
        def acquire(self, key, owner, ttl, progress=None):
            return self.renew(super().acquire(key, owner, ttl), ttl, progress)


class TestRenewalDeletesThenInserts(PlantedInSql):
    caught_by = ["LEASE-05-CRASH"]

    class Store(Careless):
        def renew(self, lease, ttl, progress=None):
            self.release(lease)
            return self.put(replace(lease, expires_at=self._clock() + ttl, progress=progress))


class TestReleaseDisownsThenDeletes(PlantedInSql):
    caught_by = ["LEASE-01-CRASH"]

    class Store(Careless):
        def release(self, lease):
            self.send(leases.update().filter_by(token=lease.token).values(owner="nobody"))
            super().release(replace(lease, owner="nobody"))


class TestNoLockAtAll(Planted):
    caught_by = ["LEASE-07"]

    class Store(MemoryLeaseStore):
        def __init__(self, clock):
            super().__init__(clock)
            self.lock = contextlib.nullcontext()


class TestTokensComeRoundAgain(Planted):
    caught_by = ["LEASE-04-FAR"]

    class Store(MemoryLeaseStore):
        issued = 0

        def acquire(self, key, owner, ttl, progress=None):
            lease = super().acquire(key, owner, ttl, progress)
            self.issued += 1
            self._leases[key] = replace(lease, token=str(self.issued % 256))
            return self._leases[key]
