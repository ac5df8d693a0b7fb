"""PostgreSQL: the queries that tell what has changed in a namespace.

Every row version, in a table or in the catalog, carries the transaction that wrote it. So a count
of the rows that are older than the build, and one of those that are newer, show any committed
change by anyone, without reading a column.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from storeproof.providers.sql.admin import AdminConnection

CATALOG = -1
LARGE_OBJECTS = -2
_USERS = ">= 16384"
"""Objects that did not come with the server."""
DATABASE_OID = "(SELECT oid FROM pg_database WHERE datname = current_database())"
_NOT_TEMPORARY = "nspname !~ '^pg_(toast_)?temp_'"

# Each catalog, and its indexed column.
_ALWAYS = {"pg_class": "oid", "pg_attribute": "attrelid", "pg_proc": "oid", "pg_default_acl": "oid"}
# A first row in one of these comes with a row in pg_depend, so an empty one is not looked at.
_IF_USED = {
    "pg_type": "oid",
    "pg_constraint": "oid",
    "pg_index": "indexrelid",
    "pg_attrdef": "oid",
    "pg_trigger": "oid",
    "pg_rewrite": "oid",
    "pg_policy": "oid",
    "pg_sequence": "seqrelid",
    "pg_inherits": "inhrelid",
    "pg_partitioned_table": "partrelid",
    "pg_foreign_table": "ftrelid",
    "pg_enum": "oid",
    "pg_aggregate": "aggfnoid::oid",
    "pg_statistic_ext": "oid",
    "pg_extension": "oid",
    "pg_collation": "oid",
    "pg_conversion": "oid",
    "pg_operator": "oid",
    "pg_opclass": "oid",
    "pg_opfamily": "oid",
    "pg_ts_config": "oid",
    "pg_ts_config_map": "mapcfg",
    "pg_ts_dict": "oid",
    "pg_event_trigger": "oid",
    "pg_foreign_server": "oid",
    "pg_language": "oid",
    "pg_publication_rel": "oid",
}
_WHOLE_DATABASE = (
    f"pg_namespace WHERE {_NOT_TEMPORARY}",
    f"pg_depend WHERE objid {_USERS}",
    f"pg_description WHERE objoid {_USERS}",
    "pg_description WHERE objoid = 2200",
    f"pg_cast WHERE oid {_USERS}",
    "pg_foreign_data_wrapper",
    "pg_largeobject_metadata",
    "pg_publication",
)
_OWN_DATABASE = (
    "pg_database WHERE datname = current_database()",
    f"pg_db_role_setting WHERE setdatabase = {DATABASE_OID}",
    f"pg_shdescription WHERE objoid = {DATABASE_OID}",
)
_BUILT_IN = {
    **_ALWAYS,
    **dict.fromkeys(("pg_type", "pg_language", "pg_extension", "pg_operator", "pg_cast"), "oid"),
    **dict.fromkeys(("pg_collation", "pg_ts_config", "pg_ts_dict", "pg_rewrite"), "oid"),
    "pg_ts_config_map": "mapcfg",
    "pg_description": "objoid",
}
_BUILT_IN_ROWS = (f"SELECT xmin FROM {c} WHERE {key} < 16384" for c, key in _BUILT_IN.items())
BUILT_IN_OBJECTS = (
    f"SELECT count(*), sum(xmin::text::int8) FROM ({' UNION ALL '.join(_BUILT_IN_ROWS)}) AS t"
)
"""Changes when something that came with the server does. It reads some 15,000 rows."""
_LASTING_RELATIONS = f"(SELECT oid FROM pg_class WHERE oid {_USERS} AND relpersistence <> 't')"
LASTING_ADDITIONS = f"""
SELECT count(*), coalesce(sum(age($1)::int8 - age(xmin)), 0)::int8,
    EXISTS (SELECT FROM pg_class WHERE oid {_USERS} AND relpersistence = 't')::int
FROM (
    SELECT xmin FROM pg_class WHERE oid IN {_LASTING_RELATIONS}
    UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid IN {_LASTING_RELATIONS}
    UNION ALL SELECT xmin FROM pg_proc WHERE oid {_USERS}
) AS versions WHERE age(xmin) < age($1)
"""
"""The catalog's `new` and `writers` without temporary tables, and whether there are any."""

RELATIONS = f"""
SELECT oid, relfilenode, hashtextextended((to_jsonb(c) - ARRAY[
    'relfilenode', 'relpages', 'reltuples', 'relallvisible', 'relallfrozen', 'relfrozenxid',
    'relminmxid'])::text, 0)
FROM pg_class c WHERE oid {_USERS}
"""
"""Each relation's file, and a hash of all that TRUNCATE leaves alone."""


class RowCounts(NamedTuple):
    """The counts of a table's or the catalog's rows.

    For a sequence they are its value, whether that is used, and 0.
    """

    old: int
    new: int
    writers: int


class Relation(NamedTuple):
    file: int
    definition: int


Relations = dict[int, Relation]
CountsByTable = dict[int, RowCounts]
"""By the relation's oid. An empty table has none."""
EMPTY = RowCounts(0, 0, 0)


USER_SCHEMAS = (
    "(SELECT oid FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema')"
)


def _read_catalog(session: AdminConnection, own_database: bool) -> list[str]:
    """The sources of every catalog row that is the namespace's."""
    optional = [_rows(*entry) for entry in _IF_USED.items()]
    used = session.run(f"SELECT {', '.join(f'EXISTS (SELECT FROM {s})' for s in optional)}")[0]
    return [
        *(_rows(*entry) for entry in _ALWAYS.items()),
        *(source for source, is_used in zip(optional, used, strict=True) if is_used),
        *_WHOLE_DATABASE,
        *(_OWN_DATABASE if own_database else ()),
    ]


def _rows(catalog: str, key: str) -> str:
    rows = f"{catalog} WHERE {key} {_USERS}"
    return f"{rows} AND attnum > 0" if catalog == "pg_attribute" else rows


@dataclass
class Layout:
    """What holds data. Names are quoted and qualified."""

    catalog: list[str]
    large_objects: bool
    tables: dict[int, str] = field(default_factory=dict)
    sequences: dict[int, str] = field(default_factory=dict)
    views: set[int] = field(default_factory=set)
    """The tables that are materialised views."""

    def probe(self, only: list[int] | None = None) -> str:
        """Gives each `RowCounts`, after the oid. $1 is the last transaction that counts as old."""
        oids = [CATALOG, LARGE_OBJECTS, *self.tables, *self.sequences] if only is None else only
        rows = [
            f"SELECT {oid}::int8, xmin FROM ONLY {self.tables[oid]}"
            for oid in oids
            if oid in self.tables
        ]
        if CATALOG in oids:
            rows += [f"SELECT {CATALOG}::int8, xmin FROM {source}" for source in self.catalog]
        parts = [
            f"SELECT {oid}, last_value, is_called::int, 0 FROM {self.sequences[oid]}"
            for oid in oids
            if oid in self.sequences
        ]
        if rows:
            parts.insert(
                0,
                "SELECT oid, count(*) FILTER (WHERE later <= 0), count(*) FILTER (WHERE later > 0),"
                " coalesce(sum(later) FILTER (WHERE later > 0), 0)::int8"
                " FROM (SELECT oid, (SELECT age($1))::int8 - age(xmin) AS later"
                f" FROM ({_union(rows)}) AS versions (oid, xmin) OFFSET 0) AS ages GROUP BY oid",
            )
        if LARGE_OBJECTS in oids and self.large_objects:
            parts.append(
                f"SELECT {LARGE_OBJECTS}, count(*), coalesce(sum(hashtext(lo_get(oid)::text)), 0),"
                " 0 FROM pg_largeobject_metadata"
            )
        return _union(parts)


def checksum(table: str) -> str:
    """The query for a table's rows, whichever transactions wrote them and in whatever order."""
    return f"SELECT count(*), sum(hashtextextended(ROW(t.*)::text, 0)) FROM ONLY {table} AS t"


def _union(selects: list[str]) -> str:
    """Joins queries with UNION ALL in a balanced tree.

    The server parses a chain of thousands by recursion.
    """
    if len(selects) <= 50:
        return " UNION ALL ".join(selects)
    half = len(selects) // 2
    return f"({_union(selects[:half])}) UNION ALL ({_union(selects[half:])})"


def read_layout(session: AdminConnection, own_database: bool) -> Layout:
    """Reads the namespace's layout.

    It includes the tables that the login may not read, so that the probe fails on them.

    A test may still write those, through SET ROLE or a function, and only a rebuild is sure then.
    """
    large_objects = session.value("SELECT EXISTS (SELECT FROM pg_largeobject_metadata)")
    layout = Layout(_read_catalog(session, own_database), large_objects)
    for oid, kind, name in session.run(
        "SELECT oid, relkind, relnamespace::regnamespace || '.' || quote_ident(relname)"
        f" FROM pg_class WHERE relnamespace IN {USER_SCHEMAS} AND relkind IN ('r', 'm', 'S')"
        " AND relispopulated ORDER BY oid"
    ):
        (layout.sequences if kind == "S" else layout.tables)[oid] = name
        if kind == "m":
            layout.views.add(oid)
    return layout
