"""The reset, step by step. What differs between products is in their restorers.

After the schema is built, the restorer remembers that state. Say that it has the table `roles`,
with two seeded rows, and an empty table `users`. A test commits three users, renames a role, and
leaves a transaction open. `reset` then:

1. takes back the connections of the test's engines, and keeps those that can be made as new;
2. ends the open transaction, whose locks would block the next step, and names it as a leak;
3. has the restorer find what differs and undo only that: it empties `users`, restores the role,
   and sets the id counter back.

If the restorer cannot vouch for the result, as when the test altered a table, it raises. The
namespace then `needs_build`, and is built again before its next test.
"""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, TypeVar

from sqlalchemy import URL, Engine

from storeproof.observe.dispatch import intercepting, own_work, release_dropped
from storeproof.observe.drivers import install
from storeproof.observe.operations import TrackedConnection
from storeproof.providers.api.namespace import Namespace
from storeproof.providers.connection_strings.urls import url_text
from storeproof.providers.sql.engine.async_drivers import async_url, without_connect_args
from storeproof.providers.sql.engine.pool_slots import PoolSlots
from storeproof.providers.sql.engine.reuse import Engines
from storeproof.providers.sql.engine.url_alias import path_alias, url_alias
from storeproof.providers.sql.leaks import end_leaks_on_drivers
from storeproof.providers.sql.provider import SqlProvider
from storeproof.providers.sql.reset import Copy, NoCopy, Restored, Restorer

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine


T = TypeVar("T")
log = logging.getLogger("storeproof.reset")
_CLIENT_VARIABLES = {
    "postgresql": {
        "host": "PGHOST",
        "port": "PGPORT",
        "database": "PGDATABASE",
        "username": "PGUSER",
        "password": "PGPASSWORD",
        "sslmode": "PGSSLMODE",
    },
    "mysql": {"host": "MYSQL_HOST", "port": "MYSQL_TCP_PORT", "password": "MYSQL_PWD"},
}


class SqlNamespace(Namespace):
    provider: SqlProvider

    def __init__(self, provider: SqlProvider, name: str) -> None:
        super().__init__(provider, name)
        is_compatible = bool(provider.settings.product)
        self._fast_restorer = provider.compatible_restorer if is_compatible else provider.restorer
        self._restorer = self._new_restorer(self._fast_restorer)
        self._slots = PoolSlots(name, self.owns_url)
        self._tracking = ExitStack()
        self._tracking.enter_context(intercepting(None))
        install()
        self._engines = Engines(provider, name, self._slots)
        self._generation = 0

    @property
    def url(self) -> str:
        url = url_alias(self.provider.engine_url(self.name), self._generation)
        return url_text(url)

    @property
    def async_url(self) -> str:
        url = url_alias(async_url(self.provider, self.name), self._generation)
        return url_text(without_connect_args(url))

    @property
    def dsn(self) -> str:
        url = self.provider.url(self.name)
        is_path = url.get_backend_name() == "sqlite" and super().dsn == url.database
        return path_alias(super().dsn, self._generation) if is_path else super().dsn

    @property
    def engine(self) -> Engine:
        return self._engines.sync

    @property
    def async_engine(self) -> AsyncEngine:
        return self._engines.asynchronous

    def build(self, populate: Callable[[], None]) -> None:
        self._disconnect()
        super().build(populate)
        self._remember()

    def save_copy(self) -> Copy:
        if self.provider.settings.product:
            raise NoCopy("a compatible server may not copy as the product does")
        self.close_idle()
        release_dropped()
        return self.provider.save_copy(self.name)

    def load_copy(self, copy: Copy) -> None:
        self._disconnect()
        self._is_used = True
        self.provider.load_copy(self.name, copy)
        self._remember()
        self.needs_build = False

    def _disconnect(self) -> None:
        self.close_idle()
        self._engines.forget()
        if self._is_used:
            self._generation += 1

    def _remember(self) -> None:
        # Discard the engines used for the build: their connections keep its session settings, and
        # predate any ALTER DATABASE ... SET.
        self._engines.forget()
        self._slots.end()
        self._restorer = self._new_restorer(self._fast_restorer)
        try:
            self._restorer.end_leaks([])
            self.provider.record_build(self.name)
            self._restorer.remember()
        except Exception as error:
            log.info("%s has no fast reset for this schema: %s", self._provider_name, error)
            self._restorer.close()
            self._restorer = self._new_restorer(Restorer)
            self._restorer.remember()

    def reset(self) -> list[str]:
        restorer, url = self._restorer, self.provider.url(self.name)
        kept = self._engines.keep(restorer.renew)
        ended, left = self._slots.end(kept)
        ended += end_leaks_on_drivers(self)
        found: list[str] = []
        try:
            found = self._retrying_if_disconnected(
                lambda: restorer.end_leaks([slot.kept for slot in kept])
            )
            if self._retrying_if_disconnected(restorer.restore) is Restored.CATALOG:
                self._generation += 1
                # Their prepared statements may refer to what was dropped.
                self._slots.end()
                if self.provider.url(self.name) != url:
                    self._engines.forget()
        except Exception as error:
            log.info("%s is rebuilt: %s", self._provider_name, error)
            self.needs_build = True
        # The server may not have noticed yet what was ended from this side.
        return ended or found or left

    def digest(self) -> object | None:
        try:
            with own_work():
                return self._retrying_if_disconnected(self._restorer.digest)
        except Exception as error:
            log.debug("%s has no digest now: %s", self._provider_name, error)
            return None

    def release_dropped_engines(self) -> None:
        """Lets dropped engines close their connections.

        Tests with no reset between them would otherwise fill the server.
        """
        self._slots.keeps_alive = False

    def client_variables(self) -> dict[str, str]:
        url = self.provider.url(self.name)
        parts = {**url.query, **url.translate_connect_args()}
        names = _CLIENT_VARIABLES.get(self.provider.locate(url).family, {})
        return {name: str(parts[part]) for part, name in names.items() if parts.get(part)}

    def owns_url(self, url: URL) -> bool:
        return self.owns(self.provider.locate(url))

    def check_in(self, connection: TrackedConnection) -> Awaitable[None] | None:
        return self._slots.check_in(connection)

    def close_idle(self) -> None:
        self._slots.end()
        self.close_own()

    def close_own(self) -> None:
        super().close_own()
        self._restorer.close()

    def close(self) -> None:
        super().close()
        self._slots.close()
        self._restorer.close()
        self._tracking.close()

    @property
    def _provider_name(self) -> str:
        return self.provider.settings.name

    def _new_restorer(self, kind: type[Restorer]) -> Restorer:
        return kind(self.provider, self.name, self.provider.connector(self.name))

    def _retrying_if_disconnected(self, work: Callable[[], T]) -> T:
        """Tries again on a new connection, since a test may have ended the restorer's."""
        try:
            return work()
        except Exception as error:
            if not self.provider.is_lost(error):
                raise
        self._restorer.close()
        return work()
