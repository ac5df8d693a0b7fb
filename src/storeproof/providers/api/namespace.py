"""One namespace, as a worker uses it from test to test."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import TYPE_CHECKING

from storeproof.observe.dispatch import own_work
from storeproof.observe.locations import Location
from storeproof.observe.operations import TrackedConnection
from storeproof.problems import StoreproofError
from storeproof.providers.api.base import Provider
from storeproof.providers.locks import Locks

if TYPE_CHECKING:
    from sqlalchemy import Engine
    from sqlalchemy.ext.asyncio import AsyncEngine


class Namespace:
    """Resets by wiping and building again, which suits any provider. SQL providers do better."""

    def __init__(self, provider: Provider, name: str) -> None:
        self.provider = provider
        self.name = name
        self.needs_build = provider.has_storage
        self.is_kept = False
        """Whether `reset` restores a state that `keep` took, and not the built one."""
        self._is_used = False

    @property
    def dsn(self) -> str:
        return self.provider.dsn(self.name)

    @property
    def url(self) -> str:
        raise self._not_sql("url")

    @property
    def async_url(self) -> str:
        raise self._not_sql("async_url")

    @property
    def engine(self) -> Engine:
        raise self._not_sql("engine")

    @property
    def async_engine(self) -> AsyncEngine:
        raise self._not_sql("async_engine")

    def build(self, populate: Callable[[], None]) -> None:
        """Makes what `populate` leaves in the emptied namespace the state that `reset` restores."""
        if self._is_used:
            self.provider.wipe(self.name)
        self._is_used = True
        populate()
        self.needs_build = self.is_kept = False

    def keep(self) -> None:
        """Makes the present state the one that `reset` restores."""
        self._is_used = False
        self.build(lambda: None)
        self.is_kept = True

    def reset(self) -> list[str]:
        """Restores the built state or sets `needs_build`, and describes each leak that it ended."""
        self.needs_build = self.provider.has_storage
        return []

    def digest(self) -> object | None:
        """Gives a value that is equal for equal content.

        It gives None when that cannot be told now, and never waits long.
        """
        with own_work():
            return self.provider.digest(self.name)

    def client_variables(self) -> dict[str, str]:
        """Its address, in the variables that the product's own client library reads."""
        return {}

    def owns(self, location: Location) -> bool:
        return self.provider.owns(self.name, location)

    def is_reached_by(self, connection: TrackedConnection) -> bool:
        with own_work():
            return any(map(self.owns, connection.locations))

    def check_in(self, connection: TrackedConnection) -> Awaitable[None] | None:
        """Frees what a pool has lent to a crashed actor, which will not give it back."""
        return None

    @cached_property
    def locks(self) -> Locks:
        return self.provider.locks(self.name)

    def close_own(self) -> None:
        """Closes Storeproof's own connections to it, and none that a test may be using."""
        self.locks.close()

    def close_idle(self) -> None:
        """Closes the connections that are kept for the next test, since that may be far off."""
        self.close_own()

    def close(self) -> None:
        """Closes this process's connections, ahead of `Provider.drop`."""
        self.locks.close()

    def _not_sql(self, attribute: str) -> StoreproofError:
        return StoreproofError(
            "not-sql",
            f"db.{attribute} was asked of {self.provider.settings.name}, which is no SQL provider.",
            "Use `providers = SQL`, or build the store from db.path, db.shared or db.dsn.",
        )
