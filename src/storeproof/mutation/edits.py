"""The operators: each way of breaking a statement. None adds, removes or moves a placeholder."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import takewhile

from storeproof.mutation.tokens import Token, described, read, split, unquoted

MAX_ALIKE = 3
"""Of conditions that differ only in their values, as in a long generated OR."""
WORDS = {
    "drop_condition": "{verb} {table} without `{fragment}`",
    "drop_branch": "{verb} {table} without `OR {fragment}`",
    "drop_assignment": "{verb} {table} without setting `{fragment}`",
    "skip_write": "{verb} {table} skipped",
    "rollback": "COMMIT turned into ROLLBACK",
    "inner_join": "{verb} {table} with an inner join to `{fragment}`",
    "reverse_order": "{verb} {table} in the opposite order of `{fragment}`",
    "boundary": "{verb} {table} with the boundary of `{fragment}` moved",
}
_WRITES = {"INSERT", "UPDATE", "DELETE", "REPLACE", "MERGE"}
_JOINS = {"JOIN", "LEFT", "RIGHT", "INNER", "FULL", "CROSS", "NATURAL", "STRAIGHT_JOIN", ","}
_CLAUSES = {
    *("WHERE", "GROUP", "HAVING", "WINDOW", "ORDER", "LIMIT", "OFFSET", "FETCH", "FOR", "LOCK"),
    *("RETURNING", "UNION", "INTERSECT", "EXCEPT", "MINUS", "ON", "DO", "OPTION", "OUTPUT", "WHEN"),
}
_MODIFIERS = {"ONLY", "OR", "IGNORE", "REPLACE", "ABORT", "FAIL", "ROLLBACK", "INTO", "FROM"}
_COLUMN = re.compile(r"(?<![\w.])(?!(?:not|distinct|top|case|when|as)\b)[^\W\d][\w.]*+(?! \()")
_BOUNDARIES = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}


@dataclass(frozen=True)
class Edit:
    operator: str
    verb: str
    table: str
    fragment: str = ""
    start: int = 0
    end: int = 0
    text: str = ""
    """What replaces the span."""
    key: str = ""
    """Tells it from the others of its operator, alike in every dialect."""
    nth: int = 1

    def apply(self, sql: str) -> str:
        return f"{sql[: self.start]}{self.text}{sql[self.end :]}"

    @property
    def change(self) -> str:
        fragment = self.fragment if len(self.fragment) <= 120 else f"{self.fragment[:117]}..."
        words = WORDS[self.operator].format(verb=self.verb, table=self.table, fragment=fragment)
        return words + ("", " (the second)", " (the third)")[self.nth - 1]


ROLLBACK = Edit("rollback", "COMMIT", "")


class Reading:
    """A statement's edits. Raises `Unreadable`."""

    def __init__(self, sql: str, family: str) -> None:
        self._sql, tokens = sql, read(sql, family)
        self.verb = _verb(tokens) or "SELECT"
        target = _target(tokens)
        self.target = sql[target[0].start : target[-1].end] if target else ""
        """The table that it writes to, as it is written."""
        self._is_recursive = any(token.word == "RECURSIVE" for token in tokens)
        self.edits: list[Edit] = []
        table = unquoted(target[-1]) if target else ""
        if self.verb in _WRITES and family in ("sqlite", "postgresql", "mysql"):
            self.edits.append(Edit("skip_write", self.verb, table))
        seen = Counter[tuple[str, str, str]]()
        for edit in self._level(tokens, table):
            # Dialects write a test of a flag as `flag`, `NOT flag` or `flag = 1`.
            key = re.sub(r"^not (?=[\w.]+$)| (=|is) \?$", "", edit.fragment.lower())
            seen[alike := (edit.operator, edit.table, key)] += 1
            if seen[alike] <= MAX_ALIKE:
                self.edits.append(replace(edit, key=f"{key} {seen[alike]}", nth=seen[alike]))
        self.outline = _outline(tokens, table, self.edits)
        """Tells it from the other statements of its line, and leaves out what dialects vary."""

    def _level(self, tokens: Sequence[Token], table: str) -> Iterator[Edit]:
        target, verb = _target(tokens), _verb(tokens)
        if target and self.verb == "SELECT":
            table = unquoted(target[-1])
        for index, token in enumerate(tokens):
            before = [one.word for one in tokens[max(0, index - 2) : index]]
            if token.kind == "group":
                # A recursive query that loses a condition fills the memory.
                if not (self._is_recursive and before[-1:] in (["AS"], ["MATERIALIZED"])):
                    yield from self._level(token.inner, table)
            elif token.word in ("WHERE", "HAVING") and before != ["CONFLICT", "("]:
                yield from self._condition(_clause(tokens, index), table, may_drop=True)
            elif token.word == "ON" and any(one.word == "JOIN" for one in tokens[:index]):
                if tokens[index + 1 :] and tokens[index + 1].word not in ("CONFLICT", "DUPLICATE"):
                    yield from self._condition(_clause(tokens, index, _JOINS), table, joins=True)
            elif token.word == "SET" or (token.word == "UPDATE" and before == ["DUPLICATE", "KEY"]):
                if target and verb in ("UPDATE", "INSERT") and before[-1:] != ["CHARACTER"]:
                    yield from self._assignments(tokens, index, target, table)
            elif token.word == "BY" and before[-1:] == ["ORDER"] and verb:
                for term in split(_clause(tokens, index), ",")[:1]:
                    yield self._reversal(term, table)
            elif token.word == "JOIN" and "LEFT" in before:
                left = tokens[index - len(before) + before.index("LEFT")]
                joined = _name(tokens[index + 1 :])[-1:]
                if joined:
                    yield self._edit("inner_join", table, joined, left.start, token.end, "JOIN")

    def _condition(
        self, tokens: Sequence[Token], table: str, may_drop: bool = False, joins: bool = False
    ) -> Iterator[Edit]:
        if len(tokens) == 1 and tokens[0].word == "(" and not _verb(tokens[0].inner):
            yield from self._condition(tokens[0].inner, table, may_drop, joins)
        elif len(branches := split(tokens, "OR")) > 1:
            if may_drop:
                yield from self._wrapped("drop_condition", table, tokens, "1=1 OR")
            for branch in branches:
                yield from self._wrapped("drop_branch", table, branch, "1=0 AND")
                yield from self._condition(branch, table)
        elif len(conjuncts := split(tokens, "AND")) > 1:
            # The first condition of a join is its key.
            for conjunct in conjuncts[joins:]:
                yield from self._condition(conjunct, table, may_drop=True)
        elif tokens:
            if may_drop:
                yield from self._wrapped("drop_condition", table, tokens, "1=1 OR")
            for one in tokens:
                if moved := _BOUNDARIES.get(one.word):
                    yield self._edit("boundary", table, tokens, one.start, one.end, moved)

    def _wrapped(
        self, operator: str, table: str, tokens: Sequence[Token], prefix: str
    ) -> Iterator[Edit]:
        start, end = tokens[0].start, tokens[-1].end
        text = f" ({prefix} ({self._sql[start:end]})) "
        edit = self._edit(operator, table, tokens, start, end, text)
        if re.search(r"[^\W\d]", edit.fragment):  # Unlike `1 = 1`.
            yield edit

    def _assignments(
        self, tokens: Sequence[Token], index: int, target: Sequence[Token], table: str
    ) -> Iterator[Edit]:
        after = tokens[tokens.index(target[-1]) + 1 : index]
        alias = after[1:2] if after and after[0].word == "AS" else after[: len(after) == 1]
        owner = (alias or target)[-1].text
        for assignment in split(_clause(tokens, index, {"FROM"}), ","):
            column = _name(assignment)
            value = assignment[len(column) + 1 :]
            is_plain = column and value and assignment[len(column)].word == "="
            if is_plain and value[0].word != "DEFAULT":
                start, end = value[0].start, value[-1].end
                kept = (
                    "".join(t.text for t in column) if column[1:] else f"{owner}.{column[0].text}"
                )
                text = f" CASE WHEN 1=0 THEN {self._sql[start:end]} ELSE {kept} END "
                yield self._edit("drop_assignment", table, column[-1:], start, end, text)

    def _reversal(self, term: Sequence[Token], table: str) -> Edit:
        key = (
            list(takewhile(lambda token: token.word not in ("ASC", "DESC", "NULLS"), term)) or term
        )
        given = [token for token in term if token.word in ("ASC", "DESC")]
        text = " ASC " if given and given[0].word == "DESC" else " DESC "
        return self._edit("reverse_order", table, key, key[-1].end, (given or key)[-1].end, text)

    def _edit(
        self, operator: str, table: str, about: Sequence[Token], start: int, end: int, text: str
    ) -> Edit:
        return Edit(operator, self.verb, table, described(about, table), start, end, text)


reading = lru_cache(2048)(Reading)


def _outline(tokens: Sequence[Token], table: str, edits: list[Edit]) -> str:
    """What it assigns, and the first column of each of its outputs and conditions."""
    words, verb = [token.word for token in tokens], _verb(tokens)
    assigned = (
        _clause(tokens, words.index("SET"), {"FROM"}) if verb == "UPDATE" and "SET" in words else []
    )
    listed: Sequence[Token] = []
    if verb == "SELECT" and verb in words:
        listed = _clause(tokens, words.index(verb), {"FROM"})
    elif verb == "INSERT" and "(" in words:
        listed = tokens[words.index("(")].inner
    parts = [described(item, table) for item in split(listed, ",")]
    parts += sorted(edit.fragment for edit in edits if edit.operator == "drop_condition")
    columns = [found[0] for part in parts if (found := _COLUMN.search(part.lower()))]
    return " ".join([described(assigned, table).lower(), *dict.fromkeys(columns)])


def _verb(tokens: Sequence[Token]) -> str:
    if tokens and tokens[0].word == "WITH":
        return next((t.word for t in tokens if t.word == "SELECT" or t.word in _WRITES), "")
    word = tokens[0].word if tokens else ""
    is_function = len(tokens) > 1 and tokens[1].word == "("
    return word if word == "SELECT" or (word in _WRITES and not is_function) else ""


def _target(tokens: Sequence[Token]) -> list[Token]:
    """The name of the table that is written to, or else of the first one that is read."""
    if not (verb := _verb(tokens)):
        return []
    words = [token.word for token in tokens]
    index = words.index("FROM" if verb in ("SELECT", "DELETE") and "FROM" in words else verb) + 1
    while index < len(tokens) and words[index] in _MODIFIERS:
        index += 1
    rest = tokens[index:] if verb != "SELECT" or "FROM" in words else []
    return _target(rest[0].inner) if rest and rest[0].kind == "group" else _name(rest)


def _name(tokens: Sequence[Token]) -> list[Token]:
    """The dotted name with which they begin."""
    count = int(bool(tokens) and tokens[0].kind in ("word", "name"))
    while count and len(tokens) > count + 1 and tokens[count].text == ".":
        count += 2
    return list(tokens[:count])


def _clause(tokens: Sequence[Token], index: int, ends: set[str] | None = None) -> Sequence[Token]:
    """What follows the keyword at `index`, up to the next clause."""
    for end in range(index + 1, len(tokens)):
        word, following = tokens[end].word, "".join(one.word for one in tokens[end + 1 : end + 2])
        if word in _CLAUSES or word in (ends or ()):
            # Some of these words may also name a column or a function.
            is_name = following in ("=", "IS", "IN", "!=", "<>", *_BOUNDARIES)
            is_name |= word in ("LEFT", "RIGHT") and following == "("
            if not is_name and tokens[end - 1].word not in ("DISTINCT", "=", "AND", "OR"):
                return tokens[index + 1 : end]
    return tokens[index + 1 :]
