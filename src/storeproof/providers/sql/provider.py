"""What every SQL provider adds to `Provider`."""

from abc import abstractmethod
from typing import Any, ClassVar

from sqlalchemy import URL

from storeproof.observe.locations import Location, family_of, location_of
from storeproof.providers.api.base import Provider
from storeproof.providers.connection_strings.urls import url_text
from storeproof.providers.sql.admin import Connector
from storeproof.providers.sql.reset import Copy, NoCopy, Restorer


class SqlProvider(Provider):
    sql = True
    has_copies: ClassVar[bool] = False
    """Whether it defines `save_copy` and `load_copy`."""
    restorer: ClassVar[type[Restorer]] = Restorer
    """Its fast reset, if it has one."""
    compatible_restorer: type[Restorer] = Restorer
    """One that does not rely on the product's internals, which a compatible server lacks."""
    server_name = ""
    """What the server calls itself, where a driver gives that in place of its host."""
    has_fixed_address = False
    """Set once an application has an address for good, so that `wipe` may not change it."""

    @abstractmethod
    def url(self, namespace: str) -> URL:
        """Reaches the namespace with no other argument, so raw SQL lands in it too."""

    def connect_args(self) -> dict[str, Any]:
        """Connection time-outs for the engines that we make."""
        return {}

    def engine_url(self, namespace: str) -> URL:
        """`url`, on the driver that the project has chosen."""
        return self.url(namespace)

    def plain_url(self, namespace: str) -> str:
        """Gives `url` with no driver's name, and with only the options that the user gave."""
        url = self.url(namespace)
        return url_text(url.set(drivername=family_of(url.drivername)))

    def locate(self, url: URL) -> Location:
        return location_of(url)

    def owns(self, namespace: str, location: Location) -> bool:
        """Says whether the location is the namespace's.

        A namespace's own name is random, so only a disposable database needs its server.
        """
        ours = self.locate(self.url(namespace))
        is_same = (location.family, location.database.casefold()) == (
            ours.family,
            ours.database.casefold(),
        )
        return is_same and (not self.settings.disposable or location.is_on_server_of(ours))

    def record_build(self, namespace: str) -> None:
        """Is told that the schema has just been built, and that no test has run since."""

    def save_copy(self, namespace: str) -> Copy:
        """Copies the namespace as it is now, or raises."""
        raise NoCopy("this product has none")

    def load_copy(self, namespace: str, copy: Copy) -> None:
        """Replaces all that the namespace holds. If it raises, `wipe` must still work."""
        raise NoCopy("this product has none")

    def export_copy(self, namespace: str) -> Copy:
        """Copies the namespace as plain data, which a later run can load into an empty one."""
        return self.save_copy(namespace)

    def build_conditions(self, namespace: str) -> object:
        """Gives the server's settings that may change what a schema builds."""
        return None

    def leave_template(self, namespace: str, template: str, family: str) -> Copy:
        """Leaves a copy on the server, in place of those whose names begin with `family`."""
        raise NoCopy("this product has no templates")

    def has_template(self, template: str) -> bool:
        return False

    def drop_template(self, template: str) -> None:
        """Removes the part of a copy that is on the server, if it has our mark."""

    def connector(self, namespace: str) -> Connector:
        return Connector(self.url(namespace), self.connect_args())
