"""What a job store promises."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Protocol
from uuid import UUID

from storeproof.suites.jobs.records import Beat, Entry, Event, Job, NewJob, Report, Schedule, State
from storeproof.suites.kit.errors import NotFound


class TooLarge(ValueError):
    """`field` is the bound of `Limits` that was passed: payload, output, name or parents."""

    def __init__(self, field: str) -> None:
        super().__init__(field)
        self.field = field

    def __str__(self) -> str:
        return f"over the store's bound on {self.field}: send less, or raise Limits.{self.field}"


class UnknownParent(NotFound):
    meaning = "a parent is not in the store: enqueue parents before their children"


class JobStore(Protocol):
    """Built from `(limits, history)`. It never reads a clock, and its calls are thread-safe.

    A call is one transaction, and one that raises changes nothing. No deadlock or key collision
    reaches the caller. Instants are exact to the microsecond, and come back in UTC.

    Every string but a detail is a *name*, in reads too. Names match exactly. A name that is empty,
    has whitespace at either end (as `str.strip` sees it) or holds NUL is a ValueError, and so are
    a naive instant, `limit < 1`, `cap < 0` and `lease <= 0`.

    When a job turns final, by any call, its BLOCKED children follow in the same transaction, to
    any depth. If it SUCCEEDED, or the child is `always`, it leaves the child's `waiting_on`, and a
    child with none left turns PENDING, due at `max(due, now)`. Otherwise the child turns CANCELLED,
    cause PARENT.
    """

    def enqueue(self, job: NewJob, now: datetime, tx: object = None) -> bool:
        """Adds the job, or gives False if its id is taken, whatever parents it names.

        UnknownParent if a parent is missing, or is the job itself. Parents that are already final
        count as if they ended now, except that `due` stays as given. `tx` is a transaction of the
        caller's to write in, and not to end. One that the store cannot join is a TypeError.
        """

    def claim(
        self, worker: str, queues: Sequence[str], limit: int, lease: timedelta, now: datetime
    ) -> list[Job]:
        """Turns PENDING jobs with `due <= now` RUNNING, on the next attempt, until `now + lease`.

        They are picked and returned by the order of `queues`, then `due`, then `seq`. A paused
        queue gives none, and a capped one only until that many of its jobs are RUNNING. The result
        may be short, even empty, only while other calls are in progress.
        """

    def settle(self, reports: Sequence[Report], now: datetime) -> list[bool]:
        """Applies each report in turn, adding its tags. False for a stale one, which does nothing.

        A report is stale unless its job is RUNNING, with that worker and attempt, and a live lease.
        An oversized one is TooLarge, stale or not. Neither it nor any after it then applies; those
        before it may, unless the store is `atomic`.
        """

    def heartbeat(
        self, worker: str, ids: Sequence[UUID], lease: timedelta, now: datetime
    ) -> list[Beat]:
        """Sets each live lease of this worker to end at `now + lease`, even if that is sooner.

        One answer for each item of `ids`: OK, CANCEL if renewed with `cancel_wanted`, or else LOST.
        """

    def expire(
        self, queues: Sequence[str], backoff: Sequence[timedelta], limit: int, now: datetime
    ) -> int:
        """Sweeps RUNNING jobs with `lease_until <= now`, by `lease_until` then `seq`; how many.

        Attempt n turns PENDING, due at `now + backoff[n - 1]`, or FAILED, cause EXPIRY, if there
        is no such item. The attempt is kept. No bound lowers `limit`, which covers all the queues.
        """

    def cancel(self, id: UUID, now: datetime) -> State | None:
        """Gives the resulting state, or None if the job is unknown or final.

        PENDING and BLOCKED turn CANCELLED, cause OPERATOR. RUNNING only gains `cancel_wanted`.
        """

    def tag(self, id: UUID, tags: Collection[str]) -> bool:
        """Adds tags, in any state. False if the job is unknown."""

    def set_paused(self, queue: str, paused: bool) -> None:
        """Only `claim` heeds it. No claim that commits after this returns ignores it."""

    def set_cap(self, queue: str, cap: int | None) -> None:
        """None lifts the cap. No claim that commits after this returns ignores it."""

    def queue_config(self, queue: str) -> tuple[bool, int | None]:
        """`(paused, cap)`, at first `(False, None)`."""

    def put_schedule(self, s: Schedule) -> None:
        """Adds a schedule, or replaces all but the cursor of the one with that name."""

    def drop_schedule(self, name: str) -> None:
        """Its jobs stay as they are. An unknown name does nothing."""

    def schedules(self) -> list[Schedule]:
        """All of them, by name in code-point order."""

    def mint(
        self, name: str, expected: datetime, to: datetime, ticks: Sequence[datetime], now: datetime
    ) -> list[UUID] | None:
        """Moves the cursor from `expected` to `to`, or gives None if it is elsewhere or unknown.

        Each distinct tick, ascending, makes a PENDING job from the schedule's kind, queue and
        payload, with a fresh id and due at the tick. Gives the ids in that order. `to <= expected`
        is a ValueError, whatever the cursor.
        """

    def get(self, id: UUID) -> Job | None:
        """None if the job is unknown."""

    def output(self, id: UUID) -> bytes | None:
        """What the job's Done held, or None. `b""` is not None."""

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
        """The jobs that match every filter and have every tag, by `seq`; by default, a full page.

        `after` is a `seq`: the page starts past it, in whichever direction it runs.
        """

    def counts(self) -> dict[tuple[str, State], int]:
        """By queue and state, without zeros."""

    def history(self, id: UUID) -> list[Entry]:
        """The retained entries, oldest first. Only a first state or a change of state makes one."""

    def purge(self, states: Collection[State], cutoff: datetime, limit: int) -> int:
        """Deletes jobs in these states with `ended_at <= cutoff`, by `ended_at` then `seq`.

        Gives how many. All of a job goes, so that its id can be used afresh. A state that is not
        final is a ValueError.
        """


class JobFeed(JobStore, Protocol):
    """The capability `feed`: the retained entries of all jobs, for each observer at least once.

    Positions are unique, never change, are never used again, and follow each job's indexes. An
    entry that commits late still gets a position past every cursor.
    """

    def read_feed(
        self, observer: str, worker: str, limit: int, lease: timedelta, now: datetime
    ) -> list[Event]:
        """The first events past the cursor, or [] while another worker's lease is live.

        A read that gives events takes the observer's lease, or renews it, until `now + lease`.
        """

    def ack_feed(self, observer: str, worker: str, position: int, now: datetime) -> bool:
        """Sets the cursor and frees the lease.

        False, with no change, unless the worker's lease is live and `position` is past the cursor
        and no further than the last event that this holder was handed. After a second, shorter
        read, the end of either read may be that bound.
        """

    def feed_cursor(self, observer: str) -> int | None:
        """None before any ack."""
