"""Sets the outcome of two callers together, or of a crash, beside that of the callers in turn."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from storeproof.hazards.stepping.model import Step
from storeproof.races.answers import Answer
from storeproof.races.database import TIME, Table, Tables

ACCEPTED_TWICE, DUPLICATE_ROWS, LOST_UPDATE = "accepted-twice", "duplicate-rows", "lost-update"
UNFINISHED, DEADLOCK, NEW_ERROR = "unfinished-retry", "deadlock", "new-error"
OTHER_ANSWERS, OTHER_ROWS = "different-answers", "different-rows"
LEFT_OVER, BUSY = "left-over-rows", "database-locked"
KINDS = ACCEPTED_TWICE, DUPLICATE_ROWS, LOST_UPDATE, UNFINISHED, DEADLOCK, NEW_ERROR
ADVICE = OTHER_ANSWERS, OTHER_ROWS, LEFT_OVER, BUSY
"""The weaker kinds. Both lists have the worst first."""
_SAYS_TAKEN = "200", "402", "409", "410", "423", "429"
_NUMBER = re.compile(r"-?[\d.]+|Decimal\(.*")
_LOG = re.compile(r"_version$|history|historical|audit|(^|_)(logs?|logentry|revision)$")


class InTurn(NamedTuple):
    """What two callers get, one after the other, and the tables before and after each."""

    answers: tuple[Answer, Answer]
    before: Tables
    once: Tables
    twice: Tables
    written: list[str]
    """The tables that are no log, in the order in which the call first writes them."""


class Verdict(NamedTuple):
    kind: str
    table: str = ""
    column: str = ""


def of_race(
    in_turn: InTurn, answers: list[Answer], steps: list[list[Step]], found: Tables
) -> Verdict | None:
    """`answers` and `steps` have an item for each caller."""
    errors = " ".join(step.result for own in steps for step in own if step.failed)
    first, second = in_turn.answers
    if any(one.kind == "error" and one not in in_turn.answers for one in answers):
        if "locked" in errors and "database" in errors:
            return Verdict(BUSY)
        return Verdict(DEADLOCK if "deadlock" in errors.lower() else NEW_ERROR)
    is_second_like_first = answers == [first, first] and first != second
    for table in in_turn.written:
        if count(found[table]) > max(count(in_turn.twice[table]), count(in_turn.once[table])):
            return Verdict(ACCEPTED_TWICE if is_second_like_first else DUPLICATE_ROWS, table)
    if is_second_like_first:
        # A caller whose conditional UPDATE found no row knows that it lost, whatever it returns.
        both_update = all(any(s.verb == "UPDATE" and s.changed for s in own) for own in steps)
        changed = (t for t in in_turn.written if in_turn.once[t] != in_turn.before[t])
        return Verdict(
            ACCEPTED_TWICE if both_update and _is_a_limit(in_turn) else OTHER_ANSWERS,
            next(changed, ""),
        )
    if any(one not in in_turn.answers for one in answers) or any(a.kind != "done" for a in answers):
        return None  # The application has seen the conflict, and has told a caller.
    if verdict := next(_lost_updates(in_turn, found), None) or next(_repeats(in_turn, found), None):
        return verdict
    other = [table for table in found if count(found[table]) != count(in_turn.twice[table])]
    return Verdict(OTHER_ROWS, min(other)) if other else None


def of_crash(in_turn: InTurn, found: Tables) -> Verdict | None:
    """Judges the tables after a crash and a retry, which may count as one call or as two."""
    for table in in_turn.written:
        before, once, twice, now = (one[table] for one in (*in_turn[1:4], found))
        if count(now) == count(before) and count(now) not in (count(once), count(twice)):
            return Verdict(UNFINISHED, table)
        if count(before) < count(now) < min(count(once), count(twice)):
            return Verdict(UNFINISHED, table)
        for column in now if count(before) == count(once) == count(now) else ():
            if now[column] == before[column] and now[column] not in (once[column], twice[column]):
                if TIME not in (*before[column], *once[column]):
                    return Verdict(UNFINISHED, table, column)
    counts = [{table: count(one[table]) for table in found} for one in (found, *in_turn[2:4])]
    if counts[0] not in counts[1:]:
        return Verdict(LEFT_OVER, min(t for t in found if counts[0][t] != counts[1][t]))
    return None


def count(table: Table) -> int:
    return len(next(iter(table.values())))


def _lost_updates(in_turn: InTurn, found: Tables) -> Iterator[Verdict]:
    """Finds a column that a second call changes again, and that holds what one call leaves."""
    for table, column in _columns(in_turn):
        once, twice, now = (one[table][column] for one in (in_turn.once, in_turn.twice, found))
        if now == once != twice and len(once) == len(twice):
            yield Verdict(LOST_UPDATE, table, column)


def _repeats(in_turn: InTurn, found: Tables) -> Iterator[Verdict]:
    """Finds two new rows with one value, such as a serial number, where each would have its own."""
    for table, column in _columns(in_turn):
        before, once, twice, now = (Counter(one[table][column]) for one in (*in_turn[1:4], found))
        added = once - before
        if added and now.total() == twice.total() > once.total() and now == once + added != twice:
            yield Verdict(DUPLICATE_ROWS, table, column)


def _columns(in_turn: InTurn) -> Iterator[tuple[str, str]]:
    """Yields all but the keys, whose values depend on who asked a sequence first."""
    for table in in_turn.written:
        for column in in_turn.once[table]:
            if column.casefold() != "id" and not column.casefold().endswith("_id"):
                yield table, column


def _is_a_limit(in_turn: InTurn) -> bool:
    """Says whether the second caller in turn is refused something of which there is only so much.

    The rows are the same either way. That is harmless where the second is only told that the work
    is done already, and not where both take the last seat or claim one job.
    """
    first, second = in_turn.answers
    is_gone = second.text == "404" or second.text.endswith("DoesNotExist")
    if first.kind != "done" or is_gone or second.kind == "error":
        return False
    if not second.text[:3].isdecimal():
        return second.kind == "refused" or second.text == "None"
    counts = any(
        Counter(in_turn.once[table][column]) != Counter(in_turn.before[table][column])
        and all(map(_NUMBER.fullmatch, in_turn.once[table][column] + in_turn.before[table][column]))
        for table, column in _columns(in_turn)
        if count(in_turn.once[table]) == count(in_turn.before[table])
    )
    return second.kind == "refused" and (counts or second.text in _SAYS_TAKEN)


def without_logs(tables: list[str]) -> list[str]:
    """Leaves out the tables of history, in which two callers rightly leave two rows."""
    has_versions = any(table.endswith("_version") for table in tables)
    logs = {*filter(_LOG.search, tables), *(["transaction"] if has_versions else [])}
    return [table for table in tables if table not in logs] or tables
