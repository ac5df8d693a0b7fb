"""Groups failures by cause: forty tests that break on one statement are one entry."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from storeproof.coverage_gate.record import Failure, Record, Result
from storeproof.problems import count_of
from storeproof.report.timelines import subject_of

_VARYING = re.compile(r"0x[0-9a-f]+|[0-9a-f]*\d[0-9a-f]*")
"""Numbers, addresses, and the random part of a database's name."""
_PHASE = re.compile(r"^in (set-up|clean-up), ")


@dataclass
class Reason:
    """What one or more providers said, and the tests to which they said it."""

    text: str
    failure: Failure
    """Of the first of those tests."""
    results: list[Result] = field(default_factory=list)

    @property
    def providers(self) -> list[str]:
        return list(dict.fromkeys(result.provider for result in self.results))


@dataclass
class Cause:
    """The failures at one line. With no line known, those with one reason."""

    reasons: list[Reason] = field(default_factory=list)
    is_caught: bool = False
    """Whether the application caught the database's error, and the tests failed later."""

    @property
    def failure(self) -> Failure:
        return self.reasons[0].failure

    @property
    def results(self) -> list[Result]:
        return [result for reason in self.reasons for result in reason.results]

    @property
    def tests(self) -> list[str]:
        return names_of(self.results)

    @property
    def title(self) -> str:
        providers = dict.fromkeys(result.provider for result in self.results)
        return f"{count_of(len(self.tests), 'test')} failed on {listed(providers)}"

    @property
    def place(self) -> str:
        source, function = self.failure.source, self.failure.function
        return f"{source} in {function}" if source and function else source

    @property
    def aftermath(self) -> str:
        """Says how the first test ended, if that was not with the database's error."""
        said = f"The application caught this error. Then the test failed: {self.results[0].reason}"
        return said if self.is_caught else ""

    @property
    def replay(self) -> str:
        first = self.results[0]
        return (first.timeline and first.timeline.replay) or self.failure.replay


def causes_of(record: Record) -> list[Cause]:
    """Gives the causes, those with the most failures first."""
    harmless = {
        (result.provider, rejection.line_id)
        for result in record.results
        if result.outcome == "passed"
        for rejection in result.rejections
    }
    rank = {provider.name: at for at, provider in enumerate(record.providers)}
    failed = [result for result in record.results if result.outcome == "failed"]
    causes: dict[object, Cause] = {}
    reasons: dict[object, Reason] = {}
    for result in sorted(failed, key=lambda result: rank.get(result.provider, 0)):
        failure = result.failure or Failure()
        caught = None if failure.statement or result.timeline else _caught(result, harmless)
        failure = caught or failure
        text = failure.error or result.reason
        if failure.statement:
            key: object = failure.source, subject_of(failure.statement), bool(caught)
        elif failure.source:
            key = failure.source
        else:
            key = alike(text)
        cause = causes.setdefault(key, Cause(is_caught=bool(caught)))
        if (said := (key, alike(text))) not in reasons:
            reasons[said] = Reason(text, failure)
            cause.reasons.append(reasons[said])
        reasons[said].results.append(result)
    return sorted(causes.values(), key=lambda cause: -len(cause.results))


def _caught(result: Result, harmless: set[tuple[str, str]]) -> Failure | None:
    """Finds a statement that was rejected before the test failed, as behind a status of 500.

    One that is also rejected in a test that passes explains nothing.
    """
    for one in result.rejections:
        if one.is_swallowed and (result.provider, one.line_id) not in harmless:
            at = {"source": one.source, "function": "", "code": "", "details": []}
            failure = result.failure or Failure()
            return replace(failure, **at, statement=one.statement, error=one.error)
    return None


def alike(reason: str) -> str:
    """Gives a form of a reason that is the same from one test or run to the next."""
    return _VARYING.sub("", _PHASE.sub("", reason))


def each_once(results: Iterable[Result]) -> list[Result]:
    """Gives each test's result on the first provider that has it."""
    firsts: dict[object, Result] = {}
    for one in results:
        firsts.setdefault((one.key, one.clause, one.function, one.case), one)
    return list(firsts.values())


def names_of(results: Iterable[Result]) -> list[str]:
    return [one.test or f"{one.enrolment} {one.label}" for one in each_once(results)]


def listed(names: Iterable[str]) -> str:
    *rest, last = names
    return f"{', '.join(rest)} and {last}" if rest else last
