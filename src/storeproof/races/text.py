"""Words a search's outcome as a finding. It holds no value from the database."""

import linecache
from collections.abc import Iterator, Sequence

from storeproof.findings.model import Finding, finding_id
from storeproof.findings.places import Place
from storeproof.races import verdicts
from storeproof.races.answers import Answer
from storeproof.races.caller import Replay
from storeproof.races.database import Tables
from storeproof.races.search import Outcome, Taken
from storeproof.races.verdicts import InTurn, Verdict, count

_LOCK_THE_ROW = "lock the row before you read it (SELECT ... FOR UPDATE)"
_CURES = {
    verdicts.ACCEPTED_TWICE: "Let the database decide: add a unique constraint and handle its "
    f"error, put the condition in the UPDATE and check its count, or {_LOCK_THE_ROW}.",
    verdicts.DUPLICATE_ROWS: "Add a unique constraint and handle its error, or use an upsert.",
    verdicts.LOST_UPDATE: f"Compute the new value in the UPDATE itself, or {_LOCK_THE_ROW}.",
    verdicts.UNFINISHED: "Put the writes in one transaction, or have a retry finish the rest.",
    verdicts.DEADLOCK: "Take locks in one order, the strongest first, or retry the transaction.",
    verdicts.NEW_ERROR: f"Handle that error, or {_LOCK_THE_ROW}.",
}
_HOLDS_LOCK = "A Python lock was held here, but separate workers do not share one."
_MAY_RELY = "This assumes that its real callers hold no lock or transaction of their own."
_NOT_ATOMIC = "This assumes that a deployed request is in no transaction either (ATOMIC_REQUESTS)."
_NOWHERE = Place("", 0, "", "")
_NUMBERS = "no", "one", "two", "three", "four"


def id_of(outcome: Outcome) -> str:
    """Gives one id to a function's findings of one kind, whichever line each is at.

    Rows that are made twice have one cause, whether or not the second caller in turn is refused.
    """
    assert outcome.verdict
    place, kind = place_of(outcome), outcome.verdict.kind
    kind = verdicts.DUPLICATE_ROWS if kind == verdicts.ACCEPTED_TWICE else kind
    return finding_id("race", kind, place.file, place.function)


def finding_of(in_turn: InTurn, outcome: Outcome, replay: Replay) -> Finding:
    """Leaves `provider`, `test` and `replay` to the caller."""
    verdict, place = outcome.verdict, place_of(outcome)
    assert verdict
    is_advice = verdict.kind in verdicts.ADVICE
    source = linecache.getline(place.path, place.line).strip()
    return Finding(
        id_of(outcome),
        verdict.kind,
        place.file,
        place.line,
        place.function,
        f"{verdict.kind.replace('-', ' ')}. {_difference(in_turn, outcome, verdict)}",
        is_advice,
        source=source,
        detail="" if is_advice else "\n".join([*_what_happened(outcome, replay, place), ""]),
        cure=_CURES.get(verdict.kind, ""),
        severity=([*verdicts.KINDS, *verdicts.ADVICE].index(verdict.kind),),
    )


def _difference(in_turn: InTurn, outcome: Outcome, verdict: Verdict) -> str:
    def rows(tables: Tables) -> str:
        if verdict.table not in tables:
            return ""
        added = count(tables[verdict.table]) - count(in_turn.before[verdict.table])
        number = _NUMBERS[abs(added)] if abs(added) < len(_NUMBERS) else abs(added)
        noun = f"{'fewer' if added < 0 else 'new'} row{'' if abs(added) == 1 else 's'}"
        return f"{number} {noun} in {verdict.table}"

    usual, found = (
        rows(in_turn.once if outcome.trial.commits else in_turn.twice),
        rows(outcome.tables),
    )
    column = f"{verdict.table}.{verdict.column}"
    if verdict.kind == verdicts.LOST_UPDATE:
        usual, found = f"{column} changes twice", "it changes once"
    elif verdict.kind == verdicts.UNFINISHED and verdict.column:
        usual, found = f"{column} changes", "it never does"
    elif verdict.column:
        usual, found = f"two values of {column}", "one value, twice"
    elif usual == found:
        usual = found = ""
    every = [*in_turn.answers, *outcome.answers]
    with_flags = [set(answer.flags) for answer in every if answer.flags]

    def listed(answers: Sequence[Answer], rows: str) -> str:
        """Shows only the flags that tell the answers apart."""
        words = (
            [a.text, *(f for f in a.flags if any(f not in s for s in with_flags))] for a in answers
        )
        return ", ".join(map(" ".join, words)) + (f" and {rows}" if rows else "")

    if outcome.trial.commits:
        one, retry = listed(in_turn.answers[:1], usual), listed(outcome.answers[1:], found)
        return f"One call: {one}; a crash and a retry: {retry}"
    return f"In turn: {listed(in_turn.answers, usual)}; together: {listed(outcome.answers, found)}"


def _what_happened(outcome: Outcome, replay: Replay, place: Place) -> Iterator[str]:
    trial, first = outcome.trial, outcome.steps[0]
    so_far = [one for one in first[: trial.stop] if one.step.tables]
    if trial.commits:
        yield f"{replay.label}. Its worker died after this was committed:"
        yield from map(_line, [one for one in so_far if one.step.changed][-1:])
        yield _NOT_ATOMIC if replay.is_request else _MAY_RELY
        return
    write = _culprit(outcome)
    earlier = so_far if trial.stop else first[: first.index(write)] if write in first else []
    same = [one for one in earlier if write and one.step.tables & write.step.tables]
    reads = [one for one in same if one.step.reads_tables] or same or earlier
    overlap = "B ran whole" if trial.stop else "B did the same"
    yield f"{replay.label}, from two workers. After the first of these {overlap}:"
    yield from map(_line, [*reads[-1:], *filter(None, [write])])
    if write and write.step.failed:
        yield f"The database refused it: {write.step.result.partition(':')[0]}."
    if write and reads and write.locks & reads[-1].locks:
        yield _HOLDS_LOCK
    if not replay.is_request:
        yield _MAY_RELY


def _line(taken: Taken) -> str:
    place, step = taken.place, taken.step
    what = f"{step.verb} {', '.join(sorted(step.tables))}".strip()
    source = linecache.getline(place.path, place.line).strip() if place else ""
    return f"- {what} at {place.file}:{place.line}  {source}" if place else f"- {what}"


def _culprit(outcome: Outcome) -> Taken | None:
    """Gives the step that failed, or else A's first write to the table after it had stopped."""
    assert outcome.verdict
    table, first = outcome.verdict.table, outcome.steps[0]
    if outcome.trial.commits:
        return next((one for one in reversed(first) if one.step.changed and one.place), None)
    for answer, steps in zip(outcome.answers, outcome.steps, strict=True):
        if answer.kind == "error" and not table:
            failed = [one for one in steps if one.step.failed]
            return next(iter(failed[-1:] or [one for one in steps if one.step.tables][-1:]), None)
    writes = [one for one in first if one.step.may_write and one.step.tables]
    writes = [one for one in writes if table in one.step.tables] or writes
    later = [one for one in writes if one not in first[: outcome.trial.stop or 0]]
    return next(iter(later or writes), None)


def place_of(outcome: Outcome) -> Place:
    culprit = _culprit(outcome)
    places = [culprit and culprit.place, *(one.place for one in reversed(outcome.steps[0]))]
    return next(filter(None, places), _NOWHERE)
