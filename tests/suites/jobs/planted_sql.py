"""Faults in a store's transactions, planted in the SQL adapter."""

from functools import partial

from sqlalchemy import create_engine, select

from storeproof.suites.jobs import Job, JobSuite, State, sql_moves
from storeproof.suites.jobs.sql import SqlJobStore, metadata
from storeproof.suites.jobs.sql_ledger import RECORDS, Ledger
from storeproof.suites.jobs.sql_tables import job_edges, job_tags, jobs


class Planted(JobSuite):
    providers = ["sqlite"]
    schema = metadata
    supports = {"tx", "atomic", "feed", "crash", "interleave", "processes"}

    def create(self, db, limits, history):
        return self.Store(db.engine, limits, history)

    def transaction(self, db, store):
        return db.engine.begin()

    def process_factory(self, db):
        return partial(connect, self.Store, db.url)


def connect(store, url, limits, history):
    return store(create_engine(url), limits, history)


def take_unguarded(store, picked, worker, lease, now):
    claimed = [sql_moves.claimed(job, worker, now + lease, now).job for job in picked]
    with store._sql.engine.begin() as connection:
        for job in claimed:
            values = {
                name: vars(job)[name] for name in ("state", "attempt", "worker", "lease_until")
            }
            connection.execute(jobs.update().filter_by(id=job.id).values(values))
    return claimed


class TestClaimSelectsThenUpdates(Planted):
    caught_by = ["JOB-CLAIM-12", "JOB-CANCEL-06"]

    class Store(SqlJobStore):
        def claim(self, worker, queues, limit, lease, now):
            picked = self.find(state=State.PENDING, limit=limit)
            return take_unguarded(self, picked, worker, lease, now)


class TestEachProcessClaimsFromItsOwnCache(Planted):
    caught_by = ["JOB-PROC-01"]

    class Store(SqlJobStore):
        def __init__(self, engine, *options):
            super().__init__(engine, *options)
            with engine.connect() as connection:
                self._ready = [Job(*row) for row in connection.execute(RECORDS.limit(2))]

        def claim(self, worker, queues, limit, lease, now):
            picked, self._ready = self._ready, []
            taken = take_unguarded(self, picked, worker, lease, now)
            return taken or super().claim(worker, queues, limit, lease, now)


class TestCapIsCheckedOutsideTheLock(Planted):
    caught_by = ["JOB-QUEUE-13", "JOB-QUEUE-10-ORDERS"]

    class Store(SqlJobStore):
        def claim(self, worker, queues, limit, lease, now):
            [queue] = queues
            if (cap := self.queue_config(queue)[1]) is not None:
                limit = min(limit, cap - self.counts().get((queue, State.RUNNING), 0))
            rule = partial(sql_moves.claimed, worker=worker, until=now + lease, now=now)
            picked = self.find(state=State.PENDING)[:limit]
            if len(self._apply(rule, [job.id for job in picked], now)) < len(picked):
                picked = self.find(state=State.PENDING)[:limit]
                self._apply(rule, [job.id for job in picked], now)
            return [self.get(job.id) for job in picked]


class TestChildrenAreReleasedInASecondTransaction(Planted):
    caught_by = ["JOB-OUT-12"]

    class Store(SqlJobStore):
        def settle(self, reports, now):
            [report] = reports
            with self._sql.engine.begin() as connection:
                ledger = Ledger(connection, self._policy, now)
                [seen] = ledger.by_ids([report.job_id])
                rule = partial(sql_moves.settled, reports={0: self._policy.report(report)}, now=now)
                move = ledger._move(rule, seen)
                ledger._flush()
                edges = select(job_edges.c.child).filter_by(parent=seen.job.seq)
                children = connection.scalars(select(jobs.c.id).where(jobs.c.seq.in_(edges))).all()
            ended = {report.job_id: move.job.state}
            self._apply(partial(sql_moves.outlived, ended=ended, now=now), children, now)
            return [True]


class TestEnqueueCommitsTheCallersTransaction(Planted):
    caught_by = ["JOB-TX-02", "JOB-TX-03"]

    class Store(SqlJobStore):
        def enqueue(self, job, now, tx=None):
            added = super().enqueue(job, now, tx)
            if tx is not None:
                tx.connection.commit()
            return added


class TestRacedTagInsertLeaksAKeyError(Planted):
    caught_by = ["JOB-TAG-04"]
    fails_with = ["IntegrityError"]

    class Store(SqlJobStore):
        def tag(self, id, tags):
            job = self.get(id)
            with self._sql.engine.begin() as connection:
                for tag in sorted(set(tags) - job.tags):
                    connection.execute(job_tags.insert().values(job=job.seq, tag=tag))
                now = connection.scalar(select(jobs.c.tags).filter_by(id=id))
                tagged = {"tags": now.union(tags), "version": jobs.c.version + 1}
                connection.execute(jobs.update().filter_by(id=id).values(tagged))
            return True
