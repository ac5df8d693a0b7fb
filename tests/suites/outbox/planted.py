import contextlib
import threading
from dataclasses import asdict, replace

from storeproof.suites.kit.clock import TICK
from storeproof.suites.outbox import Conflict, OutboxSuite, Status
from storeproof.suites.outbox.memory import MemoryOutbox
from storeproof.suites.outbox.moves import EVENT_KEY_TAKEN, ID_TAKEN
from storeproof.suites.outbox.sql import SqlOutbox, entries, metadata


class Planted(OutboxSuite):
    providers = ["memory"]

    def create(self, db, clock):
        return self.Store(clock)


class PlantedInSql(OutboxSuite):
    providers = ["sqlite"]
    schema = metadata
    supports = {"interleave", "crash"}

    def create(self, db, clock):
        return self.Store(db.engine, clock)


class CheckThenWrite:
    """Holds no lock between what it reads and what it writes."""

    def _insert(self, entry):
        if self.get(entry.id):
            raise Conflict(ID_TAKEN)
        if self.find(entry.event_key):
            raise Conflict(EVENT_KEY_TAKEN)
        self.write([entry])

    def _move(self, id, move):
        return self.write([move(self.get(id))])[0]

    def _claim(self, limit, claim):
        ready = self.in_status(Status.PENDING, limit) + self.in_status(Status.RETRYABLE, limit)
        eligible = (ready + self.lapsed(limit))[:limit]
        return self.write([claim(entry, self._clock()) for entry in eligible])


class TestDoubleClaimAndOtherUnguardedWrites(Planted):
    caught_by = ["OUTBOX-09", "OUTBOX-10", "OUTBOX-11", "OUTBOX-12"]

    class Store(CheckThenWrite, MemoryOutbox):
        def __init__(self, clock):
            super().__init__(clock)
            self._both_read = threading.Barrier(2)

        def write(self, changed):
            # Stands for the round trip between a real store's read and its write.
            if threading.current_thread() is not threading.main_thread():
                with contextlib.suppress(threading.BrokenBarrierError):
                    self._both_read.wait(10)
                self._both_read.abort()
            for entry in changed:
                self._entries[entry.id], self._ids[entry.event_key] = entry, entry.id
            return changed


class TestUnguardedWritesInSql(PlantedInSql):
    caught_by = ["OUTBOX-09-ORDERS", "OUTBOX-10-ORDERS", "OUTBOX-11-ORDERS", "OUTBOX-12-ORDERS"]
    caught_by += ["OUTBOX-06-CRASH"]

    class Store(CheckThenWrite, SqlOutbox):
        def write(self, changed):
            for entry in changed:
                with self._rows.sql.engine.begin() as connection:
                    connection.execute(entries.insert().prefix_with("OR REPLACE"), asdict(entry))
            return changed


class TestReadyAfterTheCommit(PlantedInSql):
    caught_by = ["OUTBOX-02-CRASH"]

    class Store(SqlOutbox):
        def add(self, id, event_key, payload, ready=False):
            staged = super().add(id, event_key, payload)
            return self.mark_ready(id) if ready else staged


class TestAttemptUnchecked(Planted):
    caught_by = ["OUTBOX-03", "OUTBOX-07", "OUTBOX-13"]

    class Store(MemoryOutbox):
        def mark_sent(self, id, attempt):
            return super().mark_sent(id, held.attempt if (held := self.get(id)) else 0)

        def fail(self, id, attempt, error, retry=True):
            return super().fail(id, held.attempt if (held := self.get(id)) else 0, error, retry)


class TestStagedEntriesClaimed(Planted):
    caught_by = ["OUTBOX-03", "OUTBOX-08", "OUTBOX-13"]

    class Store(MemoryOutbox):
        def _claim(self, limit, claim):
            for entry in self.in_status(Status.STAGED, limit):
                self.mark_ready(entry.id)
            return super()._claim(limit, claim)


class TestErrorSurvivesARetry(Planted):
    caught_by = ["OUTBOX-01", "OUTBOX-04", "OUTBOX-13"]

    class Store(MemoryOutbox):
        def _claim(self, limit, claim):
            return super()._claim(limit, lambda old, now: replace(claim(old, now), error=old.error))


class TestOrphanAfterADuplicateKey(Planted):
    caught_by = ["OUTBOX-02", "OUTBOX-09"]

    class Store(MemoryOutbox):
        def _insert(self, entry):
            try:
                super()._insert(entry)
            except Conflict:
                self._entries.setdefault(entry.id, entry)
                raise


class TestFinishingForgetsTheClaimant(Planted):
    caught_by = ["OUTBOX-05"]

    class Store(MemoryOutbox):
        def _move(self, id, move):
            return super()._move(id, lambda entry: replace(move(entry), claimed_by=None))


class TestNotListedAsLapsedAtTheDeadline(Planted):
    caught_by = ["OUTBOX-06"]

    class Store(MemoryOutbox):
        def lapsed(self, limit):
            late = self._clock() - TICK
            return [entry for entry in super().lapsed(limit) if entry.claim_expires_at <= late]


class TestErrorCutAtNul(Planted):
    caught_by = ["OUTBOX-01"]

    class Store(MemoryOutbox):
        def fail(self, id, attempt, error, retry=True):
            return super().fail(id, attempt, error.partition("\0")[0], retry)


class TestNulRefusedAfterTheMove(Planted):
    caught_by = ["OUTBOX-01"]

    class Store(MemoryOutbox):
        def fail(self, id, attempt, error, retry=True):
            failed = super().fail(id, attempt, error, retry)
            if "\0" in error:
                raise ValueError("error must not hold NUL")
            return failed
