"""MySQL and MariaDB: the statements that make an empty database into a copy of another."""

import re
from graphlib import TopologicalSorter

from storeproof.providers.backends.mysql.reset.state import (
    SETTINGS,
    batch,
    is_plain,
    keeps_history,
    name,
    read_listing,
    read_shapes,
)
from storeproof.providers.sql.admin import AdminConnection
from storeproof.providers.sql.reset import NoCopy
from storeproof.providers.sql.strategy import MARK_OBJECT

_COLUMN = r"  `(?:``|[^`])*` \w+(?:\((?:'[^']*'|[\d,])*\))?"
_COMMENT = re.compile(r"COMMENT[ =]'(''|\\.|[^'\\])*'")
# SHOW CREATE prints ? for a character outside utf8mb3, and six digits of a FLOAT.
_INEXACT = re.compile(r"\?|` float\b.* DEFAULT '?-?[\d.]{6}")


def dump(session: AdminConnection, database: str) -> list[str]:
    listing = read_listing(session, database)
    _, routines, events = listing.others
    if events:
        raise NoCopy("the schema has an event")
    shown = batch(session, *(f"SHOW CREATE TABLE {name(table)}" for table in listing.kinds))
    tables, views, sequences = {}, {}, []
    for (table, kind), ((_, ddl, *context),) in zip(listing.kinds.items(), shown, strict=True):
        ddl = ddl.replace(f"{name(database)}.", "")
        if kind == "VIEW":
            views[table] = _in_context(session, ddl, "", *context)
        elif kind == "SEQUENCE":
            value = session.value(f"SELECT next_not_cached_value FROM {name(table)}")
            sequences.append(session.run(f"SHOW CREATE SEQUENCE {name(table)}")[0][1])
            sequences.append(f"ALTER SEQUENCE {name(table)} RESTART WITH {value:d}")
        elif not is_plain(ddl) or keeps_history(ddl) or _INEXACT.search(_COMMENT.sub("", ddl)):
            raise NoCopy(f"SHOW CREATE TABLE may not tell all about {table}")
        else:
            tables[table] = _without_inherited_collations(ddl)
    collation = session.value("SELECT @@collation_database")
    statements = [f"ALTER DATABASE COLLATE {name(collation)}", *sequences, *tables.values()]
    for shape in read_shapes(session, list(tables)).values():
        statements += shape.inserts(shape.rows(session))
    for routine, kind, *_ in routines:
        if routine != MARK_OBJECT:
            _, mode, ddl, *context = session.run(f"SHOW CREATE {kind} {name(routine)}")[0]
            statements += _in_context(session, ddl, mode, *context[:2])
    uses = {v: [u for u in views if u != v and name(u) in views[v][1]] for v in views}
    for view in TopologicalSorter(uses).static_order():
        statements += views[view]
    for _, trigger, *_ in listing.triggers:
        _, mode, ddl, *context = session.run(f"SHOW CREATE TRIGGER {name(trigger)}")[0]
        statements += _in_context(session, ddl, mode, *context[:2])
    return statements


def _without_inherited_collations(ddl: str) -> str:
    """Takes the table's collation off its columns.

    MySQL prints the table's collation on each column, and would take that for its own.
    """
    table = re.search(r"(?m)^\) ENGINE=.*? COLLATE=(\w+)", ddl)
    return re.sub(rf"(?m)^({_COLUMN}) COLLATE {table[1]}\b", r"\1", ddl) if table else ddl


def _in_context(session: AdminConnection, ddl: str | None, *context: str) -> list[str]:
    """Gives the statements that create a stored program with its settings.

    A stored program keeps the settings under which it was created.
    """
    if not ddl:
        raise NoCopy("the login may not read a routine")
    settings = "SET sql_mode = {}, character_set_client = {}, collation_connection = {}"
    return [settings.format(*map(session.connection.escape, context)), ddl, SETTINGS]
