"""Writes jobs, within one transaction.

A job is read unlocked and written only if its version is unchanged; otherwise it is read and judged
again. Jobs are written, and so locked, in the order of `seq`. A child's is higher than its
parents', so that order holds through a cascade too.
"""

import heapq
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from datetime import datetime
from functools import partial
from typing import Any
from uuid import UUID

from sqlalchemy import Connection, Executable, bindparam, null, select

from storeproof.suites.jobs.checks import Policy
from storeproof.suites.jobs.contract import UnknownParent
from storeproof.suites.jobs.records import FINAL, History, Job, NewJob, State
from storeproof.suites.jobs.sql_moves import Move, outlived
from storeproof.suites.jobs.sql_tables import job_edges, job_entries, job_tags, jobs
from storeproof.suites.kit.clock import EPOCH
from storeproof.suites.kit.transactions import in_chunks

Rule = Callable[[Job], Move | None]

_RECORD = [jobs.c[field.name] for field in fields(Job)]
RECORDS = select(*_RECORD)
WHOLE = select(jobs.c.version, jobs.c.logged, *_RECORD)
LIGHT = select(jobs.c.version, jobs.c.logged, *(c for c in _RECORD if c.name != "payload"))

_BY_IDS = LIGHT.where(jobs.c.id.in_(bindparam("ids", expanding=True)))
_BY_SEQ = LIGHT.where(jobs.c.seq == bindparam("the_seq"))
_CHILDREN = LIGHT.join(job_edges, job_edges.c.child == jobs.c.seq).where(
    job_edges.c.parent == bindparam("the_seq"), jobs.c.state == State.BLOCKED
)
_GUARDED = jobs.update().filter_by(seq=bindparam("the_seq"), version=bindparam("the_version"))
_TOUCH = jobs.update().filter_by(id=bindparam("the_id")).values(version=jobs.c.version + 1)
_TRIM = job_entries.delete().where(
    job_entries.c.job == bindparam("the_seq"), job_entries.c.entry_index <= bindparam("dropped")
)


@dataclass(frozen=True)
class Seen:
    """A job as it was read. From LIGHT, its payload is left empty."""

    job: Job
    version: int
    logged: int


class Ledger:
    def __init__(self, connection: Connection, policy: Policy, now: datetime = EPOCH) -> None:
        """`now` is for the log, and may be left out where no state changes."""
        self._connection = connection
        self._policy = policy
        self._now = now
        self._tags: list[dict[str, Any]] = []
        self._entries: list[dict[str, Any]] = []

    def read(self, query: Executable, **values: object) -> list[Seen]:
        found = []
        for row in self._connection.execute(query, values).mappings():
            record: dict[str, Any] = {"payload": b"", **row}
            version, logged = record.pop("version"), record.pop("logged")
            found.append(Seen(Job(**record), version, logged))
        return found

    def by_ids(self, ids: Iterable[UUID]) -> list[Seen]:
        chunks = in_chunks(list(dict.fromkeys(ids)))
        return [seen for chunk in chunks for seen in self.read(_BY_IDS, ids=chunk)]

    def enqueue(self, new: NewJob) -> bool:
        seqs = {seen.job.id: seen.job.seq for seen in self.by_ids([new.id, *new.parents])}
        if new.id in seqs:
            return False
        # Whoever is ending a parent now waits, and then finds this child's edge. A parent that the
        # read missed is tried too, as a caller's transaction may be reading an old snapshot.
        for id in sorted(new.parents, key=lambda id: (id not in seqs, seqs.get(id), id)):
            if id == new.id or not self._connection.execute(_TOUCH, {"the_id": id}).rowcount:
                raise UnknownParent
        self._insert(new, [seen.job for seen in self.by_ids(new.parents)], None)
        self._flush()
        return True

    def mint(self, minted: Iterable[NewJob], schedule: str) -> None:
        for new in minted:
            self._insert(new, [], schedule)
        self._flush()

    def apply(self, rule: Rule, candidates: Iterable[Seen]) -> dict[UUID, Move]:
        """Moves the candidates that qualify, then their children. Gives the candidates' moves."""
        ended: dict[UUID, State] = {}
        as_child = partial(outlived, ended=ended, now=self._now)
        work = {seen.job.seq: (rule, seen) for seen in candidates}
        order = sorted(work)
        moves = {}
        while order:
            seq = heapq.heappop(order)
            its_rule, seen = work.pop(seq)
            if (move := self._move(its_rule, seen)) is None:
                continue
            if its_rule is rule:
                moves[move.job.id] = move
            if move.job.state in FINAL and move.job.state is not seen.job.state:
                ended[move.job.id] = move.job.state
                for child in self.read(_CHILDREN, the_seq=seq):
                    if child.job.seq not in work:
                        heapq.heappush(order, child.job.seq)
                    # No call that ends one job can also apply to another that is BLOCKED.
                    work[child.job.seq] = as_child, child
        self._flush()
        return moves

    def _move(self, rule: Rule, seen: Seen) -> Move | None:
        while (move := rule(seen.job)) and move.job != seen.job and not self._write(seen, move):
            again = self.read(_BY_SEQ, the_seq=seen.job.seq)
            if not again:
                return None
            seen = replace(again[0], job=replace(again[0].job, payload=seen.job.payload))
        return move

    def _write(self, seen: Seen, move: Move) -> bool:
        old, job = seen.job, move.job
        logs = job.state is not old.state and self._policy.history is not History.OFF
        values = {name: value for name, value in vars(job).items() if value != getattr(old, name)}
        values |= {"version": seen.version + 1, "logged": seen.logged + logs}
        if move.output is not None:
            values["output"] = move.output
        guard = {"the_seq": old.seq, "the_version": seen.version}
        # For a None, pyodbc asks the server for the type, at which Babelfish loses the transaction.
        nulls = {name: null() for name, value in values.items() if value is None}
        values = {name: value for name, value in values.items() if name not in nulls}
        if not self._connection.execute(_GUARDED.values(nulls), values | guard).rowcount:
            return False
        self._tags += [{"job": job.seq, "tag": tag} for tag in sorted(job.tags - old.tags)]
        if logs:
            self._log(job, seen.logged, move.detail)
        return True

    def _insert(self, new: NewJob, parents: list[Job], schedule: str | None) -> None:
        job = Job(
            *(new.id, new.kind, new.queue, new.payload, new.due, frozenset(new.tags), new.always),
            seq=0,
            state=State.BLOCKED if parents else State.PENDING,
            waiting_on=frozenset(new.parents),
            schedule=schedule,
        )
        ended = {parent.id: parent.state for parent in parents if parent.state in FINAL}
        if move := outlived(job, ended, self._now):
            job = replace(move.job, due=new.due)
        logs = self._policy.history is not History.OFF
        values = {**vars(job), "version": 0, "logged": int(logs)}
        del values["seq"]
        key: Any = self._connection.execute(jobs.insert(), values).inserted_primary_key
        job = replace(job, seq=key.seq)
        if edges := [
            {"parent": p.seq, "child": job.seq} for p in parents if p.id in job.waiting_on
        ]:
            self._connection.execute(job_edges.insert(), edges)
        self._tags += [{"job": job.seq, "tag": tag} for tag in sorted(job.tags)]
        if logs:
            self._log(job, 0, None)

    def _log(self, job: Job, index: int, detail: str | None) -> None:
        self._entries.append(
            {
                "job": job.seq,
                "entry_index": index,
                "logged_at": self._now,
                "state": job.state,
                "attempt": job.attempt,
                "detail": detail,
            }
        )

    def _flush(self) -> None:
        trims = [
            {"the_seq": entry["job"], "dropped": dropped}
            for entry in self._entries
            if (dropped := entry["entry_index"] - self._policy.limits.entries) >= 0
        ]
        for statement, rows in [
            (job_tags.insert(), self._tags),
            (job_entries.insert(), self._entries),
            (_TRIM, trims),
        ]:
            if rows:
                self._connection.execute(statement, rows)
        self._tags, self._entries = [], []
