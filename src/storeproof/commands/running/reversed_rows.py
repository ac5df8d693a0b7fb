"""`storeproof run --reverse-rows`: the column `sqlite-reversed`, and why a test fails only there.

The column's pytest takes itself for one on `sqlite`, so that marks, known failures and settings
for SQLite hold there too. Its record gets the column's name afterwards.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from textwrap import shorten

from msgspec.structs import replace

from storeproof.commands.show import say
from storeproof.config import Project
from storeproof.coverage_gate.merge import Part
from storeproof.coverage_gate.record import REVERSED, Record, Result
from storeproof.launch.launcher import Launcher
from storeproof.launch.protocol import Task
from storeproof.launch.row_order import AnyEvent, Diagnosed, UnorderedQuery
from storeproof.launch.servers import Servers
from storeproof.observe.sql.shorten import shortened
from storeproof.problems import Problem, StoreproofError, abbreviate, problem
from storeproof.providers.redact import Redactor
from storeproof.systems import command_line

MAX_TESTS = 30
"""How many failed tests are searched for their cause."""


def add_column(servers: Servers) -> None:
    if "sqlite" not in servers.names:
        cause = "--reverse-rows compares with sqlite, which this run leaves out."
        raise StoreproofError("bad-config", cause, "Add sqlite to the providers.")
    servers.entries[REVERSED] = servers.entries["sqlite"]
    servers.names.insert(servers.names.index("sqlite") + 1, REVERSED)


def as_column(record: Record) -> Record:
    """Gives what the record says of `sqlite`, under the column's name."""
    return replace(
        record,
        providers=[replace(one, name=REVERSED) for one in record.providers if one.name == "sqlite"],
        enrolments=[
            replace(one, providers=[REVERSED])
            for one in record.enrolments
            if "sqlite" in one.providers
        ],
        results=[_renamed(one) for one in record.results if one.provider == "sqlite"],
    )


def _renamed(result: Result) -> Result:
    if result.outcome == "passed" and result.evidence == "change":
        reason = "its statements were not seen, so its rows were not reversed"
        return replace(result, provider=REVERSED, outcome="unsupported", reason=reason)
    return replace(result, provider=REVERSED)


def find_causes(
    launcher: Launcher, project: Project, arguments: Sequence[str], parts: list[Part]
) -> list[Problem]:
    """Describes the queries on whose order the tests that fail only in the column depend."""
    own = [one for part in parts for one in part.record.results if one.provider in part.providers]
    passed = {one.test for one in own if (one.provider, one.outcome) == ("sqlite", "passed")}
    failed = [one.test for one in own if (one.provider, one.outcome) == (REVERSED, "failed")]
    if not (tests := [test for test in failed if test in passed]):
        return []
    say(f"Looking for the queries behind {_count(tests)} that failed only on {REVERSED}.")
    plugin, advice = "storeproof.plugin.existing.row_order:FindingOrder", project.config.app.advice
    task = Task(plugin, {"tests": tests[:MAX_TESTS]}, advice)
    launcher.wait(child := launcher.start(arguments, "sqlite", task=task, events=AnyEvent))
    found = [event for event in child.events if isinstance(event, Diagnosed)]
    assert launcher.servers
    redact = Redactor(launcher.servers.entries.values())
    return [Problem(one.code, redact(one.message)) for one in _described(tests, found)]


def _described(tests: list[str], found: list[Diagnosed]) -> Iterator[Problem]:
    by_line: dict[tuple[str, int], tuple[UnorderedQuery, list[str]]] = {}
    for one in found:
        for query in one.queries if one.is_confirmed else ():
            by_line.setdefault((query.file, query.line), (query, []))[1].append(one.test)
    for query, failed in by_line.values():
        cause = f"{_place(query)} has a query with no ORDER BY. With its rows reversed, "
        cause += f"{abbreviate(failed, 1)} {'fail' if failed[1:] else 'fails'}."
        cure = f"{_sql(query)}\nGive it an order, or compare without order in the test."
        yield problem("order-assumed", cause, f"{cure}\n{_replay(failed[0])}")
    for one in found:
        if one.queries and not one.is_confirmed:
            cause = f"{one.test} fails only on {REVERSED}, and no one query was shown to cause it."
            lines = (f"{_place(query)}: {_sql(query)}" for query in one.queries[-5:])
            cure = "\n".join(["These are the last whose results differ there:", *lines])
            yield problem("order-assumed", cause, f"{cure}\n{_replay(one.test)}")
    reasons = dict.fromkeys(tests, "were not searched")
    for one in found:
        reasons[one.test] = "" if one.queries else "sent no query here whose result differs"
        if not one.passes_alone:
            reasons[one.test] = "fail by themselves even unreversed"
    unexplained = defaultdict(list)
    for test, reason in reasons.items():
        unexplained[reason].append(test)
    for reason, names in unexplained.items():
        if reason:
            cause = f"Tests that fail only on {REVERSED}, but {reason}: {abbreviate(names)}."
            yield problem("order-assumed", cause, _replay(names[0]))


def _place(query: UnorderedQuery) -> str:
    whose = ", the test's own code" if query.is_the_tests else ""
    return f"{query.file}:{query.line} ({query.function}{whose})"


def _sql(query: UnorderedQuery) -> str:
    return shorten(shortened(" ".join(query.sql.split())), 200, placeholder=" ...")


def _replay(test: str) -> str:
    return f"To replay it: pytest --storeproof-provider={REVERSED} {command_line(test)}"


def _count(tests: list[str]) -> str:
    return f"{len(tests)} {'test' if len(tests) == 1 else 'tests'}"
