"""Babelfish: PostgreSQL that speaks T-SQL. Where it lacks a view, PostgreSQL's own serves."""

from collections.abc import Collection
from typing import Any

from storeproof.providers.backends.sqlserver.locks import SqlServerLocks
from storeproof.providers.backends.sqlserver.namespaces import name
from storeproof.providers.backends.sqlserver.reset import SETTINGS_QUERIES, SqlServerRestorer
from storeproof.providers.sql.reset import NeedsRebuild
from storeproof.providers.sql.row_reset import Counters

_SCHEMAS = "IN (SELECT schema_id FROM sys.schemas)"
_RELATIONS = f"IN (SELECT oid FROM pg_catalog.pg_class WHERE relnamespace {_SCHEMAS})"
_WRITERS = (
    "SELECT DISTINCT pid FROM pg_catalog.pg_locks WHERE pid <> @@SPID"
    " AND mode IN ('RowShareLock', 'RowExclusiveLock', 'AccessExclusiveLock')"
    f" AND relation {_RELATIONS}"
)


class BabelfishLocks(SqlServerLocks):
    waits_query = (
        "SELECT pid, unnest(pg_blocking_pids(pid)) FROM pg_catalog.pg_locks"
        " WHERE granted = 'f' AND pid IN ({sessions})"
    )


class BabelfishRestorer(SqlServerRestorer):
    catalog_queries = (
        # xmin is the transaction that wrote a row of the catalog.
        " UNION ALL ".join(
            f"SELECT '{table}', CAST(xmin AS pg_catalog.text) FROM pg_catalog.{table} WHERE {where}"
            for table, where in {
                "pg_class": f"relnamespace {_SCHEMAS}",
                "pg_proc": f"pronamespace {_SCHEMAS}",
                "pg_constraint": f"connamespace {_SCHEMAS}",
                "pg_attribute": f"attrelid {_RELATIONS}",
                "pg_index": f"indrelid {_RELATIONS}",
                "pg_rewrite": f"ev_class {_RELATIONS}",
                "pg_sequence": f"seqrelid {_RELATIONS}",
                "pg_trigger": f"tgrelid {_RELATIONS}",
            }.items()
        ),
        *SETTINGS_QUERIES,
    )
    unusual_query = "SELECT name FROM sys.triggers"
    conversions = {}
    """Its CONVERT is not known to keep every digit."""

    def _lock(self, tables: Collection[str]) -> None:
        """Looks for other writers, since Babelfish ignores TABLOCKX."""
        if self.session.run(_WRITERS):
            raise NeedsRebuild("another session has uncommitted writes")

    def _counters(self) -> Counters:
        """Reads the counters.

        An identity is a sequence here. DBCC CHECKIDENT cannot take one back to 0.
        """
        found: Counters = {}
        for oid, schema, sequence in self.session.run(
            "SELECT oid, SCHEMA_NAME(relnamespace), relname FROM pg_catalog.pg_class"
            f" WHERE relkind = 'S' AND relnamespace {_SCHEMAS}"
        ):
            where = f"{name(schema)}.{name(sequence)}"
            [(last, is_called)] = self.session.run(
                f"SELECT last_value, CAST(is_called AS INT) FROM {where}"
            )
            found[where] = (last, is_called), f"SELECT setval({oid}, {last:d}, '{is_called:d}')"
        return found

    def _busy(self) -> list[Any]:
        return self.session.column(
            f"SELECT session_id FROM sys.dm_exec_sessions WHERE session_id IN ({_WRITERS})"
            + (" AND login_name = SUSER_NAME()" if self.provider.settings.disposable else "")
        )

    def _content(self) -> object:
        """Gives no digest after DDL, since SQLAlchemy's reflection takes seconds and then fails."""
        return None
