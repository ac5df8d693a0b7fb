"""What a run found. Every verdict and every rendering is made from this alone."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple, TypeVar, get_args

import msgspec

from storeproof.problems import Problem, change_texts, escape_surrogates

RECORD_FORMAT = 2
"""In format 1 a result stands for all of a clause's cases. It is read as it is, with no `test`."""

Mode = Literal["strict", "local", "shard"]
Verdict = Literal["pass", "partial", "fail", "unfinished"]
Outcome = Literal[
    "passed",
    "no_database",
    "unsupported",
    "unavailable",
    "out_of_scope",
    "known_failure",
    "unproven",
    "not_run",
    "failed",
]
"""From best to worst: the order decides which of several outcomes stands."""
Evidence = Literal["none", "change", "statement", "exempt"]
Skip = Literal["", "declared", "set-up", "database set-up", "undeclared"]
"""Who skipped a test. `declared` is a mark, a hook or its own body, where those may declare a gap.

`database set-up` is a fixture or a `setUp` that had met a database by then.
"""
WEAKEST_FIRST: tuple[Evidence, ...] = ("exempt", "none", "change", "statement")
BEST_FIRST: tuple[Outcome, ...] = get_args(Outcome)


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    return max(outcomes, key=BEST_FIRST.index)


def strongest(evidence: Iterable[Evidence]) -> Evidence:
    return max(evidence, key=WEAKEST_FIRST.index, default="exempt")


REVERSED = "sqlite-reversed"
"""The column that `storeproof run --reverse-rows` adds. It is no provider, and is never pinned."""
NO_SCHEMA = "the schema could not be built"
"""How the reason starts for a test that did not run because of that."""
NOT_SELECTED = "not selected"
"""Why a file is among the `uncollected`, when the run's paths or options left it out."""
DESELECTED = "deselected"
NOT_COLLECTED = "pytest did not collect it"
OTHER_PROCESS = "pytest did not run on this provider"
"""These three say why a test that was expected did not run."""


class Key(NamedTuple):
    """Identifies an enrolment. Two modules may each have a `TestSql` of one suite."""

    suite: str
    enrolment: str
    module: str


_shared_key = lru_cache(maxsize=4096)(Key)
"""A record has many results of few enrolments, and making a named tuple is slow."""


class ProviderState(msgspec.Struct):
    name: str
    status: Literal["ready", "unset", "blocked", "error"]
    server: str = ""
    reason: str = ""
    variable_set: bool = False
    drivers: list[str] = []
    """Those through which tests that passed sent their statements."""
    is_experimental: bool = False
    """Whether Storeproof itself has never been run on this product."""
    working_lines: list[str] = []
    """A short hash of each line of the application that sent it a statement."""
    dialects: list[str] = []
    """The SQLAlchemy dialects and Django engines that wrote the tests' statements."""
    is_named: bool = False
    """Whether the project's settings name it, so that its absence is worth a line on a laptop."""


class Clause(msgspec.Struct, gc=False):
    fingerprint: str
    needs: tuple[str, ...] = ()
    data: str | None = None
    """The fingerprint of its data. None in a record from before there was one."""
    promise: str = ""
    source: str = ""
    """Its file and line."""


class Enrolment(msgspec.Struct):
    """What is expected: each of these clauses on each of these providers."""

    suite: str
    enrolment: str
    module: str
    providers: list[str]
    clauses: dict[str, Clause]
    contract: str = ""
    plain: bool = False
    """A module's plain tests, each of which may be on only some of the providers."""
    unobserved: str = ""
    implementations: list[str] = []
    """The classes that `create` built in tests that passed."""
    existing: bool = False
    """A module of an existing suite, run in a process for each provider."""

    @property
    def key(self) -> Key:
        return Key(self.suite, self.enrolment, self.module)


class Agreed(msgspec.Struct, gc=False):
    """What one case gave to `agree`."""

    digest: str
    shown: str


class TimelineEvent(msgspec.Struct, omit_defaults=True):
    """One step of a failed search, as text with nothing secret in it."""

    actor: int
    text: str
    values: str = ""
    result: str = ""
    source: str = ""
    """The application's file and line."""
    is_conflict: bool = False
    """Whether it conflicts with a step of another actor."""
    is_catalog: bool = False
    """Whether it only asks the database about its own tables."""


class Timeline(msgspec.Struct):
    """What happened in the order, or at the point, at which a search failed."""

    title: str
    actors: list[str]
    events: list[TimelineEvent]
    replay: str = ""
    """The command that runs it again."""


class Rejection(msgspec.Struct, frozen=True, gc=False):
    """A statement that the provider rejected as invalid."""

    line_id: str
    """As in `working_lines`."""
    source: str
    statement: str
    error: str
    is_swallowed: bool
    """False if the error reached the test's own code."""
    path_id: str = ""
    """A hash of all the application's calls from the test to that line."""
    worked_on: str = ""


class Failure(msgspec.Struct, omit_defaults=True):
    """Where a test failed."""

    source: str = ""
    """The file and line that sent the statement, or else the project's innermost that raised."""
    function: str = ""
    code: str = ""
    """The text of that line, and of those that it continues."""
    statement: str = ""
    """The one that the database refused, without its parameters."""
    error: str = ""
    """What the database said to it."""
    details: list[str] = []
    """The next lines of any other error's message, such as an assertion's difference."""
    test_source: str = ""
    """The line that the test itself had reached."""
    replay: str = ""
    """The command that runs it again."""


class Result(msgspec.Struct, gc=False):
    """One pytest test on one provider."""

    suite: str
    enrolment: str
    clause: str
    provider: str
    outcome: Outcome
    reason: str
    module: str
    cases: int = 0
    """1 if it is in scope. More only for a whole clause: in format 1, or from `clauses.fold`."""
    test: str = ""
    """pytest's id."""
    function: str = ""
    case: str = ""
    """Its parameters, without the provider."""
    is_collected: bool = True
    """False if it was only expected here. It gives way to what another process collected."""
    skip: Skip = ""
    evidence: Evidence = "exempt"
    """`exempt` where none is asked for."""
    used_tables: bool = True
    """False if it was watched, and sent nothing more than `SELECT 1` or a look at the catalog."""
    elsewhere: str = ""
    """Another database that the test sent statements to."""
    unobserved: str = ""
    """The reason that a plain test's marker gives."""
    rejections: tuple[Rejection, ...] = ()
    agreed: dict[str, Agreed] | None = None
    """By the name of the case."""
    orders: int | None = None
    """How many orders or crash points were tried."""
    exhaustive: bool | None = None
    limits: tuple[str, ...] = ()
    """What limited a search, each in a phrase."""
    timeline: Timeline | None = None
    failure: Failure | None = None
    seconds: float = 0.0
    in_scope: bool = True
    """False if `out_of_scope` covers it, whether or not it ran."""

    # Set by weighing.
    reported: tuple[Outcome, str] | None = None
    """The outcome and the reason that it had before."""
    swallowed: Rejection | None = None
    accepted: str = ""
    """The reason in the accepted file, if that made a declared gap of it."""

    # Only for a whole clause.
    counts: dict[Outcome, int] | None = None
    """How many cases had each outcome, where they differ."""
    silent: tuple[str, ...] = ()
    """The cases that passed with no evidence."""
    waiting: list[str] | None = None
    """The cases that did not run, when others did. Another job may run them."""
    so_far: Outcome | None = None
    """The outcome of those others."""

    @property
    def key(self) -> Key:
        return _shared_key(self.suite, self.enrolment, self.module)

    @property
    def label(self) -> str:
        """Names it within its enrolment, alike on every provider."""
        return f"{self.clause}[{self.case}]" if self.case else self.clause

    @property
    def names(self) -> set[str]:
        """What `agreed`, and format 1's `silent`, may call its case."""
        return {self.case, f"{self.function} {self.case}".strip()}


class Implementation(msgspec.Struct, frozen=True, order=True):
    """A class that `scan` found, and that is not exempt."""

    name: str
    contract: str
    suite: str


class Change(msgspec.Struct, frozen=True):
    """One difference from the baseline."""

    kind: Literal["lost", "weaker", "edited", "gained"]
    what: str
    since: str = ""
    """The base branch, if only its baseline shows this. The pull request has accepted it."""


class Record(msgspec.Struct, kw_only=True):
    format: int = RECORD_FORMAT
    verdict: Verdict
    problems: list[Problem] = []
    """What the gate reported: `errors`, `omissions`, and whatever the rules found."""
    providers: list[ProviderState] = []
    results: list[Result] = []
    enrolments: list[Enrolment] = []
    mode: Mode = "local"
    commit: str = ""
    project: str = ""
    """The name of its folder."""
    ended_at: str = ""
    """In UTC, as in "2026-03-01 14:05"."""
    require: list[str] = []
    implementations: list[Implementation] = []
    exempt: dict[str, str] = {}
    out_of_scope: dict[str, str] = {}
    allow: dict[str, str] = {}
    accepted: dict[str, str] = {}
    """The accepted file's entries for tests."""
    collected: list[str] = []
    """The files that tests were collected from."""
    uncollected: dict[str, str] = {}
    """Files that hold tests of ours and gave none, each with the reason."""
    errors: list[Problem] = []
    """Met while running; each fails any run."""
    omissions: list[Problem] = []
    """Met while running; each fails a strict run."""
    remarks: list[str] = []
    """What the run came across, and a reader must know. Judging puts them among the notes."""
    notes: list[str] = []
    """Shown with the verdict, and fail nothing."""
    changes: list[Change] | None = None
    """None if the run was judged without a baseline."""

    @property
    def green(self) -> bool:
        return self.verdict in ("pass", "partial")


T = TypeVar("T", bound=msgspec.Struct)


def encodable(value: T) -> T:
    """The value, with each lone surrogate in any of its fields written as an escape."""
    try:
        msgspec.json.encode(value)
    except UnicodeEncodeError:
        escaped = change_texts(msgspec.to_builtins(value), escape_surrogates)
        return msgspec.convert(escaped, type(value))
    return value
