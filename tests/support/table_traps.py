"""What SQL Server or Oracle would refuse, or quietly get wrong, in a table's DDL."""

import re

from sqlalchemy import Enum, Identity, PrimaryKeyConstraint, Sequence, UniqueConstraint
from sqlalchemy.dialects.mssql.pyodbc import MSDialect_pyodbc
from sqlalchemy.dialects.oracle.oracledb import OracleDialect_oracledb
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.schema import CreateIndex, CreateTable
from sqlalchemy.types import NullType, TupleType

# Each is set as its first connection would set it, on SQL Server 2019 and on Oracle 19.
MSSQL = MSDialect_pyodbc()
MSSQL.server_version_info = (15,)
MSSQL._setup_version_attributes()
ORACLE = OracleDialect_oracledb()
ORACLE.server_version_info = (19,)
ORACLE.supports_native_boolean = False
DIALECTS = {"SQL Server": MSSQL, "Oracle": ORACLE}

MAX_IDENTIFIER = 30
"""Oracle's, below compatibility 12.2."""
MAX_CLUSTERED_KEY = 900
MAX_INDEX_KEY = 1700
MAX_LENGTH = {
    "SQL Server": {"VARBINARY": 8000, "VARCHAR": 8000, "NVARCHAR": 4000},
    "Oracle": {"RAW": 2000, "VARCHAR2": 4000, "NVARCHAR2": 2000},
}


def type_on(dialect, type_):
    """The type's name and length there, as in ("RAW", 256). No length is None."""
    name, length = re.match(r"(\w+)(?:\((\d+))?", type_.compile(dialect)).groups()
    return name, length and int(length)


def on_oracle(type_):
    """The type's name there. An expression may have no type that compiles."""
    return "" if isinstance(type_, NullType | TupleType) else type_on(ORACLE, type_)[0]


def is_lob(type_):
    return on_oracle(type_).endswith("LOB")


def table_traps(table):
    """Each is `code: what and where`."""
    for server, dialect in DIALECTS.items():
        try:
            for ddl in CreateTable(table), *map(CreateIndex, table.indexes):
                ddl.compile(dialect=dialect)
        except SQLAlchemyError as error:
            return [f"does-not-compile: {table.name}, on {server}: {error}"]
    found = [*_names(table), *_keys(table), *_references(table)]
    for column in table.c:
        found += (f"{code}: {column} {what}" for code, what in _column(column))
    return list(dict.fromkeys(found))


def _names(table):
    for part in table, *table.c, *table.indexes, *table.constraints:
        # A generated name is a subclass of str of its own, and SQLAlchemy shortens it to fit.
        if type(part.name).__name__ in ("str", "quoted_name"):
            if len(part.name.encode()) > MAX_IDENTIFIER:
                yield f"long-identifier: {part.name} is over Oracle's {MAX_IDENTIFIER} bytes"


def _column(column):
    types = {server: type_on(dialect, column.type) for server, dialect in DIALECTS.items()}
    (mssql, _), (oracle, oracle_length) = types.values()
    for server, (name, length) in types.items():
        if length and length > MAX_LENGTH[server].get(name, length):
            yield "too-wide", f"is {name}({length}), more than {server} allows"
    if oracle in ("VARCHAR2", "NVARCHAR2") and not oracle_length:
        yield "no-length", "needs a length on Oracle"
    if mssql in ("VARCHAR", "CHAR", "TEXT") and not isinstance(column.type, Enum):
        yield "not-unicode", f"is {mssql} on SQL Server: use Name, Words or Unicode"
    if mssql in ("DATETIME", "TIMESTAMP") or (oracle == "DATE" and mssql != "DATE"):
        yield "coarse-time", f"is {mssql} on SQL Server and {oracle} on Oracle: use Instant"
    if oracle == "JSON":
        yield "json-type", "has a type that Oracle 19 lacks: use Words"
    if column is column.table.autoincrement_column:
        if not isinstance(column.identity, Identity) and not isinstance(column.default, Sequence):
            yield (
                "no-identity",
                "counts up on SQL Server only: add Identity() or autoincrement=False",
            )


def _keys(table):
    kinds = PrimaryKeyConstraint | UniqueConstraint
    keys = [key for key in table.constraints if isinstance(key, kinds) and len(key.columns)]
    seen = set()
    for key in [*keys, *table.indexes]:
        columns, options = list(key.columns), key.dialect_options["mssql"]
        label = f"{table.name}({', '.join(column.name for column in columns)})"
        is_unique = getattr(key, "unique", True)
        if label in seen:
            yield f"repeated-index: Oracle refuses a second index on {label}"
        seen.add(label)
        if any(is_lob(column.type) for column in columns):
            yield f"indexed-lob: {label} has a column of unbounded length"
            continue
        clustered = options.get("clustered")
        clustered = isinstance(key, PrimaryKeyConstraint) if clustered is None else clustered
        limit = MAX_CLUSTERED_KEY if clustered else MAX_INDEX_KEY
        if (size := sum(map(_bytes, columns))) > limit:
            yield f"long-key: {label} takes {size} bytes, and SQL Server allows {limit}"
        if is_unique and any(column.nullable for column in columns):
            # A filter cures SQL Server. Oracle leaves out a row only if its whole key is NULL.
            if len(columns) > 1 or options.get("where") is None:
                yield f"unique-null: {label} would refuse a second NULL"
        if is_unique and any(_is_text(column) for column in columns):
            yield f"collated-key: {label} ignores trailing spaces on SQL Server: use Name"


def _is_text(column):
    return "CHAR" in type_on(MSSQL, column.type)[0] and not isinstance(column.type, Enum)


def _bytes(column):
    name, length = type_on(MSSQL, column.type)
    if "CHAR" in name or "BINARY" in name:
        return (length or 0) * (2 if name.startswith("N") else 1)
    return {"BIT": 1, "SMALLINT": 2, "INTEGER": 4}.get(name, 8)


def _references(table):
    for reference in table.foreign_key_constraints:
        on_delete = (reference.ondelete or "CASCADE").upper()
        if reference.onupdate or on_delete not in ("CASCADE", "SET NULL"):
            yield f"foreign-key-action: {table.name}: Oracle has only ON DELETE CASCADE or SET NULL"
