"""Searches one call: in turn, in a few orders, and with a crash after each commit."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import NamedTuple

from storeproof import realtime
from storeproof.findings.places import Place
from storeproof.hazards.actor.environment import Environment
from storeproof.hazards.interleave.scheduler import Scheduler
from storeproof.hazards.processes.outside import ActorProcess, ProcessEnded, forked
from storeproof.hazards.stepping.model import Step
from storeproof.problems import StoreproofError
from storeproof.providers.sql.provider import SqlProvider
from storeproof.races import verdicts
from storeproof.races.answers import Answer
from storeproof.races.database import Reader, Snapshot, Tables
from storeproof.races.process import Callers, CannotSearch
from storeproof.races.verdicts import InTurn, Verdict

ALL = 1 << 30
MAX_STOPS = 16
MAX_CRASHES = 8
DEADLINE = 20.0
CLOCK_SECONDS = 1.05
"""After this long, a column that holds the time in seconds has another value."""


class DoesNotRepeat(CannotSearch):
    """The call did not do what it did in its test's first run, which may have left rows."""


class Taken(NamedTuple):
    """A step of a caller's."""

    step: Step
    place: Place | None
    locks: set[int]
    """The `id` of each Python lock that the caller held."""


class Trial(NamedTuple):
    """One order, or one crash."""

    order: tuple[int, ...] = ()
    stop: int | None = None
    """How many steps A takes before B runs whole, or before it dies. None for step by step."""
    commits: int | None = None
    """After how many A dies."""


@dataclass
class Outcome:
    trial: Trial
    answers: list[Answer]
    steps: list[list[Taken]]
    tables: Tables
    verdict: Verdict | None = None


class CallSearch:
    def __init__(
        self,
        callers: Callers,
        environment: Environment,
        counted: Callable[[frozenset[str]], set[str]],
    ) -> None:
        """`counted` leaves out the tables that the project ignores."""
        self.orders = self.crashes = 0
        self._work = callers.work
        self._environment = environment
        self._counted = counted
        self._written: set[str] = set()

    def run(self, is_new: Callable[[Outcome], bool]) -> Iterator[tuple[InTurn, Outcome]]:
        """Yields each new difference that a second run confirms. The database ends as it was."""
        namespace = self._environment.namespace
        provider = namespace.provider
        assert isinstance(provider, SqlProvider)
        with ExitStack() as stack:
            self._snapshot = stack.enter_context(closing(Snapshot(provider, namespace.name)))
            self._reader = stack.enter_context(closing(Reader(provider, namespace.name)))
            in_turn, steps = self._in_turn()
            clock_moves = realtime.perf_counter() + CLOCK_SECONDS
            again: InTurn | None = None
            has_found = False
            for trial in (*self._orders(steps), *self._crashes(steps)):
                if has_found and trial.stop is None:
                    continue  # Step by step, the callers would mostly meet that fault again.
                self.orders += not trial.commits
                self.crashes += bool(trial.commits)
                if not (verdict := (outcome := self._try(trial, in_turn)).verdict):
                    continue
                has_found |= verdict.kind in verdicts.KINDS
                if is_new(outcome):
                    if verdict.column and (left := clock_moves - realtime.perf_counter()) > 0:
                        realtime.sleep(left)
                        again = None
                    again = again or self._in_turn()[0]
                    outcome = self._try(trial, again, finds_locks=True)
                    if outcome.verdict == verdict and _agree(in_turn, again, verdict):
                        yield again, outcome

    def _in_turn(self) -> tuple[InTurn, list[Step]]:
        try:
            with forked(self._environment, [self._work()] * 2) as (first, second):
                first.free_steps = second.free_steps = lambda: ALL
                answers = self._answers([first])
                writes = (s for s in first.steps if s.statement and s.statement.effect == "write")
                names = [name for step in writes for name in sorted(self._counted(step.tables))]
                if answers[0].kind == "error" or not any(step.durable for step in first.steps):
                    raise DoesNotRepeat(
                        f"write nothing, or fail, in a process of their own ({answers[0].text})"
                    )
                once = self._reader.read(names)
                answers += self._answers([second])
            twice = self._reader.read(names)
        finally:
            self._snapshot.restore()
        before = self._reader.read(names)
        shared = [step for step in first.steps if not step.private]
        written = verdicts.without_logs([name for name in dict.fromkeys(names) if name in once])
        self._written = set(written)
        return InTurn((answers[0], answers[1]), before, once, twice, written), shared

    def _orders(self, steps: list[Step]) -> Iterator[Trial]:
        """Stops A before each write that follows news, and then lets the two alternate.

        News is a read of a table that the call writes, or a commit. To stop between two reads, or
        between two writes of one transaction, gives B nothing more to go wrong on.
        """
        stops, has_news = [], False
        for at, step in enumerate(steps):
            takes_lock = step.statement is not None and step.statement.effect == "lock"
            if has_news and (step.may_write or takes_lock):
                stops.append(at)
                has_news = False
            has_news |= step.durable or (step.reads_tables and bool(step.tables & self._written))
        if len(stops) > MAX_STOPS:
            stops = [stops[at * len(stops) // MAX_STOPS] for at in range(MAX_STOPS)]
        for stop in stops:
            yield Trial((0, 1), stop)
        if any(step.leaves_open for step in steps) or len(stops) > 1:
            yield Trial((0, 1) * (len(steps) + 1))

    def _crashes(self, steps: list[Step]) -> Iterator[Trial]:
        """Kills A after each commit that a change to a table that counts has yet to follow."""
        changes = [
            at for at, step in enumerate(steps) if step.changed and step.tables & self._written
        ]
        ends = [at for at, step in enumerate(steps) if step.durable]
        for commits, at in enumerate(ends[:MAX_CRASHES], 1):
            if changes and changes[0] <= at < changes[-1]:
                yield Trial(stop=at + 1, commits=commits)

    def _try(self, trial: Trial, in_turn: InTurn, finds_locks: bool = False) -> Outcome:
        try:
            with forked(self._environment, [self._work(finds_locks)] * 2) as processes:
                if trial.stop:
                    _free_up_to(trial.stop, *processes)
                if trial.commits:
                    processes[0].commits = trial.commits
                    answers = [answer for one in processes for answer in self._answers([one])]
                else:
                    answers = self._answers(processes, trial.order)
            tables = self._reader.read(in_turn.once)
        finally:
            self._snapshot.restore()
        steps = [[Taken(s, *one.notes[s]) for s in one.steps if not s.private] for one in processes]
        outcome = Outcome(trial, answers, steps, tables)
        if trial.commits:
            return replace(outcome, verdict=verdicts.of_crash(in_turn, tables))
        sent = [process.steps for process in processes]
        return replace(outcome, verdict=verdicts.of_race(in_turn, answers, sent, tables))

    def _answers(
        self, processes: Sequence[ActorProcess], order: Sequence[int] = ()
    ) -> list[Answer]:
        scheduler = Scheduler(len(processes), self._environment, DEADLINE, None)
        try:
            attempts = scheduler.run(processes, [None] * len(processes), order)
        except StoreproofError:
            raise CannotSearch(
                f"take over {DEADLINE:.0f} seconds in a process of their own"
            ) from None
        for process, one in zip(processes, attempts, strict=True):
            if isinstance(one.error, ProcessEnded) and process.commits:
                return [Answer("killed")]
            if isinstance(one.error, CannotSearch):
                raise one.error
            if one.error:
                raise CannotSearch(f"fail in a process of their own ({type(one.error).__name__})")
        return [one.value for one in attempts]


def _free_up_to(stop: int, first: ActorProcess, second: ActorProcess) -> None:
    """Lets each run unasked wherever the other cannot make it wait, but has A stop once."""
    first.free_steps = lambda: ALL if second.has_ended else 0 if first.steps else stop
    second.free_steps = lambda: ALL if first.has_ended or not _holds_locks(first.steps) else 0


def _holds_locks(steps: list[Step]) -> bool:
    """Says whether a caller that stands before its last step may hold a lock in the database."""
    holding = set()
    for step in steps[:-1]:
        is_plain_read = step.statement is not None and step.statement.effect == "read"
        if not step.leaves_open:
            holding.discard(step.connection)
        elif not is_plain_read or (step.connection and step.connection.reports_busy):
            holding.add(step.connection)
    return bool(holding) or any(s.statement and s.statement.takes_session_lock for s in steps)


def _agree(one: InTurn, other: InTurn, verdict: Verdict) -> bool:
    """Says whether two runs in turn were alike in all that the verdict rests on."""

    def basis(in_turn: InTurn) -> object:
        tables = [state.get(verdict.table) for state in (in_turn.once, in_turn.twice)]
        if verdict.kind == verdicts.UNFINISHED or not verdict.column:
            return in_turn.answers, [table and verdicts.count(table) for table in tables]
        return in_turn.answers, [table and table[verdict.column] for table in tables]

    return basis(one) == basis(other)
