"""The job store for every SQL provider."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from functools import partial
from uuid import UUID, uuid4

from sqlalchemy import Connection, Engine, func, select
from sqlalchemy.exc import DBAPIError

from storeproof.suites.jobs import checks, sql_feed, sql_moves, sql_queries
from storeproof.suites.jobs.records import (
    DEFAULT_LIMITS,
    Beat,
    Entry,
    Event,
    History,
    Job,
    Limits,
    NewJob,
    Report,
    Schedule,
    State,
)
from storeproof.suites.jobs.sql_ledger import RECORDS, Ledger, Rule
from storeproof.suites.jobs.sql_tables import (
    MAX_CHARACTERS,
    job_entries,
    job_queues,
    job_schedules,
    jobs,
    metadata,
)
from storeproof.suites.kit.clock import EPOCH
from storeproof.suites.kit.joined import joined
from storeproof.suites.kit.transactions import Transactions, changed

__all__ = ["SqlJobStore", "metadata"]

_SCHEDULES = select(*job_schedules.c["name", "spec", "kind", "queue", "payload", "minted_to"])


class SqlJobStore:
    def __init__(
        self, engine: Engine, limits: Limits = DEFAULT_LIMITS, history: History = History.FULL
    ) -> None:
        self._policy = checks.Policy(limits, history)
        if limits.name > MAX_CHARACTERS:
            raise ValueError(f"the tables hold names of {MAX_CHARACTERS}: lower Limits.name")
        self._sql = Transactions(engine)

    def enqueue(self, job: NewJob, now: datetime, tx: object = None) -> bool:
        """`tx` is a SQLAlchemy Connection or Session, on an engine with the store's URL."""
        job, now = self._policy.new_job(job), checks.instant(now)

        def add(connection: Connection) -> bool:
            return Ledger(connection, self._policy, now).enqueue(job)

        if tx is None:
            return self._sql.write(add)
        try:
            with joined(tx, self._sql.engine) as connection:
                return add(connection)
        except DBAPIError as error:
            if self._sql.is_duplicate(error):
                return False
            raise

    def claim(
        self, worker: str, queues: Sequence[str], limit: int, lease: timedelta, now: datetime
    ) -> list[Job]:
        worker, queues = self._policy.name(worker), self._policy.names(queues)
        limit = checks.lowered(limit, self._policy.limits.claim)
        until, now = checks.deadline(now, lease), checks.instant(now)
        rule = partial(sql_moves.claimed, worker=worker, until=until, now=now)

        def take(connection: Connection) -> list[Job]:
            ledger = Ledger(connection, self._policy, now)
            sql_queries.lock_queues(connection, queues)
            picked = sql_queries.claimable(connection, ledger, queues, limit, now)
            moves = ledger.apply(rule, picked)
            return [moves[seen.job.id].job for seen in picked if seen.job.id in moves]

        return self._sql.write(take)

    def settle(self, reports: Sequence[Report], now: datetime) -> list[bool]:
        reports, now = [self._policy.report(report) for report in reports], checks.instant(now)
        by_job: dict[UUID, dict[int, Report]] = defaultdict(dict)
        for place, report in enumerate(reports):
            by_job[report.job_id][place] = report
        moves = self._apply(lambda job: sql_moves.settled(job, by_job[job.id], now), by_job, now)
        applied = {move.report for move in moves.values()}
        return [place in applied for place in range(len(reports))]

    def heartbeat(
        self, worker: str, ids: Sequence[UUID], lease: timedelta, now: datetime
    ) -> list[Beat]:
        worker, ids = self._policy.name(worker), [checks.job_id(id) for id in ids]
        until, now = checks.deadline(now, lease), checks.instant(now)
        moves = self._apply(partial(sql_moves.renewed, worker=worker, until=until, now=now), ids)
        beats = {id: Beat.CANCEL if m.job.cancel_wanted else Beat.OK for id, m in moves.items()}
        return [beats.get(id, Beat.LOST) for id in ids]

    def expire(
        self, queues: Sequence[str], backoff: Sequence[timedelta], limit: int, now: datetime
    ) -> int:
        queues, limit = self._policy.names(queues), checks.lowered(limit)
        dues, now = checks.retry_times(now, backoff), checks.instant(now)
        rule = partial(sql_moves.expired, dues=dues, now=now)

        def sweep(connection: Connection) -> int:
            ledger = Ledger(connection, self._policy, now)
            return len(ledger.apply(rule, sql_queries.lapsed(ledger, queues, limit, now)))

        return self._sql.write(sweep)

    def cancel(self, id: UUID, now: datetime) -> State | None:
        id, now = checks.job_id(id), checks.instant(now)
        move = self._apply(partial(sql_moves.cancelled, now=now), [id], now).get(id)
        return move.job.state if move else None

    def tag(self, id: UUID, tags: Collection[str]) -> bool:
        rule = partial(sql_moves.tagged, tags=self._policy.names(tags))
        return id in self._apply(rule, [checks.job_id(id)])

    def _apply(
        self, rule: Rule, ids: Collection[UUID], now: datetime = EPOCH
    ) -> dict[UUID, sql_moves.Move]:
        def apply(connection: Connection) -> dict[UUID, sql_moves.Move]:
            ledger = Ledger(connection, self._policy, now)
            return ledger.apply(rule, ledger.by_ids(ids))

        return self._sql.write(apply)

    def set_paused(self, queue: str, paused: bool) -> None:
        self._configure(self._policy.name(queue), paused=bool(paused))

    def set_cap(self, queue: str, cap: int | None) -> None:
        self._configure(self._policy.name(queue), cap=checks.cap(cap))

    def _configure(self, queue: str, **setting: object) -> None:
        def put(connection: Connection) -> None:
            if not changed(connection, job_queues.update().filter_by(queue=queue).values(setting)):
                connection.execute(job_queues.insert().values(queue=queue, locks=0, **setting))

        self._sql.write(put)

    def queue_config(self, queue: str) -> tuple[bool, int | None]:
        return self._sql.read(partial(sql_queries.queue_config, queue=self._policy.name(queue)))

    def put_schedule(self, s: Schedule) -> None:
        s = self._policy.schedule(s)
        template = {"spec": s.spec, "kind": s.kind, "queue": s.queue, "payload": s.payload}

        def put(connection: Connection) -> None:
            existing = job_schedules.update().filter_by(name=s.name)
            if not changed(connection, existing.values(template)):
                new = job_schedules.insert().values(name=s.name, minted_to=s.cursor, **template)
                connection.execute(new)

        self._sql.write(put)

    def drop_schedule(self, name: str) -> None:
        drop = job_schedules.delete().filter_by(name=self._policy.name(name))
        self._sql.write(lambda connection: changed(connection, drop))

    def schedules(self) -> list[Schedule]:
        query = _SCHEDULES.order_by(job_schedules.c.name)
        return self._sql.read(lambda connection: [Schedule(*r) for r in connection.execute(query)])

    def mint(
        self, name: str, expected: datetime, to: datetime, ticks: Sequence[datetime], now: datetime
    ) -> list[UUID] | None:
        name, now = self._policy.name(name), checks.instant(now)
        expected, to = checks.cursor_move(expected, to)
        ticks = sorted(set(map(checks.instant, ticks)))

        def make(connection: Connection) -> list[UUID] | None:
            move = job_schedules.update().filter_by(name=name, minted_to=expected)
            if not changed(connection, move.values(minted_to=to)):
                return None
            s = connection.execute(_SCHEDULES.filter_by(name=name)).one()
            minted = [NewJob(uuid4(), s.kind, s.queue, s.payload, tick) for tick in ticks]
            Ledger(connection, self._policy, now).mint(minted, name)
            return [job.id for job in minted]

        return self._sql.write(make)

    def get(self, id: UUID) -> Job | None:
        query = RECORDS.where(jobs.c.id == checks.job_id(id))
        row = self._sql.read(lambda connection: connection.execute(query).first())
        return Job(*row) if row else None

    def output(self, id: UUID) -> bytes | None:
        query = select(jobs.c.output).where(jobs.c.id == checks.job_id(id))
        output: bytes | None = self._sql.read(lambda connection: connection.scalar(query))
        return output

    def find(
        self,
        *,
        state: State | None = None,
        queue: str | None = None,
        kind: str | None = None,
        schedule: str | None = None,
        tags: Collection[str] = (),
        after: int | None = None,
        newest_first: bool = False,
        limit: int | None = None,
    ) -> list[Job]:
        filters = self._policy.filters(state, queue=queue, kind=kind, schedule=schedule)
        tags, most = self._policy.names(tags), self._policy.page(limit)
        after = None if after is None else checks.integer(after, "after")
        return self._sql.read(
            lambda connection: sql_queries.page(
                connection, filters, tags, after, newest_first, most
            )
        )

    def counts(self) -> dict[tuple[str, State], int]:
        query = select(jobs.c.queue, jobs.c.state, func.count()).group_by(*jobs.c["queue", "state"])
        rows = self._sql.read(lambda connection: connection.execute(query).all())
        return {(queue, state): count for queue, state, count in rows}

    def history(self, id: UUID) -> list[Entry]:
        query = sql_feed.ENTRIES.where(jobs.c.id == checks.job_id(id))
        query = query.order_by(job_entries.c.entry_index)
        return self._sql.read(lambda connection: [Entry(*row) for row in connection.execute(query)])

    def purge(self, states: Collection[State], cutoff: datetime, limit: int) -> int:
        states, cutoff = checks.final_states(states), checks.instant(cutoff)
        limit = checks.lowered(limit, self._policy.limits.purge)
        return self._sql.write(
            partial(sql_queries.purge, states=states, cutoff=cutoff, limit=limit)
        )

    def read_feed(
        self, observer: str, worker: str, limit: int, lease: timedelta, now: datetime
    ) -> list[Event]:
        self._policy.names([observer, worker])
        limit = self._policy.page(limit)
        until, now = checks.deadline(now, lease), checks.instant(now)
        return self._sql.write(
            lambda connection: sql_feed.read(connection, observer, worker, limit, until, now)
        )

    def ack_feed(self, observer: str, worker: str, position: int, now: datetime) -> bool:
        self._policy.names([observer, worker])
        position, now = checks.integer(position, "position"), checks.instant(now)
        return self._sql.write(
            lambda connection: sql_feed.ack(connection, observer, worker, position, now)
        )

    def feed_cursor(self, observer: str) -> int | None:
        return self._sql.read(partial(sql_feed.cursor, observer=self._policy.name(observer)))
