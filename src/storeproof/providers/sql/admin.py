"""Storeproof's own connections: for namespaces, the reset and lock waits."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from sqlalchemy import URL, Engine, NullPool, create_engine

from storeproof.observe.dispatch import own_work


class AdminConnection:
    """Uses the bare driver in autocommit mode.

    SQLAlchemy is kept out because its dialects fail on some compatible servers before we can say
    which one answered.
    """

    def __init__(self, connection: Any, error: type[Exception]) -> None:
        self.connection = connection
        self.Error = error

    @own_work()
    def run(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        cursor = self.connection.cursor()
        try:
            cursor.execute(*((sql, parameters) if parameters else (sql,)))
            # ODBC gives a server's notice as a result of its own, ahead of the rows.
            while not cursor.description and hasattr(cursor, "nextset") and cursor.nextset():
                pass
            return [tuple(row) for row in cursor.fetchall()] if cursor.description else []
        finally:
            with suppress(Exception):
                cursor.close()

    def column(self, sql: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self.run(sql, *parameters)]

    def value(self, sql: str, *parameters: object) -> Any:
        return next(iter(self.column(sql, *parameters)), None)

    def close(self) -> None:
        with suppress(Exception):
            self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@dataclass(frozen=True)
class Connector:
    """An address with its time-outs, from which Storeproof opens connections of its own."""

    url: URL
    arguments: dict[str, Any]

    def admin(self, **overrides: Any) -> AdminConnection:
        """Connects through a driver that takes `autocommit`, and all else, as keywords."""
        dialect = self.url.get_dialect()
        dbapi, options = dialect.import_dbapi(), dict(dialect().create_connect_args(self.url)[1])
        connection = dbapi.connect(**options | self.arguments | overrides, autocommit=True)
        return AdminConnection(connection, dbapi.Error)

    def unpooled_engine(self) -> Engine:
        return create_engine(self.url, connect_args=self.arguments, poolclass=NullPool)


def quoted(name: str, opener: str = '"', closer: str | None = None) -> str:
    """An identifier or literal in which the closing character is doubled."""
    closer = closer or opener
    return opener + name.replace(closer, closer * 2) + closer
