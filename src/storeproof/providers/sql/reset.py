"""What a product's fast path must do, and the fallback for products that have none."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto
from typing import Any

import msgspec
from sqlalchemy import MetaData, inspect

from storeproof.providers.api.base import PREFIX, Provider
from storeproof.providers.sql.admin import AdminConnection, Connector

CLEAN = "clean"
"""The digest of the built state, whatever it holds: seeds may differ from build to build."""
DISCONNECT_SECONDS = 0.15
"""Seconds for a server to notice that a client has gone, before that counts as a leak."""
LARGE_TABLE_ROWS = 100
"""A table with fewer seeds is written again whole, which is as quick and keeps their order."""
_SHORT_TIMEOUTS = {
    "mssql": "SET LOCK_TIMEOUT 200",
    "postgresql": "SET statement_timeout = 5000",
    "mysql": "SET lock_wait_timeout = 1",
    "mariadb": "SET lock_wait_timeout = 1",
}


class Restored(Enum):
    ROWS = auto()
    CATALOG = auto()
    """Tables went too, so what a store remembers of this database is out of date."""


class NeedsRebuild(Exception):
    """The fast path cannot vouch for the result, so the namespace is rebuilt."""


class Restorer:
    """Restores nothing, so every test is followed by a rebuild. Its digest reads every table."""

    def __init__(self, provider: Provider, namespace: str, connector: Connector) -> None:
        self.provider = provider
        self.namespace = namespace
        self.connector = connector
        self._clean: object = None

    def remember(self) -> None:
        """Takes the present state as the one to restore."""
        self._clean = None
        with suppress(Exception):
            self._clean = self._content()

    def renew(self, connection: Any, needs_reconnect: bool) -> bool:
        """Makes an idle connection of `db.engine` as good as a new one, if it can."""
        return False

    def end_leaks(self, idle: Sequence[Any]) -> list[str]:
        """Ends and describes open transactions. The `idle` connections are known to have none."""
        return []

    def restore(self) -> Restored:
        raise NeedsRebuild("this product has no fast path")

    def digest(self) -> object | None:
        if self._clean is None:
            return None
        content = self._content()
        return CLEAN if content == self._clean else content

    def close(self) -> None:
        """Closes its own connection. It opens another when it needs one."""

    def _content(self) -> object:
        if (own := self.provider.digest(self.namespace)) is not None:
            return own
        engine, found = self.connector.unpooled_engine(), MetaData()
        with engine.connect() as connection:
            if engine.name in _SHORT_TIMEOUTS:
                connection.exec_driver_sql(_SHORT_TIMEOUTS[engine.name])
            found.reflect(connection, resolve_fks=False)
            tables = {
                name: (
                    [(c.name, repr(c.type), c.nullable) for c in table.columns],
                    sorted(str(index.name) for index in table.indexes),
                    sorted(str(constraint.name) for constraint in table.constraints),
                    hash(tuple(sorted(map(_row_text, connection.execute(table.select()))))),
                )
                for name, table in found.tables.items()
            }
            return tables, sorted(inspect(connection).get_view_names())


def _row_text(row: Sequence[object]) -> str:
    return repr([bytes(value) if isinstance(value, memoryview) else value for value in row])


class ServerRestorer(Restorer):
    """Works through a connection of its own, on the bare driver, which no listener sees."""

    _session: AdminConnection | None = None

    @property
    def session(self) -> AdminConnection:
        if self._session is None:
            self._session = self._connect()
        return self._session

    def close(self) -> None:
        session, self._session = self._session, None
        if session:
            session.close()

    def _connect(self) -> AdminConnection:
        raise NotImplementedError


COPY_SUFFIX = "_copy"
"""A copy on a server is named after the namespace that it was made of, then this and a number."""


KEPT_PREFIX = f"{PREFIX}kept_"
"""Starts the name of a copy that `--reuse-db` leaves on a server."""


class NoCopy(Exception):
    """A copy could differ from the built database, so the schema runs again instead."""


class Copy(msgspec.Struct, frozen=True):
    template: str | None = None
    """A marked database on the server, which someone has to drop."""
    statements: list[str] = []
    files: dict[str, bytes] = {}
    script: str = ""
    """Fills an empty database, where there is no template."""
    is_portable: bool = True
    """False if it names the namespace that it was made of."""
