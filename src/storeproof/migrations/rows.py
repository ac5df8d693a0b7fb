"""Fills tables with generated rows, each of which refers to rows that exist."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import sqlalchemy as sa

from storeproof.migrations import values
from storeproof.migrations.attempts import named_in
from storeproof.migrations.history import Hint, Hints
from storeproof.migrations.tables import ForeignKey, Schema, Table
from storeproof.problems import one_line

MAX_ROWS = 12
"""A table gets a row for each label of its enums, up to this many."""
Row = dict[str, Any]


class Kinds(NamedTuple):
    """What is added to the plain rows, which have short values and no NULL."""

    nulls: bool = False
    """A row with NULL wherever it is allowed."""
    extremes: bool = False
    """A row with the longest texts and the finest decimals."""
    high_ids: bool = False
    """Keys that are above 1000, and differ between tables. Otherwise they count from 1."""


@dataclass
class Filled:
    rows: dict[str, list[Row]] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    """By table, why it took no row."""
    made_up: set[tuple[str, str]] = field(default_factory=set)
    """The tables and columns whose values are neither labels, flags nor keys."""
    texts: set[str] = field(default_factory=set)
    """The digits that stand for text of an unknown format."""
    null_columns: set[str] = field(default_factory=set)
    """Those in which even a plain row had to have NULL."""
    has_seeds: bool = False
    """Whether any of the tables had rows already."""


class Generator:
    """Fills one database once. The schema after the migration says which values it expects."""

    def __init__(
        self, connection: sa.Connection, before: Schema, after: Schema, hints: Hints, kinds: Kinds
    ) -> None:
        self._connection = connection
        self._tables = before.tables
        self._after = after.tables
        self._hints = hints
        self._by_column = {name: one for (_, name), one in hints.items() if values.labels_of(one)}
        self._kinds = kinds
        self._serials = count(1001)
        self._filled = Filled()
        self._plain_rows = 2

    def fill(self, names: Collection[str]) -> Filled:
        """Fills these tables and those that they refer to."""
        order = self._in_order(names)
        labels = (self._labels(name, c) for name in names for c in self._tables[name].columns)
        self._plain_rows = min(max([2, *map(len, labels)]), MAX_ROWS)
        later = [(name, key) for name in order for key in self._fill(name)]
        for name, key in later:
            self._link(name, key)
        return self._filled

    def _keys(self, name: str) -> list[ForeignKey]:
        """Gives its foreign keys, with those that the migration adds to existing columns."""
        table = self._tables[name]
        keys = {key.columns: key for key in self._after.get(name, table).foreign_keys}
        usable = {
            columns: key
            for columns, key in keys.items()
            if set(columns) <= set(table.columns) and key.parent in self._tables
            if set(key.referred) <= set(self._tables[key.parent].columns)
        }
        usable |= {key.columns: key for key in table.foreign_keys if key.parent in self._tables}
        return list(usable.values())

    def _is_optional(self, name: str, key: ForeignKey) -> bool:
        return all(self._tables[name].columns[column]["nullable"] for column in key.columns)

    def _in_order(self, names: Collection[str]) -> list[str]:
        """Puts each table after the parents of its NOT NULL keys, and adds all other parents."""
        order: list[str] = []
        seen: set[str] = set()
        pending = sorted(names, reverse=True)
        while pending:
            name = pending.pop()
            if name in order:
                continue
            keys = [key for key in self._keys(name) if key.parent not in seen | {name}]
            seen.add(name)
            if needed := [key.parent for key in keys if not self._is_optional(name, key)]:
                pending += [name, *needed]
            else:
                order.append(name)
                pending[:0] = [key.parent for key in keys]
        return order

    def _hint(self, name: str, column: str) -> Hint | None:
        """Gives what a text column is known to hold, from its next type or from a model."""
        after = self._after[name].columns.get(column) if name in self._after else None
        for hint in after and after["type"], self._hints.get((name, column)):
            if isinstance(hint, list) or (hint is not None and not values.is_text(hint)):
                return hint
        return None if (name, column) in self._hints else self._by_column.get(column)

    def _labels(self, name: str, column: str) -> list[Any]:
        table = self._tables[name]
        kind = table.columns[column]["type"]
        labels = values.labels_of(kind) or values.labels_in_checks(column, table.checks)
        hint = self._hint(name, column)
        if not labels and values.is_text(kind):
            longest = getattr(kind, "length", None) or values.MAX_LENGTH
            labels = [str(one) for one in values.labels_of(hint) if len(str(one)) <= longest]
        elif not labels and isinstance(kind, sa.Integer) and isinstance(hint, list):
            labels = [one for one in hint if isinstance(one, int)]
        after = self._after[name].columns.get(column) if name in self._after else None
        kept = values.labels_of(after["type"]) if after else []
        # If there are too many, those that the migration removes matter most, and then the last.
        return sorted(labels, key=lambda label: label not in kept)[-MAX_ROWS:]

    def _value(self, name: str, column: str, number: int, is_extreme: bool, spread: bool) -> Any:
        """`spread` makes a row's integers all differ."""
        kind, serial = self._tables[name].columns[column]["type"], next(self._serials)
        if labels := self._labels(name, column):
            return labels[(number - 1) % len(labels)]
        hint = self._hint(name, column)
        if values.is_text(kind) and isinstance(hint, sa.types.TypeEngine):
            value = values.value_for(hint, number, serial, False)
            value = str(int(value) if isinstance(value, bool) else value)
            if len(value) <= (getattr(kind, "length", None) or len(value)):
                return value
        value = values.value_for(kind, number, serial, is_extreme)
        if not values.is_boolean(kind):
            self._filled.made_up.add((name, column))
        if values.is_text(kind):
            self._filled.texts.add(value)
        return serial if spread and type(value) is int else value

    def _fill(self, name: str) -> list[ForeignKey]:
        """Inserts the table's rows, and gives the keys whose parents have none yet."""
        table, keys = self._tables[name], self._keys(name)
        later = [
            k for k in keys if k.parent not in self._filled.rows and self._is_optional(name, k)
        ]
        parents = {key: self._parent_rows(key) for key in keys if key not in later}
        linked = {column for key in keys for column in key.columns}
        seeded = self._connection.scalar(sa.select(sa.func.count()).select_from(table.clause)) or 0
        self._filled.has_seeds |= bool(seeded)
        kinds = ["plain"] * self._plain_rows
        kinds += ["extreme"] * self._kinds.extremes + ["null"] * self._kinds.nulls
        rows, error = self._filled.rows.setdefault(name, []), ""
        for index, kind in enumerate(kinds):
            for spread in False, True:
                row = {
                    column: self._value(
                        name,
                        column,
                        seeded + index + 1,
                        kind == "extreme",
                        spread or (self._kinds.high_ids and column in table.key),
                    )
                    for column in table.columns
                    if column not in linked and not self._is_generated(table, column)
                }
                row |= _references(name, row, parents, index)
                row |= {
                    column: None for key in later for column in key.columns if column not in row
                }
                if kind == "null":
                    row |= dict.fromkeys(c for c in row if _may_be_null(table, c))
                if not (error := self._insert(table, row, rows, kind == "null", spread)):
                    break
        if not rows:
            self._filled.refused[name] = error
        return later

    def _is_generated(self, table: Table, name: str) -> bool:
        column = table.columns[name]
        if column.get("computed") or column.get("identity", {}).get("always"):
            return True
        is_rowid = self._connection.dialect.name == "sqlite" and table.key == (name,)
        counts = column.get("autoincrement") or (is_rowid and type(column["type"]) is sa.INTEGER)
        return bool(counts) and not self._kinds.high_ids

    def _insert(self, table: Table, row: Row, rows: list[Row], is_null: bool, is_last: bool) -> str:
        """Gives the database's error, or a blank. On the last try, it leaves values out."""
        error = ""
        for one in (row, *(_with_fewer_values(table, row) if is_last else ())):
            try:
                self._connection.execute(table.clause.insert(), one)
            except sa.exc.DBAPIError as refusal:
                error = error or one_line(refusal.orig)
            else:
                rows.append(one)
                if not is_null:
                    self._filled.null_columns.update(set(row) - set(one))
                return ""
        return error

    def _parent_rows(self, key: ForeignKey) -> list[Any]:
        """Gives the values that the key may have, with the generated ones first."""
        parent = self._tables[key.parent]
        columns: list[Any] = [sa.column(name) for name in key.referred or parent.key]
        query = sa.select(*columns).select_from(parent.clause).order_by(*columns)
        found = [row for row in self._connection.execute(query) if None not in row]
        return found[-len(self._filled.rows.get(key.parent, ())) :]

    def _link(self, name: str, key: ForeignKey) -> None:
        """Closes a cycle. In a tree, the first row stays the root, so that a walk up ends."""
        table, parents = self._tables[name], self._parent_rows(key)
        own = self._parent_rows(ForeignKey((), name, table.key)) if table.key else []
        own = own[: len(own) - self._kinds.nulls]
        pairs = list(zip(own[key.parent == name :], parents, strict=False))
        linked = 0
        for row, parent in pairs:
            where = [
                table.clause.c[c] == sa.bindparam(None, v, sa.types.NullType())
                for c, v in zip(table.key, row, strict=True)
            ]
            with suppress(sa.exc.DBAPIError):
                change = table.clause.update().where(*where)
                self._connection.execute(change, dict(zip(key.columns, parent, strict=True)))
                linked += 1
        if linked < max(len(own), 1):
            self._filled.null_columns.update(key.columns)


def _may_be_null(table: Table, column: str) -> bool:
    return table.columns[column]["nullable"] and column not in table.key


def _references(name: str, row: Row, parents: dict[ForeignKey, list[Any]], index: int) -> Row:
    """Gives each row other parents than the last, and two keys to one table two different rows."""
    found: Row = {}
    used: list[str] = []
    for key, rows in parents.items():
        if rows:
            parent = rows[(index + used.count(key.parent)) % len(rows)]
        else:  # A NOT NULL key to its own table can only start with a row that refers to itself.
            parent = [row.get(c, index + 1) if key.parent == name else None for c in key.referred]
        found |= dict(zip(key.columns, parent, strict=False))
        used.append(key.parent)
    return found


def _with_fewer_values(table: Table, row: Row) -> Iterator[Row]:
    """Yields rows that a CHECK may accept: with one of its columns, and with no optional one."""
    optional = [c for c in row if _may_be_null(table, c) or table.columns[c].get("default")]
    checked = named_in(" ".join(table.checks), optional)
    for left_out in (*(set(checked) - {kept} for kept in checked), checked, optional):
        if left_out:
            yield {column: value for column, value in row.items() if column not in left_out}
