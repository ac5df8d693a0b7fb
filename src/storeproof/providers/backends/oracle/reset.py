"""Oracle: the SQL of the reset. It has never run on a real server."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from storeproof.providers.backends.oracle.namespaces import end_session, other_sessions
from storeproof.providers.sql.admin import AdminConnection, quoted
from storeproof.providers.sql.row_reset import Conversion, Counters, RowRestorer, Rows

_TABLES = "SELECT table_name FROM user_tables WHERE dropped = 'NO' AND secondary = 'N'"
_TIME = "'SYYYY-MM-DD HH24:MI:SS.FF9'"
_SEQUENCES = (
    "SELECT s.sequence_name, s.last_number,"
    " CASE WHEN s.cache_size > 0 AND s.last_number > s.min_value THEN 1 END,"
    " i.table_name, i.column_name,"
    " i.generation_type || DECODE(c.default_on_null, 'YES', ' ON NULL'),"
    " 'INCREMENT BY ' || s.increment_by || ' MINVALUE ' || s.min_value"
    " || ' MAXVALUE ' || s.max_value || DECODE(s.cycle_flag, 'Y', ' CYCLE')"
    " || DECODE(s.cache_size, 0, ' NOCACHE', ' CACHE ' || s.cache_size)"
    " || DECODE(s.order_flag, 'Y', ' ORDER') FROM user_sequences s"
    " LEFT JOIN user_tab_identity_cols i ON i.sequence_name = s.sequence_name"
    " LEFT JOIN user_tab_cols c ON c.table_name = i.table_name AND c.column_name = i.column_name"
    f" WHERE i.table_name IS NULL OR i.table_name IN ({_TABLES})"
)


class OracleRestorer(RowRestorer):
    short_waits = "ALTER SESSION SET ddl_lock_timeout = 1"
    marker = ":{}"
    from_dual = " FROM dual"
    # last_ddl_time counts whole seconds, so the definitions themselves are compared.
    catalog_queries = (
        "SELECT object_id, object_type, object_name, subobject_name FROM user_objects",
        "SELECT table_name, read_only FROM user_tables",
        "SELECT table_name, column_name, data_type, data_length, data_precision, data_scale,"
        " nullable, default_on_null, hidden_column, data_default FROM user_tab_cols",
        "SELECT table_name, constraint_name, status, validated, deferred, delete_rule,"
        " r_constraint_name, search_condition_vc FROM user_constraints",
        "SELECT constraint_name, column_name, position FROM user_cons_columns",
        "SELECT index_name, status, visibility FROM user_indexes",
        "SELECT sequence_name, min_value, max_value, increment_by, cycle_flag, cache_size"
        " FROM user_sequences",
        "SELECT table_name, generation_type FROM user_tab_identity_cols",
        "SELECT name, type, line, text FROM user_source",
        "SELECT view_name, text FROM user_views",
        "SELECT synonym_name, table_owner, table_name FROM user_synonyms",
        "SELECT grantee, table_name, privilege FROM user_tab_privs_made",
        "SELECT table_name, NULL, comments FROM user_tab_comments WHERE comments IS NOT NULL"
        " UNION ALL SELECT table_name, column_name, comments FROM user_col_comments"
        " WHERE comments IS NOT NULL",
    )
    unusual_query = (
        "SELECT object_name FROM user_objects"
        " WHERE object_type IN ('TRIGGER', 'MATERIALIZED VIEW', 'QUEUE', 'JOB') UNION ALL"
        " SELECT table_name FROM user_tables"
        " WHERE temporary = 'Y' OR nested = 'YES' OR secondary = 'Y' UNION ALL"
        " SELECT table_name FROM user_object_tables UNION ALL SELECT object_name FROM user_policies"
    )
    # The driver gives a fraction as a float, and binds a time as a DATE, which has whole seconds.
    conversions = {
        "number": Conversion("TO_CHAR({}, 'TM9')", "TO_NUMBER({})"),
        "time": Conversion(f"TO_CHAR({{}}, {_TIME})", f"TO_TIMESTAMP({{}}, {_TIME})"),
    }
    columns_query = (
        """SELECT '"' || table_name || '"', '"' || column_name || '"', CASE"""
        " WHEN data_type IN ('VARCHAR2', 'NVARCHAR2', 'CHAR', 'NCHAR', 'RAW', 'DATE', 'BOOLEAN',"
        " 'CLOB', 'NCLOB', 'BLOB') OR data_type = 'NUMBER' AND data_scale = 0 THEN 'plain'"
        " WHEN data_type IN ('NUMBER', 'FLOAT') THEN 'number'"
        " WHEN data_type LIKE 'TIMESTAMP(_)' THEN 'time' ELSE 'inexact' END"
        " FROM user_tab_cols WHERE virtual_column = 'NO' AND user_generated = 'YES'"
        f" AND table_name IN ({_TABLES})"
    )
    keys_query = (
        """SELECT '"' || c.table_name || '"', '"' || p.table_name || '"' FROM user_constraints c"""
        " JOIN user_constraints p"
        " ON p.constraint_name = c.r_constraint_name AND p.owner = c.r_owner"
    )
    _admin: AdminConnection | None = None

    @property
    def admin(self) -> AdminConnection:
        """The given login, since the namespace's own user may not see sessions."""
        self._admin = self._admin or self.provider.connect_as_admin()
        return self._admin

    def remember(self) -> None:
        # A SERIALIZABLE transaction fails if its INSERT has to create the table's segment.
        for table in self.session.column(f"{_TABLES} AND segment_created = 'NO'"):
            with suppress(self.session.Error):  # Not every kind of table takes it.
                self.session.run(f"ALTER TABLE {quoted(table)} ALLOCATE EXTENT")
        # last_number moves only when the cache is refilled, so the cache has to start empty.
        for name, _, may_be_cached, *identity in self.session.run(_SEQUENCES):
            if may_be_cached:
                following = self.session.value(f"SELECT {quoted(name)}.NEXTVAL FROM dual")
                self.session.run(_restart(name, following, *identity))
        super().remember()

    def renew(self, connection: Any, needs_reconnect: bool) -> bool:
        """Logins are what the listener runs out of."""
        if needs_reconnect or connection.autocommit:
            return False
        try:
            connection.rollback()
            with connection.cursor() as cursor:
                cursor.execute("BEGIN DBMS_SESSION.RESET_PACKAGE; END;")
        except Exception:
            return False
        return True

    def close(self) -> None:
        super().close()
        admin, self._admin = self._admin, None
        if admin:
            admin.close()

    def _rows(self, name: str) -> Rows:
        """Reads the content of each LOB, which the driver gives as a handle."""
        return [
            tuple(value.read() if hasattr(value, "read") else value for value in row)
            for row in super()._rows(name)
        ]

    def _lock(self, tables: Collection[str]) -> None:
        self.session.run(
            f"BEGIN LOCK TABLE {', '.join(tables)} IN EXCLUSIVE MODE WAIT 1; COMMIT; END;"
        )

    def _counters(self) -> Counters:
        return {
            name: (following, _restart(name, following, *identity))
            for name, following, _, *identity in self.session.run(_SEQUENCES)
        }

    def _busy(self) -> list[Any]:
        return other_sessions(
            self.admin,
            self.session.value("SELECT USER FROM dual"),
            " AND (taddr IS NOT NULL OR status = 'ACTIVE'"
            " OR (inst_id, sid) IN (SELECT inst_id, sid FROM gv$lock WHERE type = 'UL'))",
        )

    def _end(self, session: Any) -> None:
        end_session(self.admin, session)


def _restart(
    sequence: str, following: int, table: str | None, column: str, kind: str, options: str
) -> str:
    if table is None:
        return f"ALTER SEQUENCE {quoted(sequence)} RESTART START WITH {following:d}"
    # An identity's own sequence cannot be altered.
    return (
        f"ALTER TABLE {quoted(table)} MODIFY ({quoted(column)} GENERATED {kind} AS IDENTITY"
        f" (START WITH {following:d} {options}))"
    )
