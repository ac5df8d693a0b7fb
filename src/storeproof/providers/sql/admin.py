"""A connection of our own, for making and removing namespaces."""

from contextlib import suppress
from typing import Any, Self


class AdminConnection:
    """Uses the bare driver in autocommit mode.

    SQLAlchemy is kept out because its events would take these statements for a test's, and because
    its dialects fail on some look-alike products before we can say which one answered.
    """

    def __init__(self, connection: Any, error: type[Exception]) -> None:
        self.connection = connection
        self.Error = error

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


def quoted(name: str, opener: str = '"', closer: str | None = None) -> str:
    """An identifier or literal in which the closing character is doubled."""
    closer = closer or opener
    return opener + name.replace(closer, closer * 2) + closer
