"""MySQL and MariaDB: reads what a database holds."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from storeproof.providers.sql.admin import AdminConnection, Connector, quoted
from storeproof.providers.sql.reset import LARGE_TABLE_ROWS, NeedsRebuild

Rows = tuple[tuple[Any, ...], ...]

SETTINGS = (
    "SET NAMES utf8mb4, sql_mode = 'NO_AUTO_VALUE_ON_ZERO', time_zone = '+00:00',"
    " foreign_key_checks = 0, sql_safe_updates = 0, wait_timeout = 2000000,"
    " lock_wait_timeout = 5, innodb_lock_wait_timeout = 2"
)
_MULTI_STATEMENTS = 1 << 16
_MAX_CHANGED_ROWS = 10_000
_COUNTER = re.compile(r"(?m)^(\) ENGINE=\w+) AUTO_INCREMENT=(\d+)")
# Others, such as MERGE and FEDERATED, are windows on data that may not be ours.
_PLAIN = re.compile(r"(?m)^\) ENGINE=(InnoDB|MyISAM|Aria|MEMORY)\b")
_TRIGGERS = (
    "SELECT event_object_table, trigger_name, event_manipulation, action_timing, action_order,"
    " action_statement, sql_mode, definer, character_set_client, collation_connection"
    " FROM information_schema.triggers WHERE trigger_schema = DATABASE()"
    " ORDER BY event_object_table, action_order, trigger_name"
)
_OTHERS = (
    "SELECT routine_name, routine_type, routine_definition, routine_comment, dtd_identifier,"
    " security_type, sql_mode, last_altered FROM information_schema.routines"
    " WHERE routine_schema = DATABASE() ORDER BY 1, 2",
    "SELECT event_name, event_definition, status, last_altered FROM information_schema.events"
    " WHERE event_schema = DATABASE() ORDER BY 1",
)
_EXACT = ("tinyint", "smallint", "mediumint", "int", "bigint", "decimal", "year", "bit")
_BYTES = re.compile("binary|blob|geom|point|linestring|polygon|vector")


def name(identifier: str) -> str:
    return quoted(identifier, "`")


def connect(connector: Connector) -> AdminConnection:
    session = connector.admin(client_flag=_MULTI_STATEMENTS, read_timeout=120, charset="utf8mb4")
    session.run(SETTINGS)
    return session


def batch(session: AdminConnection, *statements: str) -> list[Rows]:
    """Sends the statements in one round trip, and gives the rows of each."""
    if not statements:
        return []
    with session.connection.cursor() as cursor:
        cursor.execute(";\n".join(statements))
        results = [tuple(cursor.fetchall())]
        while cursor.nextset():
            results.append(tuple(cursor.fetchall()))
    return results


@dataclass(frozen=True)
class Listing:
    kinds: dict[str, str]
    """Tables, views and sequences."""
    triggers: Rows
    others: list[Rows]


def read_listing(session: AdminConnection, database: str) -> Listing:
    listings = ("SHOW FULL TABLES", _TRIGGERS, f"SHOW CREATE DATABASE {name(database)}", *_OTHERS)
    tables, triggers, *others = batch(session, *listings)
    return Listing(dict(tables), triggers, others)


def read_definitions(session: AdminConnection, tables: list[str]) -> dict[str, tuple[str, int]]:
    """Each table's DDL and its next AUTO_INCREMENT, which information_schema may have cached."""
    found = {}
    results = batch(session, *(f"SHOW CREATE TABLE {name(table)}" for table in tables))
    for table, ((_, ddl, *_),) in zip(tables, results, strict=True):
        counter = _COUNTER.search(ddl)
        found[table] = _COUNTER.sub(r"\1", ddl), int(counter[2]) if counter else 1
    return found


def is_plain(ddl: str) -> bool:
    return bool(_PLAIN.search(ddl))


def keeps_history(ddl: str) -> bool:
    return "WITH SYSTEM VERSIONING" in ddl


@dataclass(frozen=True)
class Shape:
    table: str
    columns: str
    literal: str
    """An expression for a row as SQL text that inserts it again exactly."""

    @property
    def row_hash(self) -> str:
        """The SQL for a row's hash.

        NULL stands for a row that is too long for the server to spell out.
        """
        return f"CAST(CONV(LEFT(SHA2({self.literal}, 256), 15), 16, 10) AS UNSIGNED)"

    @property
    def content(self) -> str:
        return f"SELECT COUNT(*), SUM({self.row_hash}) FROM {name(self.table)}"

    def rows(self, session: AdminConnection) -> list[tuple[int, str]]:
        """Each row's hash and literal."""
        rows = session.run(f"SELECT {self.row_hash}, {self.literal} FROM {name(self.table)}")
        if (None, None) in rows:
            raise NeedsRebuild(f"a seed of {self.table} is longer than max_allowed_packet")
        return [(key, row.decode() if isinstance(row, bytes) else row) for key, row in rows]

    def undo(self, session: AdminConnection, seeds: list[tuple[int, str]]) -> list[str]:
        """The statements that leave the seeds alone in the table. Equal rows go together."""
        delete = f"DELETE FROM {name(self.table)}"
        if len(seeds) >= LARGE_TABLE_ROWS:
            surplus = Counter(session.column(f"SELECT {self.row_hash} FROM {name(self.table)}"))
            surplus.subtract(key for key, _ in seeds)
            changed = {key for key, count in surplus.items() if count}
            if 0 < len(changed) <= _MAX_CHANGED_ROWS and None not in changed:
                delete += f" WHERE {self.row_hash} IN ({', '.join(map(str, changed))})"
                seeds = [seed for seed in seeds if seed[0] in changed]
        return [delete, *self.inserts(seeds)]

    def inserts(self, rows: list[tuple[int, str]]) -> list[str]:
        chunks: list[list[str]] = [[]]
        size = 0
        for _, row in rows:
            if size > 500_000:
                chunks.append([])
                size = 0
            chunks[-1].append(row)
            size += len(row)
        start = f"INSERT INTO {name(self.table)} ({self.columns}) VALUES "
        return [start + ", ".join(chunk) for chunk in chunks if chunk]


def read_shapes(session: AdminConnection, tables: list[str]) -> dict[str, Shape]:
    columns: dict[str, list[tuple[str, str]]] = {table: [] for table in tables}
    for table, column, kind, extra in session.run(
        "SELECT table_name, column_name, CAST(data_type AS CHAR), extra"
        " FROM information_schema.columns WHERE table_schema = DATABASE() ORDER BY ordinal_position"
    ):
        if table in columns and not re.search("(VIRTUAL|STORED) GENERATED", extra or ""):
            columns[table].append((name(column), kind))
    return {
        table: Shape(
            table,
            ", ".join(column for column, _ in found),
            "CONCAT('(', " + ", ',', ".join(_literal(*column) for column in found) + ", ')')",
        )
        for table, found in columns.items()
    }


def _literal(column: str, kind: str) -> str:
    if kind in _EXACT:
        text = f"CAST({column} + 0 AS CHAR)"
    elif kind in ("float", "double"):
        # A FLOAT prints with six digits, and a DOUBLE with all that it has.
        text = f"CAST({column} + 0e0 AS CHAR)"
    elif _BYTES.search(kind):
        text = f"CONCAT('x''', HEX({column}), '''')"
    else:
        text = f"CONCAT('_utf8mb4 x''', HEX(CONVERT({column} USING utf8mb4)), '''')"
    return f"IF({column} IS NULL, 'NULL', {text})"
