"""Faults in a store's rules, planted in the reference."""

import threading
from dataclasses import replace

from storeproof.suites.jobs import FINAL, Cause, History, JobSuite, State
from storeproof.suites.jobs.checks import Policy
from storeproof.suites.jobs.clauses.concurrent.races import WORKERS
from storeproof.suites.jobs.memory import MemoryJobStore
from storeproof.suites.jobs.memory_jobs import Jobs
from storeproof.suites.kit.clock import TICK


class Planted(JobSuite):
    providers = ["memory"]
    supports = {"atomic", "feed"}
    Store = MemoryJobStore
    Jobs = Jobs

    def create(self, db, limits, history):
        store = self.Store(limits, history)
        store._jobs = self.Jobs(store._policy)
        return store


class TestDuplicateEnqueueOverwrites(Planted):
    caught_by = ["JOB-ENQ-04", "JOB-MODEL-01"]

    class Store(MemoryJobStore):
        def enqueue(self, job, now, tx=None):
            if not (added := super().enqueue(job, now, tx)):
                self._jobs.by_id[job.id] = replace(self.get(job.id), payload=job.payload)
            return added


class TestOversizedPayloadIsClipped(Planted):
    caught_by = ["JOB-ENQ-06"]

    class Store(MemoryJobStore):
        def enqueue(self, job, now, tx=None):
            clipped = replace(job, payload=job.payload[: self._policy.limits.payload])
            return super().enqueue(clipped, now, tx)


class TestClaimTestsDueBeforeNow(Planted):
    caught_by = ["JOB-CLAIM-01", "JOB-MODEL-01"]

    class Store(MemoryJobStore):
        def _claimable(self, queues, now):
            return super()._claimable(queues, now - TICK)


class Unlocked(MemoryJobStore):
    """Picks jobs, and only then takes the lock."""

    def __init__(self, *options):
        super().__init__(*options)
        self._all_picked = threading.Barrier(len(WORKERS))
        self._picked = threading.local()

    def claim(self, worker, queues, limit, lease, now):
        self._picked.jobs = super()._claimable(queues, now)
        # Stands for the round trip between a real store's read and its write.
        if threading.current_thread() is not threading.main_thread():
            self._all_picked.wait()
        return super().claim(worker, queues, limit, lease, now)


class TestClaimSelectsThenUpdatesInARace(Planted):
    caught_by = ["JOB-CLAIM-10"]

    class Store(Unlocked):
        def _claimable(self, queues, now):
            return self._picked.jobs


class TestCapIsCheckedOutsideTheLockInARace(Planted):
    caught_by = ["JOB-QUEUE-10"]

    class Store(Unlocked):
        def _claimable(self, queues, now):
            return self._where(state=State.PENDING)[: len(self._picked.jobs)]


class TestClaimSortsByDueAcrossQueues(Planted):
    caught_by = ["JOB-CLAIM-07"]

    class Store(MemoryJobStore):
        def _claimable(self, queues, now):
            return sorted(super()._claimable(queues, now), key=lambda job: job.due)


class TestFenceIgnoresTheAttempt(Planted):
    caught_by = ["JOB-OUT-05", "JOB-BATCH-02", "JOB-MODEL-01"]

    class Jobs(Jobs):
        def settle(self, report, now):
            job = self.by_id.get(report.job_id, report)
            return super().settle(replace(report, attempt=job.attempt), now)


class TestFenceIgnoresTheDeadline(Planted):
    caught_by = ["JOB-OUT-06"]

    class Jobs(Jobs):
        def settle(self, report, now):
            job = self.by_id.get(report.job_id)
            if job and (job.worker, job.attempt) == (report.worker, report.attempt):
                self.by_id[job.id] = replace(job, lease_until=now + TICK)
            return super().settle(report, now)


class TestStaleReportsStillAddTags(Planted):
    caught_by = ["JOB-OUT-08", "JOB-MODEL-01"]

    class Store(MemoryJobStore):
        def settle(self, reports, now):
            applied = super().settle(reports, now)
            for report in reports:
                self.tag(report.job_id, report.tags)
            return applied


class TestHeartbeatRevivesALapsedLease(Planted):
    caught_by = ["JOB-BEAT-04"]

    class Store(MemoryJobStore):
        def heartbeat(self, worker, ids, lease, now):
            for job in self._where(worker=worker):
                if job.id in ids:
                    self._jobs.put(replace(job, lease_until=now + TICK), now)
            return super().heartbeat(worker, ids, lease, now)


class TestExpiryCountsASecondAttempt(Planted):
    caught_by = ["JOB-EXP-02", "JOB-MODEL-01"]

    class Jobs(Jobs):
        def requeue(self, job, due, now, detail=None):
            lapsed = job.lease_until is not None and job.lease_until <= now
            super().requeue(replace(job, attempt=job.attempt + lapsed), due, now, detail)


class TestCancelEndsARunningJobOutright(Planted):
    caught_by = ["JOB-CANCEL-02"]

    class Store(MemoryJobStore):
        def cancel(self, id, now):
            if (state := super().cancel(id, now)) is State.RUNNING:
                self._jobs.end(self.get(id), State.CANCELLED, Cause.OPERATOR, now)
            return state


class TestCascadesStopAtDirectChildren(Planted):
    caught_by = ["JOB-DEP-08"]

    class Jobs(Jobs):
        def tell_children(self, parent, now):
            super().tell_children(parent, now)
            return []


class TestPuttingAScheduleResetsItsCursor(Planted):
    caught_by = ["JOB-SCHED-02"]

    class Store(MemoryJobStore):
        def put_schedule(self, s):
            self._schedules[s.name] = self._policy.schedule(s)


class TestMintNeverComparesTheCursor(Planted):
    caught_by = ["JOB-MINT-03", "JOB-MINT-06"]

    class Store(MemoryJobStore):
        def mint(self, name, expected, to, ticks, now):
            with self._lock:
                if name in self._schedules:
                    self._schedules[name] = replace(self._schedules[name], cursor=expected)
                return super().mint(name, expected, to, ticks, now)


class TestPurgeJudgesAgeByDue(Planted):
    caught_by = ["JOB-PURGE-01"]

    class Store(MemoryJobStore):
        def purge(self, states, cutoff, limit):
            old = [job for job in self._where() if job.state in FINAL and job.due <= cutoff]
            old = sorted((job.ended_at, job.seq, job.id) for job in old if job.state in states)
            for *_, id in (old := old[: min(limit, self._policy.limits.purge)]):
                self._jobs.remove(id)
            return len(old)


class TestStatesHistoryKeepsDetail(Planted):
    caught_by = ["JOB-LOG-08", "JOB-FEED-08"]

    class Store(MemoryJobStore):
        def __init__(self, limits, history):
            super().__init__(limits, history)
            if history is History.STATES:
                self._policy = Policy(limits, History.FULL)


class TestLapsedObserverCanStillAck(Planted):
    caught_by = ["JOB-FEED-06"]

    class Store(MemoryJobStore):
        def ack_feed(self, observer, worker, position, now):
            if reading := self._jobs.log._readings.get(observer):
                now = min(now, reading.until - TICK)
            return super().ack_feed(observer, worker, position, now)


class TestAlwaysForgetsAFutureDue(Planted):
    caught_by = ["JOB-DEP-14"]

    class Jobs(Jobs):
        def requeue(self, job, due, now, detail=None):
            is_released = job.always and job.state is State.BLOCKED
            super().requeue(job, now if is_released else due, now, detail)


class TestFilterLooksAtTheFirstThousand(Planted):
    caught_by = ["JOB-READ-05-FAR"]

    class Store(MemoryJobStore):
        def find(self, **filters):
            return [job for job in super().find(**filters) if job.seq <= 1000]


class TestPurgeLeavesTheOutput(Planted):
    caught_by = ["JOB-PURGE-07"]
    supports = {"raw"}

    class Jobs(Jobs):
        def remove(self, id):
            self.orphans = [*getattr(self, "orphans", []), self.outputs.get(id)]
            super().remove(id)

    def create(self, db, limits, history):
        return db.shared.setdefault("store", super().create(db, limits, history))

    def dump(self, db):
        jobs = db.shared["store"]._jobs
        return [*jobs.by_id, *jobs.outputs.values(), *getattr(jobs, "orphans", [])]


class TestPurgeLeavesRowsThatNameNoJob(TestPurgeLeavesTheOutput):
    class Jobs(Jobs):
        def remove(self, id):
            self.orphans = [*getattr(self, "orphans", []), self.by_id[id].seq]
            super().remove(id)
