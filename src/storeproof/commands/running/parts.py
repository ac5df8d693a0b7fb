"""Reads what a provider's pytest found, and says which of it another provider may have caused."""

import os
import re

from storeproof.commands.running.output import Output
from storeproof.commands.running.reversed_rows import as_column
from storeproof.config import Project
from storeproof.coverage_gate.merge import Part, join
from storeproof.coverage_gate.record import REVERSED, Record
from storeproof.coverage_gate.rules import default_mode
from storeproof.coverage_gate.weighing import weigh
from storeproof.launch.launcher import Child
from storeproof.launch.protocol import Stopped
from storeproof.problems import Problem
from storeproof.report import files
from storeproof.report.judging import with_accepted

NO_TESTS_COLLECTED = 5
"""pytest's exit code. This process has no other reason to spend the time to import pytest."""
_ORDERLY_CODES = (0, 1, 2, 4, NO_TESTS_COLLECTED)
"""With any other, pytest or its process broke."""
_VARYING = re.compile(r"[0-9a-f]*\d[0-9a-f]*")
"""Numbers, and the random part of a database's name."""


def part_of(child: Child, output: Output) -> Part:
    record = _record_of(child, output)
    named = as_column(record) if child.provider == REVERSED else record
    return Part([child.provider, *child.job.also], named)


def _record_of(child: Child, output: Output) -> Record:
    """Reads a child's record, and adds an error if the child's end does not agree with it."""
    record, code, name = files.read_record(child.out), child.exit.result(), child.provider
    if isinstance(record, Problem):
        record = Record(verdict="unfinished", mode=default_mode(os.environ))
    if stops := [event.problem for event in child.events if isinstance(event, Stopped)]:
        record.errors = stops[:1]
    elif record.verdict == "unfinished":
        cause = f"pytest never reached its end on {name}; its exit code was {code}."
        record.errors = [output.explained("unfinished", cause, child)]
    elif code not in (0, NO_TESTS_COLLECTED) and record.green:
        cause = f"pytest's exit code was {code} on {name}, though no test of the matrix failed."
        record.errors.append(output.explained("pytest-failed", cause, child))
    elif code not in _ORDERLY_CODES:
        cause = f"pytest ended with the exit code {code} on {name}."
        record.errors.append(output.explained("pytest-failed", cause, child))
    return record


def not_passed(part: Part, parts: list[Part], project: Project) -> list[str]:
    """Lists the part's tests that count against the run, once weighed beside all the `parts`."""
    results = weigh(with_accepted(join(parts), project))
    return [
        one.test
        for one in results
        if one.provider in part.providers
        if one.outcome in ("failed", "unproven") or (one.outcome == "not_run" and one.skip)
    ]


def ends_of(part: Part) -> dict[str, object]:
    """Gives how each test that ran has ended, in a form that two runs of it can be compared in."""
    return {
        one.test: (one.outcome, one.evidence, _VARYING.sub("", one.reason))
        for one in part.record.results
        if one.provider in part.providers and (one.outcome != "not_run" or one.skip)
    }
