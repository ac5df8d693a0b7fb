"""Random histories that make the same calls on a store and on the reference."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from operator import methodcaller as call
from random import Random
from typing import Any
from uuid import UUID

import pytest

from storeproof import clause
from storeproof.suites.jobs.clauses.helpers.given import (
    EARLY,
    LEASE,
    LIMITS,
    MANY,
    NOW,
    SCHEDULE,
    Given,
    report,
)
from storeproof.suites.jobs.clauses.helpers.looks import everything, ids
from storeproof.suites.jobs.contract import JobStore, TooLarge, UnknownParent
from storeproof.suites.jobs.memory import MemoryJobStore
from storeproof.suites.jobs.records import (
    FINAL,
    Done,
    Fail,
    History,
    Job,
    Outcome,
    Retry,
    State,
    Stopped,
)
from storeproof.suites.kit.clauses.histories import outcome, play_histories
from storeproof.suites.kit.clock import MINUTE, SECOND, TICK

RUNS = {History.FULL: 6, History.STATES: 2, History.OFF: 2}
STEPS = 40
ACTIONS = ["settle", "settle", "enqueue", "enqueue", "enqueue", "claim", "heartbeat", "expire"]
ACTIONS += ["cancel", "tag", "configure", "schedule", "purge", "look"]

QUEUES = ["a", "A"]
KINDS = ["mail", "report"]
WORKERS = ["first", "second"]
TAGS = ["x", "y", "z"]
ERRORS = (TooLarge, UnknownParent, ValueError)


class Model:
    @clause("JOB-MODEL-01")
    @pytest.mark.parametrize("history", RUNS, ids=lambda history: history.name.lower())
    def test_random_histories_match_the_reference(
        self, fresh_store: Callable[..., JobStore], history: History
    ) -> None:
        def play(dice: Random, calls: list[str]) -> None:
            twins = Twins(fresh_store(limits=LIMITS, history=history), history, dice, calls)
            for _ in range(STEPS):
                getattr(twins, dice.choice(ACTIONS))()
                twins.jobs_match()

        play_histories(range(RUNS[history]), play)


class Twins:
    """Makes each call on the store and on the reference. The dice choose its arguments."""

    def __init__(self, store: JobStore, history: History, dice: Random, calls: list[str]) -> None:
        self._dice = dice
        self._store = store
        self._reference = MemoryJobStore(LIMITS, history, new_id=self._next_minted)
        self._given = Given(self._reference)
        self._calls = calls
        self._minted: deque[UUID] = deque()
        self._claimed: list[Job] = []
        self._compared: dict[UUID, Job] = {}
        self._now = NOW

    def _next_minted(self) -> UUID:
        """The reference names its jobs as the store just did."""
        assert self._minted, "the store minted fewer jobs than the reference"
        return self._minted.popleft()

    def _both(self, method: str, *args: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        one = call(method, *args, **options)
        shown = [*map(repr, args), *(f"{name}={value!r}" for name, value in options.items())]
        self._calls.append(f"{method}({', '.join(shown)})")
        got = outcome(partial(one, self._store), *ERRORS)
        self._minted = deque(got if method == "mint" and isinstance(got, list) else ())
        expected = outcome(partial(one, self._reference), *ERRORS)
        assert unnumbered(got) == unnumbered(expected), self._calls[-1]
        return expected

    def _some(self, values: Sequence[Any]) -> list[Any]:
        return self._dice.sample(values, min(len(values), self._dice.randrange(3)))

    def _pick(self) -> UUID:
        """Mostly one of the newest jobs, which are the likeliest to be unfinished."""
        return self._dice.choice(
            [*ids(self._reference.find(newest_first=True)), self._given.new().id]
        )

    def _tick(self) -> datetime:
        """Time stands, or moves to just before or exactly on a deadline."""
        leases = [job.lease_until for job in self._reference.find(state=State.RUNNING)]
        deadline = self._dice.choice(leases) if leases else None
        if self._dice.random() < 0.3:
            target = (deadline or self._now + SECOND) - self._dice.choice([TICK, timedelta(0)])
            self._now = max(self._now, target)
        return self._now

    def _near(self) -> datetime:
        return self._now + self._dice.choice([-MINUTE, -TICK, timedelta(0), timedelta(0), TICK])

    def jobs_match(self) -> None:
        expected = everything(self._reference)
        assert unnumbered(everything(self._store)) == unnumbered(expected)
        for job in expected:
            if self._compared.get(job.id) != job:
                assert self._store.history(job.id) == self._reference.history(job.id)
                assert self._store.output(job.id) == self._reference.output(job.id)
        self._compared = {job.id: job for job in expected}

    def enqueue(self) -> None:
        # Children of children are rare unless sought.
        blocked = ids(self._reference.find(state=State.BLOCKED, newest_first=True, limit=2))
        parents = [self._pick() for _ in range(self._dice.choice([0, 0, 1, 1, 2]))]
        new = self._given.new(
            queue=self._dice.choice(QUEUES),
            kind=self._dice.choice(KINDS),
            due=self._near() + self._dice.choice([timedelta(0)] * 3 + [MINUTE]),
            tags=self._some(TAGS),
            parents=parents and [*parents, *self._some(blocked)],
            always=self._dice.random() < 0.3,
            payload=b"x" * self._dice.choice([0, 1, *[LIMITS.payload] * 7, LIMITS.payload + 1]),
        )
        self._both(
            "enqueue",
            replace(new, id=self._pick()) if self._dice.random() < 0.15 else new,
            self._now,
        )

    def claim(self) -> None:
        if not self._reference.find(state=State.PENDING):
            self.enqueue()
        queues = self._dice.sample(QUEUES, self._dice.choice([1, 2, 2]))
        limit, lease = self._dice.choice([1, 2, MANY]), self._dice.choice([LEASE, 2 * LEASE])
        self._claimed += self._both(
            "claim", self._dice.choice(WORKERS), queues, limit, lease, self._now
        )

    def _holders(self) -> list[Job]:
        """Jobs as their workers last saw them, so some are out of date."""
        if not self._reference.find(state=State.RUNNING):
            self.claim()
        return self._some(self._claimed[-4:]) + self._reference.find(state=State.RUNNING, limit=1)

    def settle(self) -> None:
        detail = self._dice.choice([None, "", "why", "é" * LIMITS.detail])
        retry = Retry(self._near(), detail)
        outcomes: list[Outcome] = [Done(), Done(b""), retry, retry, retry, Fail(detail), Stopped()]
        reports = []
        for job in self._holders():
            forged = [replace(job, worker="third"), replace(job, attempt=job.attempt - 1)]
            sender = self._dice.choice([job] * 6 + forged)
            reports.append(report(sender, self._dice.choice(outcomes), *self._some(TAGS)))
        self._both("settle", reports, self._tick())

    def heartbeat(self) -> None:
        held = [*ids(self._holders()), self._pick()]
        self._both("heartbeat", self._dice.choice(WORKERS), held, LEASE, self._tick())

    def expire(self) -> None:
        self._holders()
        self._now += self._dice.choice([timedelta(0), LEASE])
        queues = self._dice.sample(QUEUES, self._dice.choice([1, 2, 2]))
        backoff = [timedelta(0), TICK][: self._dice.randrange(3)]
        self._both("expire", queues, backoff, self._dice.choice([1, MANY]), self._tick())

    def cancel(self) -> None:
        self._both("cancel", self._pick(), self._now)

    def tag(self) -> None:
        self._both("tag", self._pick(), self._some(TAGS))

    def configure(self) -> None:
        queue = self._dice.choice(QUEUES)
        if self._dice.random() < 0.5:
            self._both("set_paused", queue, self._dice.random() < 0.3)
        else:
            self._both("set_cap", queue, self._dice.choice([None, None, -1, 0, 1, 2]))
        self._both("queue_config", queue)

    def schedule(self) -> None:
        name = self._dice.choice(QUEUES)
        if self._dice.random() < 0.5:
            self._both(
                "put_schedule", replace(SCHEDULE, name=name, queue=self._dice.choice(QUEUES))
            )
        elif self._dice.random() < 0.2:
            self._both("drop_schedule", name)
        cursors = [schedule.cursor for schedule in self._reference.schedules()]
        expected = self._dice.choice([*cursors, *cursors, EARLY])
        ticks = [self._near() for _ in range(self._dice.randrange(3))]
        self._both("mint", name, expected, expected + SECOND, ticks, self._now)
        self._both("schedules")

    def purge(self) -> None:
        listed = self._dice.sample(FINAL, self._dice.choice([1, 3]))
        self._both("purge", listed, self._near(), self._dice.choice([1, MANY]))

    def look(self) -> None:
        filters = {
            "state": self._dice.choice(list(State)),
            "queue": self._dice.choice(QUEUES),
            "schedule": self._dice.choice(QUEUES),
            "tags": self._some(TAGS),
            "kind": self._dice.choice(KINDS),
            "newest_first": True,
            "limit": 2,
        }
        self._both(
            "find", **{name: one for name, one in filters.items() if self._dice.random() < 0.35}
        )
        self._both("counts")
        for method in "get", "history", "output":
            self._both(method, self._pick())


def unnumbered(value: object) -> object:
    """Stores may number jobs as they like, so `seq` is compared only through the order it gives."""
    if isinstance(value, list):
        return [unnumbered(item) for item in value]
    return replace(value, seq=0) if isinstance(value, Job) else value
