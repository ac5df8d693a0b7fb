"""What a record means to a reviewer. The text, Markdown and HTML renderers all start from this."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from storeproof.coverage_gate.clauses import by_clause, fold
from storeproof.coverage_gate.record import (
    BEST_FIRST,
    Enrolment,
    Key,
    Outcome,
    ProviderState,
    Record,
    Result,
)
from storeproof.coverage_gate.rules import FAILED
from storeproof.problems import Problem, abbreviate
from storeproof.report.causes import Cause, alike, causes_of
from storeproof.report.found import Found

VERDICTS = {
    "pass": "everything expected ran, and gaps are declared",
    "partial": "nothing failed, but this run does not prove full coverage",
    "fail": "do not rely on this run",
    "unfinished": "the run did not reach its end, so it proves nothing",
}
TROUBLE: set[Outcome] = {"failed", "not_run", "unproven"}
_SAYS_NOTHING: set[Outcome] = {"unavailable", "not_run", "out_of_scope"}
"""Of the backend: the test never met it."""


def word(outcome: Outcome) -> str:
    words = {"failed": "FAILED", "unavailable": "not covered"}
    return words.get(outcome, outcome.replace("_", " "))


def in_words(counts: Counter[Outcome]) -> str:
    return ", ".join(f"{counts[one]} {word(one)}" for one in BEST_FIRST if counts[one])


@dataclass
class Cell:
    """One row on one provider."""

    results: list[Result] = field(default_factory=list)
    """One for each of a suite's clauses, or for each plain test."""
    counts: Counter[Outcome] = field(default_factory=Counter)
    """Of a suite's clauses, or of plain tests as pytest counts them."""
    is_unobserved: bool = False
    cases: dict[tuple[Key, str], list[Result]] = field(default_factory=dict)
    """The results that each of a suite's clauses stands for."""

    @property
    def has_tick(self) -> bool:
        return self.counts.keys() - {"no_database"} == {"passed"} and not self.is_unobserved

    @property
    def has_trouble(self) -> bool:
        return not TROUBLE.isdisjoint(self.counts)

    @property
    def text(self) -> str:
        if self.counts.keys() == {"unavailable"}:
            return "not covered"
        return in_words(self.counts) + " (unobserved)" * self.is_unobserved or "-"


@dataclass
class Row:
    """An enrolment of a suite, or a file or a named group of plain tests."""

    suite: str
    """Blank for plain tests."""
    name: str
    enrolments: list[Enrolment] = field(default_factory=list)
    cells: dict[str, Cell] = field(default_factory=lambda: defaultdict(Cell))

    @property
    def title(self) -> str:
        classes = (name for one in self.enrolments for name in one.implementations)
        built = abbreviate((name.rpartition(".")[2] for name in classes), 3)
        return f"{built} ({self.name})" if built else self.name

    @property
    def has_trouble(self) -> bool:
        return any(cell.has_trouble for cell in self.cells.values())

    @cached_property
    def tests(self) -> dict[tuple[Key, str], dict[str, Result]]:
        """Each test's results, by provider."""
        tests: dict[tuple[Key, str], dict[str, Result]] = defaultdict(dict)
        for provider, cell in self.cells.items():
            for result in cell.results:
                tests[result.key, result.label][provider] = result
        return tests


@dataclass
class Difference:
    """Tests of one row that ended in the same way, which was not the same on every backend."""

    row: Row
    tests: list[str]
    outcomes: dict[str, Outcome]
    reasons: dict[str, str]
    """By provider, for the first of the tests."""

    @property
    def reason(self) -> str:
        """Gives each reason after the providers that gave it."""
        providers: dict[str, list[str]] = defaultdict(list)
        for name, reason in self.reasons.items():
            providers[reason].append(name)
        return "; ".join(f"{', '.join(names)}: {reason}" for reason, names in providers.items())


@dataclass
class Provider:
    name: str
    is_required: bool
    has_run: bool
    status: str
    detail: str


class Report:
    def __init__(
        self, record: Record, findings: Sequence[Found] = (), has_run: bool = True
    ) -> None:
        """Without `has_run` there is no record, and only findings are shown."""
        self.has_run = has_run
        self.record = record
        self.findings = findings
        self.rows = _rows(record)
        self.counts: dict[str, Counter[Outcome]] = defaultdict(Counter)
        for row in self.rows:
            for name, cell in row.cells.items():
                self.counts[name] += cell.counts
        named = [p for p in record.providers if p.name in self.counts or _is_due(p, record)]
        self.absent = [p for p in named if p.status == "unset" and not _is_due(p, record)]
        """Unset, and not required."""
        self.providers = [self._provider(p) for p in named if p not in self.absent]
        self.columns = [p.name for p in self.providers if p.name in self.counts]

    @property
    def meaning(self) -> str:
        if (self.record.mode, self.record.verdict) == ("shard", "partial"):
            return "this is one shard, to be judged with the others by `storeproof check`"
        return VERDICTS[self.record.verdict]

    @cached_property
    def causes(self) -> list[Cause]:
        return causes_of(self.record)

    @property
    def problems(self) -> list[Problem]:
        """All but the one that only lists the failures, which `causes` tells better."""
        return [one for one in self.record.problems if one.code != FAILED or not self.causes]

    @cached_property
    def limits(self) -> dict[str, list[Result]]:
        """The searches that passed, by what limited them."""
        found = defaultdict(list)
        for result in self.record.results:
            for limit in result.limits if result.outcome == "passed" else ():
                found[limit].append(result)
        return found

    def total(self, rows: Iterable[Row], columns: Iterable[str]) -> Counter[Outcome]:
        cells = (row.cells[name] for name in columns for row in rows)
        return sum((cell.counts for cell in cells), Counter())

    @property
    def summary(self) -> str:
        record = self.record
        if record.verdict == "unfinished":
            return ""
        suites = self.total([row for row in self.rows if row.suite], self.columns)
        plain = self.total([row for row in self.rows if not row.suite], self.columns)
        commit = f" at commit {record.commit[:12]}" if record.commit else ""
        parts = [f"A {record.mode} run{commit}{'' if suites or plain else ', with no results'}."]
        parts += [f"Clauses: {in_words(suites)}."] if suites else []
        parts += [f"Tests: {in_words(plain)}."] if plain else []
        if searches := [result for result in record.results if result.orders]:
            tried = sum(result.orders or 0 for result in searches)
            whole = sum(bool(result.exhaustive) for result in searches)
            parts.append(f"Searches: {len(searches)}. Orders and crash points tried: {tried}.")
            if cut := len(searches) - whole:
                parts.append(f"Searches that a failure or a limit cut short: {cut}.")
        return " ".join(parts)

    @property
    def not_covered(self) -> str:
        return describe_absent(self.absent)

    @cached_property
    def differences(self) -> list[Difference]:
        """The tests whose outcomes differ between providers, the worst first."""
        found: list[Difference] = []
        for row in self.rows:
            same: dict[object, Difference] = {}
            for (_, test), results in row.tests.items():
                if differs(results.values()):
                    outcomes = {name: result.outcome for name, result in results.items()}
                    met = [r for r in results.values() if r.outcome not in _SAYS_NOTHING]
                    reasons = {r.provider: reason_of(r) for r in met if r.reason}
                    key = *map(alike, reasons.values()), *outcomes.items()
                    same.setdefault(key, Difference(row, [], outcomes, reasons)).tests.append(test)
            found += same.values()
        return sorted(found, key=lambda one: -max(map(BEST_FIRST.index, one.outcomes.values())))

    def _provider(self, state: ProviderState) -> Provider:
        counts = self.counts.get(state.name, Counter())
        has_run = state.status == "ready" and bool(counts["passed"] or counts["failed"])
        status = "not coverable" if state.status == "blocked" else "not covered"
        if state.status != "ready":
            detail = state.reason
        elif has_run:
            through = f", through {' and '.join(state.drivers)}" if state.drivers else ""
            through += f" ({', '.join(state.dialects)})" if state.dialects else ""
            status, detail = "ran" if counts["passed"] else "only failed", state.server + through
            passes = (r for r in self.record.results if r.provider == state.name)
            if counts["passed"] and not any(
                r.outcome == "passed" and r.used_tables for r in passes
            ):
                status = "ran, but no table was seen used"
        elif counts.keys() <= _SAYS_NOTHING:
            detail = "no test ran on it"
        else:
            detail = f"no test passed on it: {in_words(counts)}"
        detail = _labelled(detail, state)
        return Provider(state.name, state.name in self.record.require, has_run, status, detail)


def differs(results: Iterable[Result]) -> bool:
    return len({result.outcome for result in results} - _SAYS_NOTHING) > 1


def reason_of(result: Result) -> str:
    """Prefers the database's own words to those of the ORM that passed them on."""
    return (result.failure and result.failure.error) or result.reason


def describe_absent(providers: Iterable[ProviderState]) -> str:
    return ", ".join(f"{p.name} ({_labelled(p.reason, p)})" for p in providers)


def _labelled(text: str, provider: ProviderState) -> str:
    return f"{text}; experimental" if provider.is_experimental else text


def _is_due(provider: ProviderState, record: Record) -> bool:
    return provider.variable_set or provider.status == "error" or provider.name in record.require


def _rows(record: Record) -> list[Row]:
    names = Counter(enrolment.key[:2] for enrolment in record.enrolments)
    rows: dict[tuple[str, str], Row] = {}
    homes: dict[Key, tuple[Row, Enrolment]] = {}
    for one in sorted(record.enrolments, key=lambda enrolment: enrolment.key):
        if one.plain:
            is_group = one.suite != one.enrolment.removesuffix(".py")
            at = "", one.suite if is_group else one.module
        else:
            is_unique = names[one.key[:2]] == 1
            at = one.suite, one.enrolment if is_unique else f"{one.module}::{one.enrolment}"
        row = rows.setdefault(at, Row(*at))
        row.enrolments.append(one)
        homes[one.key] = row, one
    for (key, _, provider), cases in by_clause(record.results).items():
        if key not in homes:
            continue
        row, enrolment = homes[key]
        for result in cases if enrolment.plain else [fold(cases)]:
            cell = row.cells[provider]
            cell.results.append(result)
            if not enrolment.plain:
                cell.cases[key, result.label] = cases
            is_excused = bool(enrolment.unobserved or result.unobserved)
            cell.is_unobserved |= is_excused and result.evidence == "none"
            if enrolment.plain and result.counts and result.outcome in result.counts:
                cell.counts.update(result.counts)
            else:
                cell.counts[result.outcome] += max(result.cases, 1) if enrolment.plain else 1
    return [rows[at] for at in sorted(rows)]
