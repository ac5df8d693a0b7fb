"""Keeps a running `schema` away from every database but its own."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

from sqlalchemy import URL, Connection, Engine, MetaData, PoolProxiedConnection, Table, event

from storeproof.problems import StoreproofError


@contextmanager
def guarded(owns: Callable[[URL], bool]) -> Iterator[None]:
    """Refuses other URLs on every thread, and raises at the end if a refusal was swallowed."""
    refusals: list[StoreproofError] = []
    unguarded = Engine.raw_connection

    def check(url: URL) -> None:
        __tracebackhide__ = True
        if not owns(url):
            refusals.append(refusal(url))
            raise refusals[-1]

    def connect(engine: Engine) -> PoolProxiedConnection:
        check(engine.url)
        return unguarded(engine)

    def execute(connection: Connection, *_: Any) -> None:
        """For a connection that was open already."""
        check(connection.engine.url)

    def check_tables(target: MetaData | Table, connection: Connection, **_: Any) -> None:
        __tracebackhide__ = True
        for table in target.tables.values() if isinstance(target, MetaData) else [target]:
            if _is_elsewhere(table, connection):
                refusals.append(_refusal_of_table(table, connection))
                raise refusals[-1]

    listeners: list[tuple[type, str, Callable[..., None]]] = [
        (Engine, "before_cursor_execute", execute),
        # SQLAlchemy 2.0 cannot remove one function from the same event of two classes.
        *(
            (target, name, partial(check_tables))
            for target in (MetaData, Table)
            for name in ("before_create", "before_drop")
        ),
    ]
    # No event both comes before a connection is opened and tells which engine wants it.
    with patch.object(Engine, "raw_connection", connect):
        for listener in listeners:
            event.listen(*listener)
        try:
            yield
        finally:
            for listener in listeners:
                event.remove(*listener)
    if refusals:
        raise refusals[0]


def _is_elsewhere(table: Table, connection: Connection) -> bool:
    """On MySQL a schema is a database, and on Oracle a user. SQL Server has `database.schema`."""
    schema, dialect = connection.schema_for_object(table), connection.dialect
    if not schema:
        return False
    if dialect.name in ("mysql", "mariadb", "oracle"):
        return schema.casefold() != str(dialect.default_schema_name).casefold()
    return dialect.name == "mssql" and "." in re.sub(r"\[[^\]]*\]", "", schema)


def _refusal_of_table(table: Table, connection: Connection) -> StoreproofError:
    return StoreproofError(
        "foreign-database",
        f"The table {table.fullname} names its schema, which on {connection.dialect.name} is "
        "outside the test database, and was refused.",
        "Leave out `schema=` for this backend, or leave the backend out of `providers`.",
    )


def refusal(url: URL) -> StoreproofError:
    # The login and the query are left out, since either may hold a password that we do not know.
    host = url.host and url.host.rpartition("@")[2]
    shown = URL.create(url.drivername, host=host, port=url.port, database=url.database)
    return StoreproofError(
        "foreign-database",
        f"The schema tried to use {shown}, which is not the test database, and was refused.",
        "Use db.engine or db.url in a `schema` function, and op.get_bind() in a migration.",
    )
