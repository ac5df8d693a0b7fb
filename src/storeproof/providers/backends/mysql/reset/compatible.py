"""A server compatible with MySQL: the SQL of the reset, which relies on no storage engine."""

import re
from collections.abc import Collection

from storeproof.providers.sql.row_reset import Counters, RowRestorer

_COUNTER = re.compile(r"^(\) ENGINE=\w+) AUTO_INCREMENT=(\d+)", re.MULTILINE)
_TABLES = "FROM information_schema.tables WHERE table_schema = DATABASE()"
_TRIGGERS = "SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = DATABASE()"
_EVENTS = "SELECT event_name FROM information_schema.events WHERE event_schema = DATABASE()"


def _quoted(column: str) -> str:
    return f"CONCAT('`', REPLACE({column}, '`', '``'), '`')"


class CompatibleRestorer(RowRestorer):
    short_waits = "SET lock_wait_timeout = 1, innodb_lock_wait_timeout = 1, time_zone = '+00:00'"
    from_dual = " FROM dual"
    catalog_queries = (
        _TRIGGERS,
        _EVENTS,
        "SELECT routine_name, routine_definition, last_altered FROM information_schema.routines"
        " WHERE routine_schema = DATABASE()",
        "SELECT default_collation_name FROM information_schema.schemata"
        " WHERE schema_name = DATABASE()",
    )
    unusual_query = (
        f"{_TRIGGERS} UNION ALL {_EVENTS} UNION ALL"
        f" SELECT table_name {_TABLES} AND table_type NOT IN ('BASE TABLE', 'VIEW')"
    )
    # Such a server may hand out ids in batches, so a counter that seeds have used tells nothing.
    columns_query = (
        f"SELECT {_quoted('table_name')}, {_quoted('column_name')},"
        " IF(extra NOT LIKE '%auto_increment%' AND data_type IN ('tinyint', 'smallint', 'int',"
        " 'bigint', 'decimal', 'char', 'varchar', 'text', 'binary', 'varbinary', 'blob', 'date',"
        " 'datetime', 'timestamp'), 'plain', 'inexact') FROM information_schema.columns"
        " WHERE table_schema = DATABASE() AND COALESCE(generation_expression, '') = ''"
        f" AND table_name IN (SELECT table_name {_TABLES} AND table_type = 'BASE TABLE')"
    )
    keys_query = (
        f"SELECT {_quoted('table_name')}, {_quoted('referenced_table_name')}"
        " FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE()"
    )

    def _definitions(self) -> dict[str, str]:
        names = self.session.column(f"SELECT {_quoted('table_name')} {_TABLES}")
        return {name: self.session.run(f"SHOW CREATE TABLE {name}")[0][1] for name in names}

    def _catalog(self) -> list[list[str]]:
        tables = sorted(_COUNTER.sub(r"\1", text) for text in self._definitions().values())
        return [*super()._catalog(), tables]

    def _lock(self, tables: Collection[str]) -> None:
        self.session.run(f"LOCK TABLES {', '.join(f'{name} WRITE' for name in tables)}")
        self.session.run("UNLOCK TABLES")

    def _counters(self) -> Counters:
        found: Counters = {}
        for name, text in self._definitions().items():
            following = shown[2] if (shown := _COUNTER.search(text)) else "1"
            found[name] = following, f"ALTER TABLE {name} AUTO_INCREMENT = {following}"
        return found
