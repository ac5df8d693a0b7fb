"""A server compatible with PostgreSQL: the SQL of the reset, which reads no transaction ids."""

from collections.abc import Collection
from typing import Any

from storeproof.providers.backends.postgres.reset.sessions import other_sessions
from storeproof.providers.sql.admin import quoted
from storeproof.providers.sql.row_reset import Counters, RowRestorer, Rows

_SCHEMAS = (
    "(SELECT oid FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema$|crdb_internal$)')"
)
_RELATIONS = f"(SELECT oid FROM pg_class WHERE relnamespace IN {_SCHEMAS})"


class CompatibleRestorer(RowRestorer):
    short_waits = "SET lock_timeout = 500"
    catalog_queries = (
        "SELECT oid, relname, relnamespace, relowner, relacl::text, reloptions, relrowsecurity,"
        " relpersistence, CASE relkind WHEN 'v' THEN pg_get_viewdef(oid) END"
        f" FROM pg_class WHERE relnamespace IN {_SCHEMAS}",
        *(
            f"SELECT t::text FROM {table} t WHERE {where}"
            for table, where in {
                "pg_namespace": f"oid IN {_SCHEMAS}",
                "pg_attribute": f"attrelid IN {_RELATIONS}",
                "pg_attrdef": "true",
                "pg_constraint": f"connamespace IN {_SCHEMAS}",
                "pg_proc": f"pronamespace IN {_SCHEMAS}",
                "pg_type": f"typnamespace IN {_SCHEMAS}",
                "pg_enum": "true",
                "pg_sequence": "true",
                "pg_trigger": "true",
                "pg_policy": "true",
                "pg_rewrite": f"ev_class IN {_RELATIONS}",
                "pg_extension": "true",
                "pg_default_acl": "true",
                "pg_largeobject_metadata": "true",
                "pg_description": f"objoid IN {_RELATIONS}",
                "pg_db_role_setting": "setdatabase ="
                " (SELECT oid FROM pg_database WHERE datname = current_database())",
            }.items()
        ),
    )
    unusual_query = (
        "SELECT tgname FROM pg_trigger WHERE NOT tgisinternal UNION ALL"
        f" SELECT relname FROM pg_class WHERE relnamespace IN {_SCHEMAS} AND (relrowsecurity"
        " OR relkind IN ('m', 'f', 'p') OR relkind = 'r' AND (relhasrules OR relhassubclass))"
        " UNION ALL SELECT 'a large object' FROM pg_largeobject_metadata"
    )
    columns_query = (
        "SELECT attrelid::regclass::text, quote_ident(attname), CASE"
        " WHEN atttypid::regtype::text IN ('boolean', 'smallint', 'integer', 'bigint', 'numeric',"
        " 'text', 'character varying', 'bytea', 'uuid', 'date', 'timestamp with time zone',"
        " 'timestamp without time zone') THEN 'plain' ELSE 'inexact' END"
        " FROM pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE relkind = 'r'"
        f" AND relnamespace IN {_SCHEMAS} AND attnum > 0 AND NOT attisdropped AND attgenerated = ''"
    )
    keys_query = (
        "SELECT conrelid::regclass::text, confrelid::regclass::text FROM pg_constraint"
        " WHERE contype = 'f'"
    )

    def _lock(self, tables: Collection[str]) -> None:
        with self.session.connection.transaction():
            self.session.run(f"LOCK TABLE {', '.join(tables)}")

    def _counters(self) -> Counters:
        found: Counters = {}
        for name in self.session.column("SELECT seqrelid::regclass::text FROM pg_sequence"):
            [(last, is_called)] = self.session.run(f"SELECT last_value, is_called FROM {name}")
            literal = quoted(name, "'")
            found[name] = (last, is_called), f"SELECT setval({literal}, {last:d}, {is_called})"
        return found

    def _busy(self) -> list[Any]:
        is_own = not self.provider.settings.disposable
        return self.session.column(
            f"SELECT pid {other_sessions(is_own, self.namespace)} AND (xact_start IS NOT NULL"
            " OR pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory'))"
            + ("" if is_own else f" AND application_name = '{self.namespace}'")
        )

    def _end(self, session: Any) -> None:
        self.session.run(f"SELECT pg_terminate_backend({session:d})")

    def _insert(self, name: str, has_identity: bool, statement: str, rows: Rows) -> None:
        columns, _, values = statement.rpartition(" VALUES ")
        overriding = f"{columns} OVERRIDING SYSTEM VALUE VALUES {values}"
        super()._insert(name, has_identity, overriding, rows)
