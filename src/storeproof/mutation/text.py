"""The short report that `storeproof mutate` prints."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import get_args

from storeproof.findings.model import Finding
from storeproof.findings.text import render_findings
from storeproof.mutation.events import ONLY_THE_COUNT
from storeproof.mutation.model import Mutant, Mutants, Status
from storeproof.problems import abbreviate

_NOT_NULL = re.compile(r"without `[\w.]+ IS NOT NULL`", re.I)
_NAMES_A_TIME = re.compile(r"`[^`]*(time|date|stamp|expir|until|created|modified|_at\b)", re.I)


def render(found: Mutants, is_whole: bool = False) -> Iterator[str]:
    yield from render_findings(new_survivors(found), is_whole, "survived")
    counts = Counter(mutant.status for mutant in found.mutants)
    parts = [f"{counts[status]} {status.replace('_', ' ')}" for status in get_args(Status)]
    accepted = sum(mutant.survived and bool(mutant.accepted) for mutant in found.mutants)
    if found.mutants:
        tail = f" {accepted} of the survivors accepted." if accepted else ""
        yield f"Mutants on {', '.join(found.providers)}: {', '.join(parts)}.{tail}"
    for mutant in found.mutants:
        if mutant.status == "runaway" and "stopped from" in mutant.detail:
            yield f"Runaway: {mutant.file}:{mutant.line} {mutant.change}. {mutant.detail}"
    if found.unreadable:
        yield f"Unreadable statements, which got no mutants: {abbreviate(found.unreadable)}."
    if found.left_out:
        tests = (f"{test} ({why})" for test, why in found.left_out.items())
        yield f"Tests left out: {abbreviate(tests, 10)}."
    if found.untried:
        yield f"No verdict, since no test was rerun with them: {abbreviate(found.untried, 3)}."
    if found.partial:
        yield f"This run is partial ({', '.join(found.partial)}): other tests may notice more."


def new_survivors(found: Mutants) -> Iterator[Finding]:
    """Yields the new survivors. Those that are seldom worth a look are marked as advice."""
    firsts: dict[str, Mutant] = {}
    killed: dict[object, set[str]] = defaultdict(set)
    for mutant in found.mutants:
        if mutant.status == "killed":
            killed[_source_edit(mutant)].add(mutant.change)
    for mutant in found.findings:
        # A model's default order is in every query of its table.
        first = firsts.setdefault(mutant.change, mutant)
        is_repeat = mutant.operator == "reverse_order" and mutant is not first
        is_killed_elsewhere = mutant.operator != "skip_write" and bool(
            killed[_source_edit(mutant)] - {mutant.change}
        )
        finding = mutant.as_finding()
        finding.advice = is_repeat or is_killed_elsewhere or _is_seldom_a_gap(mutant)
        yield finding


def _source_edit(mutant: Mutant) -> tuple[object, ...]:
    """Gives a key that is the same for each table that one line of shared code is used with."""
    verb, _, rest = mutant.change.partition(" ")
    return mutant.file, mutant.line, verb, rest.partition(" ")[2]


def _is_seldom_a_gap(mutant: Mutant) -> bool:
    if mutant.status != "never_mattered":
        return ONLY_THE_COUNT in mutant.detail  # Such a filter is mostly there to save work.
    if mutant.operator == "boundary":
        return bool(_NAMES_A_TIME.search(mutant.change))  # A real clock never meets it.
    return bool(_NOT_NULL.search(mutant.change))  # The column may not allow NULL at all.
