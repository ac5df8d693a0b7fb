"""Compares a table's rows before and after a migration."""

import re
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from storeproof.migrations.attempts import named_in
from storeproof.migrations.tables import Schema, Table

Contents = dict[str, list[dict[str, Any]]]
_CHANGE = re.compile(
    r"\b(?:(UPDATE)\s+(.*?)\sSET\s(.*)|(?:DELETE\b.*?\bFROM|TRUNCATE)\s+(?:TABLE\s+)?(\S+))",
    re.IGNORECASE | re.DOTALL,
)


def read_rows(connection: sa.Connection, schema: Schema, names: Iterable[str]) -> Contents:
    def rows(table: Table) -> list[dict[str, Any]]:
        query: Any = sa.select(sa.literal_column("*")).select_from(table.clause)
        return [dict(row) for row in connection.execute(query).mappings()]

    return {name: rows(schema.tables[name]) for name in names if name in schema.tables}


def losses(
    schemas: tuple[Schema, Schema], old: Contents, new: Contents, writes: list[str]
) -> Iterator[tuple[str, str, str]]:
    """Yields the table or column, what happened to it, and an example.

    What the migration's own UPDATE or DELETE names is meant, and so is dropping something,
    unless another thing takes its place, as when a tool has not recognised a rename.
    """
    before, after = schemas
    changes = [found for sql in writes if (found := _CHANGE.search(sql))]
    everywhere = {str(value) for rows in new.values() for row in rows for value in row.values()}
    for name, rows in old.items():
        table = before.tables[name]
        if name not in new:
            added = [new[other] for other in new if other not in before.tables]
            if rows and added and not any(added):
                yield name, f"drops `{name}` with its rows, and adds a table that is empty", ""
            continue
        is_deleted_from = any(named_in(one[4], [table.name]) for one in changes if one[4])
        if len(new[name]) < len(rows) and not is_deleted_from:
            lost = f"{len(rows) - len(new[name])} of {len(rows)} rows are gone."
            yield name, f"loses rows of `{name}`, though it has no DELETE for them", lost
        sets = " ".join(one[3] for one in changes if one[1] and named_in(one[2], [table.name]))
        pairs = _paired(table, rows, new[name])
        gained = set(after.tables[name].columns) - set(table.columns)
        for column in set(table.columns) - set(named_in(sets, table.columns)):
            subject = f"{name}.{column}"
            if column not in after.tables[name].columns:
                held = {str(row[column]) for row in rows if row[column] is not None}
                if gained and held and not sets and not held & everywhere:
                    yield subject, f"drops `{subject}`, and copies it to no new column", ""
                continue
            for was, now in ((one[column], other[column]) for one, other in pairs):
                # An UPDATE may set a time by itself, through ON UPDATE or a trigger.
                if _is_lost(was, now) and not (sets and isinstance(was, datetime)):
                    yield (
                        subject,
                        f"changes values of `{subject}`",
                        f"{was!s:.40} became {now!s:.40}.",
                    )
                    break


def _paired(table: Table, old: list[Any], new: list[Any]) -> list[tuple[Any, Any]]:
    if not table.key:
        return []
    by_key = {str([row.get(column) for column in table.key]): row for row in new}
    keyed = ((row, str([row[column] for column in table.key])) for row in old)
    return [(row, by_key[key]) for row, key in keyed if key in by_key]


def _is_lost(was: Any, now: Any) -> bool:
    """A value that only has another type now, such as text that became JSON, is not lost."""
    if was is None or now is None:
        return was is not None
    if type(was) in (int, float, Decimal) and type(now) in (int, float, Decimal):
        return Decimal(str(was)) != Decimal(str(now))
    if isinstance(was, datetime) and isinstance(now, date):
        # The hour may differ only by the time zone in which it is shown.
        return f"{was:%S.%f}" != f"{now:%S.%f}"
    if isinstance(was, str) and isinstance(now, str):
        return len(now.rstrip()) < len(was.rstrip()) and was.startswith(now.rstrip())
    return type(was) is type(now) and isinstance(was, bytes) and was != now
