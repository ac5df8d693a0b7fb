"""The rules for input. Each check gives its argument back in the form that a store keeps."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import TypeVar
from uuid import UUID

from storeproof.suites.jobs.contract import TooLarge
from storeproof.suites.jobs.records import (
    FINAL,
    Done,
    Fail,
    History,
    Limits,
    NewJob,
    Outcome,
    Report,
    Retry,
    Schedule,
    State,
    Stopped,
)
from storeproof.suites.kit.inputs import is_text

T = TypeVar("T")

_MAX_INTEGER = 2**63 - 1


def typed(value: T, kind: type, what: str) -> T:
    if not isinstance(value, kind):
        raise ValueError(f"{what} must be of type {kind.__name__}, not {type(value).__name__}")
    return value


def job_id(id: UUID) -> UUID:
    return typed(id, UUID, "a job's id")


def instant(value: datetime) -> datetime:
    if typed(value, datetime, "an instant").utcoffset() is None:
        raise ValueError("an instant must have a time zone, such as datetime.UTC")
    return value.astimezone(UTC)


def integer(value: int, what: str) -> int:
    if abs(typed(value, int, what)) > _MAX_INTEGER:
        raise ValueError(f"{what} must fit in 64 bits")
    return value


def lowered(limit: int, bound: int = 2**31 - 1) -> int:
    if typed(limit, int, "limit") < 1:
        raise ValueError("limit must be at least 1")
    return min(limit, bound)


def cap(value: int | None) -> int | None:
    if value is not None and integer(value, "cap") < 0:
        raise ValueError("cap must be at least 0, or None to lift it")
    return value


def deadline(now: datetime, lease: timedelta) -> datetime:
    if typed(lease, timedelta, "lease") <= timedelta(0):
        raise ValueError("lease must be positive")
    return instant(now) + lease


def retry_times(now: datetime, backoff: Iterable[timedelta]) -> list[datetime]:
    return [instant(now) + typed(delay, timedelta, "a backoff") for delay in backoff]


def cursor_move(expected: datetime, to: datetime) -> tuple[datetime, datetime]:
    if instant(to) <= instant(expected):
        raise ValueError("a cursor only moves forward: `to` must be later than `expected`")
    return instant(expected), instant(to)


def final_states(states: Iterable[State]) -> list[State]:
    distinct = list(dict.fromkeys(states))
    if any(state not in FINAL for state in distinct):
        raise ValueError("only SUCCEEDED, FAILED and CANCELLED jobs can be purged")
    return distinct


@dataclass(frozen=True)
class Policy:
    """The checks that depend on how a store was built."""

    limits: Limits
    history: History

    def __post_init__(self) -> None:
        typed(self.limits, Limits, "limits")
        typed(self.history, History, "history")

    def name(self, name: str) -> str:
        if (
            not typed(name, str, "a name")
            or name != name.strip()
            or "\0" in name
            or not is_text(name)
        ):
            raise ValueError(
                "a name must not be empty, start or end with whitespace, or hold NUL or a surrogate"
            )
        self._within("name", len(name))
        return name

    def names(self, names: Iterable[str]) -> list[str]:
        """In order, without repeats."""
        if isinstance(names, str):
            raise ValueError("queues and tags are collections: put a single name in a list")
        return list(dict.fromkeys(map(self.name, names)))

    def filters(self, state: State | None, **names: str | None) -> dict[str, object]:
        """Those that are set."""
        given: dict[str, object] = {
            field: self.name(name) for field, name in names.items() if name is not None
        }
        return given if state is None else {**given, "state": typed(state, State, "state")}

    def page(self, limit: int | None) -> int:
        return self.limits.page if limit is None else lowered(limit, self.limits.page)

    def new_job(self, job: NewJob) -> NewJob:
        parents = frozenset(map(job_id, job.parents))
        self._within("parents", len(parents))
        return NewJob(
            job_id(job.id),
            self.name(job.kind),
            self.name(job.queue),
            self._bytes("payload", job.payload),
            instant(job.due),
            self.names(job.tags),
            parents,
            bool(job.always),
        )

    def schedule(self, s: Schedule) -> Schedule:
        self.names([s.name, s.spec, s.kind, s.queue])
        return replace(s, payload=self._bytes("payload", s.payload), cursor=instant(s.cursor))

    def report(self, report: Report) -> Report:
        return Report(
            job_id(report.job_id),
            self.name(report.worker),
            typed(report.attempt, int, "attempt"),
            self._outcome(report.outcome),
            self.names(report.tags),
        )

    def _outcome(self, outcome: Outcome) -> Outcome:
        match outcome:
            case Done(None) | Stopped():
                return outcome
            case Done(output) if output is not None:
                return Done(self._bytes("output", output))
            case Retry(at, detail):
                return Retry(instant(at), self._detail(detail))
            case Fail(detail):
                return Fail(self._detail(detail))
        raise ValueError("an outcome must be Done(), Retry(at), Fail() or Stopped()")

    def _detail(self, detail: str | None) -> str | None:
        if detail is None or self.history is not History.FULL:
            return None
        # An error message may quote undecodable bytes, and that must not cost a job its outcome.
        encoded = typed(detail, str, "detail").encode(errors="replace")
        return encoded[: self.limits.detail].decode(errors="ignore") or None

    def _bytes(self, field: str, value: bytes) -> bytes:
        self._within(field, len(typed(value, bytes, field)))
        return value

    def _within(self, field: str, size: int) -> None:
        if size > getattr(self.limits, field):
            raise TooLarge(field)
