"""Says in one sentence what went wrong in a timeline, and which of its steps show that."""

import re
from itertools import permutations
from typing import NamedTuple

from storeproof.coverage_gate.record import Timeline, TimelineEvent

_TABLE = re.compile(r"""\b(?:FROM|INTO|UPDATE|TABLE)\s+([\w."`\[\]]+)""", re.I)
_ONLY_READ = ("SELECT", "WITH")
_CONTROL = ("BEGIN", "COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE")


class Account(NamedTuple):
    sentence: str
    steps: list[int]
    """The positions of the events that the sentence names."""


def subject_of(sql: str) -> tuple[str, str]:
    """Gives a statement's verb and first table, alike in every dialect. It serves only display."""
    table = _TABLE.search(sql)
    name = re.sub(r"""["`\[\]]""", "", table[1]).rpartition(".")[2].lower() if table else ""
    return sql.strip().partition(" ")[0].upper(), name


def account_of(timeline: Timeline) -> Account:
    """It says only what the steps show. Whether that is the cause is for the reader to judge."""
    events, names = timeline.events, timeline.actors

    def step(at: int) -> str:
        event = events[at]
        verb, table = subject_of(event.text)
        what = f"{verb} on {table}" if table else f'"{event.text}"'
        whose = f"{names[event.actor]}'s " if len(names) > 1 else ""
        return f"{whose}{what}" + (f" at {event.source}" if event.source else "")

    raised = next((one for one in events if one.text.startswith("raises ")), None)
    ending = "the test then failed"
    if raised:
        error = raised.text.removeprefix("raises ").partition(":")[0]
        ending = f"{names[raised.actor] if len(names) > 1 else 'the call'} raised {error}"
    if len(names) == 1:
        for at, event in enumerate(events):
            if event.text.startswith("CRASH"):
                when = f"after {step(at - 1)}" if at else "before its first step"
                return Account(f"The call was killed {when}, and {ending}.", [at - 1, at][not at :])
            if event.result.startswith("FAULT"):
                return Account(f"A fault was put into {step(at)}, and {ending}.", [at])
    elif steps := _interruption(events):
        first, other, last = map(step, steps)
        return Account(f"{other} ran between {first} and {last}, and {ending}.", steps)
    elif steps := _first_conflict(events):
        return Account(f"{step(steps[0])} ran before {step(steps[1])}, and {ending}.", steps)
    return Account(f"After these steps, {ending}.", [])


def _conflicts(events: list[TimelineEvent]) -> list[tuple[int, int, str, str]]:
    """Gives the position, actor, verb and table of each statement that conflicts."""
    found = [(at, e.actor, *subject_of(e.text)) for at, e in enumerate(events) if e.is_conflict]
    return [one for one in found if one[2] not in _CONTROL]


def _interruption(events: list[TimelineEvent]) -> list[int]:
    """Finds two successive steps of an actor, between which another wrote to the first's table."""
    conflicts, found = _conflicts(events), []
    for position, (at, actor, verb, table) in enumerate(conflicts):
        between = None
        for later, other, later_verb, later_table in conflicts[position + 1 :]:
            if other == actor:
                if between is not None:
                    is_usual = verb in _ONLY_READ and later_verb not in _ONLY_READ
                    found.append((not is_usual, later_table != table, [at, between, later]))
                break
            if between is None and later_verb not in _ONLY_READ and later_table == table:
                between = later
    return min(found)[2] if found else []


def _first_conflict(events: list[TimelineEvent]) -> list[int]:
    for one, other in permutations(_conflicts(events), 2):
        if one[0] < other[0] and one[1] != other[1] and one[3] == other[3]:
            if not (one[2] in _ONLY_READ and other[2] in _ONLY_READ):
                return [one[0], other[0]]
    return []
