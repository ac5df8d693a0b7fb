"""Reflects tables into plain data, and says how two such states differ."""

import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql.base import PGInspector

from storeproof.migrations.attempts import named_in


class ForeignKey(NamedTuple):
    columns: tuple[str, ...]
    parent: str
    referred: tuple[str, ...]


@dataclass(eq=False)
class Table:
    schema: str | None
    name: str
    columns: dict[str, Any] = field(default_factory=dict)
    """By name, as SQLAlchemy's inspector gives them."""
    key: tuple[str, ...] = ()
    foreign_keys: list[ForeignKey] = field(default_factory=list)
    indexes: set[tuple[str, ...]] = field(default_factory=set)
    uniques: set[tuple[str, ...]] = field(default_factory=set)
    checks: set[str] = field(default_factory=set)
    other_names: set[str] = field(default_factory=set)
    """Those of its indexes and types, by which a statement can change it without naming it."""

    @cached_property
    def clause(self) -> sa.TableClause:
        """Has no types, so values go to the driver and come back as they are."""
        return sa.table(self.name, *map(sa.column, self.columns), schema=self.schema)

    def parts(self) -> Iterator[str]:
        """Describes it. Indexes and constraints go by their columns, since names are incidental."""
        for name, column in self.columns.items():
            words = ["column", name, repr(column["type"]), "" if column["nullable"] else "NOT NULL"]
            if (default := column.get("default")) and not default.startswith("nextval("):
                words.append(f"DEFAULT {default}")
            yield " ".join(filter(None, words))
        lists = {"primary key": [self.key], "index": self.indexes, "unique": self.uniques}
        for kind, found in lists.items():
            yield from (f"{kind} ({', '.join(columns)})" for columns in found if columns)
        for key in self.foreign_keys:
            yield f"foreign key ({', '.join(key.columns)}) to {key.parent}"
        yield from (f"check {check}" for check in self.checks)


@dataclass
class Schema:
    tables: dict[str, Table] = field(default_factory=dict)
    """By name, which starts with the schema's if that is not the default one."""
    views: set[str] = field(default_factory=set)
    enums: set[str] = field(default_factory=set)

    def named_by(self, statements: Iterable[str]) -> set[str]:
        """Gives the tables that the statements may read or change."""
        # A new key to a table does not depend on that table's other relatives.
        text = re.sub(r"(?i)\bREFERENCES\s+[^\s(]+", "", "\n".join(statements))
        if named_in(text, self.views):
            return set(self.tables)
        names = {name for one in self.tables.values() for name in (one.name, *one.other_names)}
        found = set(named_in(text, names))
        return {key for key, one in self.tables.items() if found & {one.name, *one.other_names}}

    def with_children(self, names: Collection[str]) -> set[str]:
        return {
            name
            for name, table in self.tables.items()
            if name in names or any(key.parent in names for key in table.foreign_keys)
        }

    def differences(self, other: "Schema") -> list[str]:
        """Lists what the other schema has gained and lost, against this one."""
        found = []
        for word, one, two in ("left", other, self), ("lost", self, other):
            found += [f"{word}: view {name}" for name in one.views - two.views]
            found += [f"{word}: type {name}" for name in one.enums - two.enums]
            for name, table in one.tables.items():
                if name not in two.tables:
                    found.append(f"{word}: table {name}")
                elif table is not two.tables[name]:
                    parts = set(table.parts()) - set(two.tables[name].parts())
                    found += [f"{word} in {name}: {part}" for part in parts]
        return sorted(found)


def reflect(
    connection: sa.Connection, own_table: str, earlier: Schema, stale: Collection[str]
) -> Schema:
    """Reads the tables that are new or `stale`, and takes the others from the earlier schema."""
    inspector, now = sa.inspect(connection), Schema()
    schemas: list[str | None] = [None]
    if isinstance(inspector, PGInspector):
        others = set(inspector.get_schema_names()) - {inspector.default_schema_name}
        schemas += sorted(others - {"information_schema"})
        now.enums = {f"{one['name']} {one['labels']}" for one in inspector.get_enums("*")}
    for schema in schemas:
        now.views.update(inspector.get_view_names(schema))
        unread = {}
        for name in set(inspector.get_table_names(schema)) - {own_table}:
            key = _qualified(schema, name)
            if key in earlier.tables and key not in stale:
                now.tables[key] = earlier.tables[key]
            else:
                now.tables[key] = unread[name] = Table(schema, name)
        if unread:
            # It warns of types and indexes that it cannot reflect, which the project may forbid.
            with warnings.catch_warnings(action="ignore"):
                _read(inspector, schema, unread)
    return now


def _qualified(schema: str | None, name: str) -> str:
    return f"{schema}.{name}" if schema else f"{name}"


def _read(inspector: sa.Inspector, schema: str | None, tables: dict[str, Table]) -> None:
    def each(what: str) -> Iterator[tuple[Table, Any]]:
        with suppress(NotImplementedError):  # SQL Server's dialect reflects no constraints.
            found = getattr(inspector, f"get_multi_{what}")(schema, filter_names=list(tables))
            for (_, name), items in found.items():
                listed = items if isinstance(items, list) else [items]
                yield from ((tables[name], one) for one in listed)

    for table, column in each("columns"):
        table.columns[column["name"]] = column
        table.other_names.update(filter(None, [getattr(column["type"], "name", None)]))
    for table, key in each("pk_constraint"):
        table.key = tuple(key["constrained_columns"])
    for table, key in each("foreign_keys"):
        parent = _qualified(key["referred_schema"], key["referred_table"])
        columns, referred = key["constrained_columns"], key["referred_columns"]
        table.foreign_keys.append(ForeignKey(tuple(columns), parent, tuple(referred)))
    for table, index in each("indexes"):
        columns = tuple(index.get("expressions") or map(str, index["column_names"]))
        (table.uniques if index["unique"] else table.indexes).add(columns)
        # MySQL names an index after its column, which many tables may have.
        table.other_names.update({index["name"]} - {None, *table.columns})
    for table, unique in each("unique_constraints"):
        table.uniques.add(tuple(unique["column_names"]))
    for table, check in each("check_constraints"):
        table.checks.add(" ".join(re.sub(r'["`]', "", check["sqltext"]).split()))
