"""Sets the outcome of two callers together, or of a crash, beside that of the callers in turn."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from storeproof.races.answers import Answer
from storeproof.races.database import Table, Tables

ACCEPTED_TWICE, DUPLICATE_ROWS, LOST_UPDATE = "accepted-twice", "duplicate-rows", "lost-update"
UNFINISHED, DEADLOCK, NEW_ERROR = "unfinished-retry", "deadlock", "new-error"
OTHER_ANSWERS, OTHER_ROWS = "different-answers", "different-rows"
LEFT_OVER, BUSY = "left-over-rows", "database-locked"
KINDS = ACCEPTED_TWICE, DUPLICATE_ROWS, LOST_UPDATE, UNFINISHED, DEADLOCK, NEW_ERROR
ADVICE = OTHER_ANSWERS, OTHER_ROWS, LEFT_OVER, BUSY
"""The weaker kinds. Both lists have the worst first."""


class InTurn(NamedTuple):
    """What two callers get, one after the other, and the tables before and after each."""

    answers: tuple[Answer, Answer]
    before: Tables
    once: Tables
    twice: Tables
    updates: bool
    """Whether the call changes rows, and does not only insert or delete them."""


class Verdict(NamedTuple):
    kind: str
    table: str = ""
    column: str = ""


def of_race(in_turn: InTurn, answers: list[Answer], errors: str, found: Tables) -> Verdict | None:
    """`errors` has what the database said to the statements that it refused."""
    first, second = in_turn.answers
    if any(one.kind == "error" and one not in in_turn.answers for one in answers):
        if "locked" in errors and "database" in errors:
            return Verdict(BUSY)
        return Verdict(DEADLOCK if "deadlock" in errors.lower() else NEW_ERROR)
    more = [
        t for t in found if count(found[t]) > max(count(in_turn.twice[t]), count(in_turn.once[t]))
    ]
    are_both_first = answers == [first, first]
    if more:
        # A table that the second caller in turn leaves alone says most, unlike a log.
        table = min(more, key=lambda name: (count(in_turn.twice[name]), name))
        return Verdict(
            ACCEPTED_TWICE if are_both_first and first != second else DUPLICATE_ROWS, table
        )
    if are_both_first and first != second:
        says_no = second.kind != "done" or second.text == "None"
        is_gone = second.text.startswith("404") or second.text.endswith("DoesNotExist")
        is_twice = in_turn.updates and first.kind == "done" and says_no and not is_gone
        return Verdict(ACCEPTED_TWICE if is_twice else OTHER_ANSWERS, _changed_table(in_turn))
    if any(one not in in_turn.answers for one in answers) or any(a.kind != "done" for a in answers):
        return None  # The application has seen the conflict, and has told a caller.
    if verdict := next(_lost_updates(in_turn, found), None) or next(_repeats(in_turn, found), None):
        return verdict
    other = [table for table in found if count(found[table]) != count(in_turn.twice[table])]
    return Verdict(OTHER_ROWS, min(other)) if other else None


def of_crash(in_turn: InTurn, found: Tables) -> Verdict | None:
    """Judges the tables after a crash and a retry, which may count as one call or as two."""
    for table in sorted(found):
        before, once, twice, now = (one[table] for one in (*in_turn[1:4], found))
        if count(now) == count(before) and count(now) not in (count(once), count(twice)):
            return Verdict(UNFINISHED, table)
        if count(before) < count(now) < min(count(once), count(twice)):
            return Verdict(UNFINISHED, table)
        for column in now if count(before) == count(once) == count(now) else ():
            if now[column] == before[column] and now[column] not in (once[column], twice[column]):
                return Verdict(UNFINISHED, table, column)
    counts = [{table: count(one[table]) for table in found} for one in (found, *in_turn[2:4])]
    if counts[0] not in counts[1:]:
        return Verdict(LEFT_OVER, min(t for t in found if counts[0][t] != counts[1][t]))
    return None


def count(table: Table) -> int:
    return len(next(iter(table.values())))


def _lost_updates(in_turn: InTurn, found: Tables) -> Iterator[Verdict]:
    """Finds a column that a second call changes again, and that holds what one call leaves."""
    for table, column in _columns(found):
        once, twice, now = (one[table][column] for one in (in_turn.once, in_turn.twice, found))
        if now == once != twice and len(once) == len(twice):
            yield Verdict(LOST_UPDATE, table, column)


def _repeats(in_turn: InTurn, found: Tables) -> Iterator[Verdict]:
    """Finds two new rows with one value, such as a serial number, where each would have its own."""
    for table, column in _columns(found):
        before, once, twice, now = (Counter(one[table][column]) for one in (*in_turn[1:4], found))
        added = once - before
        if added and now.total() == twice.total() > once.total() and now == once + added != twice:
            yield Verdict(DUPLICATE_ROWS, table, column)


def _columns(tables: Tables) -> Iterator[tuple[str, str]]:
    """Yields all but the keys, whose values depend on who asked a sequence first."""
    for table in sorted(tables):
        for column in tables[table]:
            if column.casefold() != "id" and not column.casefold().endswith("_id"):
                yield table, column


def _changed_table(in_turn: InTurn) -> str:
    return min((t for t in in_turn.once if in_turn.once[t] != in_turn.before[t]), default="")
