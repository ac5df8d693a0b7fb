"""SQL Server: the SQL of the reset. It has never run on a real server."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar

from storeproof.providers.backends.sqlserver.namespaces import IS_NOT_OURS
from storeproof.providers.sql.row_reset import Conversion, Counters, RowRestorer, Rows

_OURS = "IN (SELECT object_id FROM sys.objects WHERE is_ms_shipped = 0)"
SETTINGS_QUERIES = (
    "SELECT schema_id, name FROM sys.schemas",
    "SELECT user_type_id, name FROM sys.types",
    "SELECT principal_id, name, default_schema_name FROM sys.database_principals",
    "SELECT role_principal_id, member_principal_id FROM sys.database_role_members",
    "SELECT class, major_id, minor_id, grantee_principal_id, type, state"
    " FROM sys.database_permissions WHERE major_id >= 0",
    "SELECT class, major_id, minor_id, name, CAST(value AS NVARCHAR(4000))"
    " FROM sys.extended_properties",
    "SELECT collation_name, compatibility_level, is_read_committed_snapshot_on, is_read_only,"
    " snapshot_isolation_state, user_access FROM sys.databases WHERE name = DB_NAME()",
)
"""What a database has besides its objects."""


def _name(number: str) -> str:
    return f"QUOTENAME(OBJECT_SCHEMA_NAME({number})) + '.' + QUOTENAME(OBJECT_NAME({number}))"


def _number(variant: str) -> str:
    return f"CAST({variant} AS DECIMAL(38))"


class SqlServerRestorer(RowRestorer):
    """Resets a SQL Server database.

    It keeps no test's connection: only a new login clears #temp tables and SET options.
    """

    short_waits = "SET LOCK_TIMEOUT 500"
    marker = "?"
    catalog_queries: ClassVar[Sequence[str]] = (
        # Restarting a sequence moves its date.
        "SELECT object_id, schema_id, name, IIF(type = 'SO', NULL, modify_date) FROM sys.objects"
        " WHERE is_ms_shipped = 0",
        "SELECT object_id, column_id, name, user_type_id, max_length, precision, scale,"
        f" collation_name, is_nullable FROM sys.columns WHERE object_id {_OURS}",
        "SELECT object_id, index_id, name, is_unique, is_disabled, filter_definition"
        f" FROM sys.indexes WHERE object_id {_OURS}",
        "SELECT object_id, is_disabled, is_not_trusted FROM sys.foreign_keys UNION ALL"
        " SELECT object_id, is_disabled, is_not_trusted FROM sys.check_constraints UNION ALL"
        " SELECT object_id, is_disabled, parent_class FROM sys.triggers",
        f"SELECT object_id, {_number('increment')}, {_number('minimum_value')},"
        f" {_number('maximum_value')}, is_cycling FROM sys.sequences",
        *SETTINGS_QUERIES,
    )
    unusual_query = (
        "SELECT name FROM sys.objects WHERE is_ms_shipped = 0"
        " AND type IN ('TR', 'TA', 'SP', 'SQ', 'ET') UNION ALL"
        " SELECT name FROM sys.triggers WHERE parent_class = 0 AND is_ms_shipped = 0 UNION ALL"
        " SELECT name FROM sys.tables"
        " WHERE is_memory_optimized = 1 OR is_node = 1 OR is_edge = 1 OR is_filetable = 1 UNION ALL"
        # These are the columns of temporal and ledger tables.
        f" SELECT name FROM sys.columns WHERE generated_always_type <> 0 AND object_id {_OURS}"
        " UNION ALL SELECT OBJECT_NAME(object_id) FROM sys.change_tracking_tables"
    )
    # Python's times end at microseconds, and pyodbc cannot read an offset. Django's table of
    # migrations has such a column. The server reads this form back in any language.
    conversions: ClassVar[Mapping[str, Conversion]] = {
        "time": Conversion(read="CONVERT(VARCHAR(40), {}, 121)")
    }
    columns_query = (
        f"SELECT {_name('c.object_id')}, QUOTENAME(c.name), CASE"
        " WHEN c.is_identity = 1 THEN 'identity'"
        " WHEN TYPE_NAME(c.system_type_id) IN ('bit', 'tinyint', 'smallint', 'int', 'bigint',"
        " 'decimal', 'numeric', 'money', 'float', 'real', 'char', 'varchar', 'nchar', 'nvarchar',"
        " 'binary', 'varbinary', 'uniqueidentifier', 'date', 'datetime', 'smalldatetime')"
        " OR TYPE_NAME(c.system_type_id) = 'datetime2' AND c.scale <= 6 THEN 'plain'"
        " WHEN TYPE_NAME(c.system_type_id) IN ('datetime2', 'datetimeoffset', 'time') THEN 'time'"
        " ELSE 'inexact' END FROM sys.columns c JOIN sys.tables t ON t.object_id = c.object_id"
        " WHERE t.is_ms_shipped = 0 AND c.is_computed = 0"
    )
    keys_query = (
        f"SELECT {_name('parent_object_id')}, {_name('referenced_object_id')} FROM sys.foreign_keys"
    )

    def _lock(self, tables: Collection[str]) -> None:
        # With read-committed snapshot, a plain read would not notice an uncommitted write.
        probes = (f"SELECT COUNT(*) FROM {name} WITH (TABLOCKX, HOLDLOCK)" for name in tables)
        self.session.run(" UNION ALL ".join(probes))

    def _counters(self) -> Counters:
        """Reads each counter's next value.

        An identity that has been used is reseeded one step short.
        """
        found: Counters = {}
        for name, following, step in self.session.run(
            f"SELECT {_name('object_id')}, COALESCE({_number('last_value')} +"
            f" {_number('increment_value')}, {_number('seed_value')}), {_number('increment_value')}"
            " FROM sys.identity_columns"
            " WHERE object_id IN (SELECT object_id FROM sys.tables WHERE is_ms_shipped = 0)"
        ):
            table, last = name.replace("'", "''"), int(following) - int(step)
            found[name] = (
                following,
                f"DBCC CHECKIDENT (N'{table}', RESEED, {last}) WITH NO_INFOMSGS",
            )
        for name, following in self.session.run(
            f"SELECT {_name('object_id')}, COALESCE({_number('last_used_value')} +"
            f" {_number('increment')}, {_number('current_value')}) FROM sys.sequences"
        ):
            found[name] = following, f"ALTER SEQUENCE {name} RESTART WITH {int(following)}"
        return found

    def _busy(self) -> list[Any]:
        """Finds busy sessions by their locks, since idle ones have an open transaction too."""
        return self.session.column(
            "SELECT DISTINCT s.session_id FROM sys.dm_tran_locks l"
            " JOIN sys.dm_exec_sessions s ON s.session_id = l.request_session_id"
            " WHERE l.resource_database_id = DB_ID() AND l.resource_type <> 'DATABASE'"
            f" AND s.is_user_process = 1 AND {IS_NOT_OURS}"
            + (" AND s.login_name = SUSER_NAME()" if self.provider.settings.disposable else "")
        )

    def _end(self, session: Any) -> None:
        self.session.run(f"KILL {session:d}")

    def _insert(self, name: str, has_identity: bool, statement: str, rows: Rows) -> None:
        if has_identity:
            self.session.run(f"SET IDENTITY_INSERT {name} ON")
        super()._insert(name, has_identity, statement, rows)
        if has_identity:
            self.session.run(f"SET IDENTITY_INSERT {name} OFF")
