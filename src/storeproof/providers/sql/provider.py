"""What every SQL provider adds to `Provider`."""

from abc import abstractmethod
from typing import Any, ClassVar

from sqlalchemy import URL

from storeproof.providers.base import Provider
from storeproof.providers.sql.admin import Connector
from storeproof.providers.sql.reset import Restorer


class SqlProvider(Provider):
    sql = True
    restorer: ClassVar[type[Restorer]] = Restorer
    """Its fast reset, if it has one."""
    behind_proxy = False
    """Whether the session number that the driver reports is a proxy's, and not the server's."""

    @abstractmethod
    def url(self, namespace: str) -> URL:
        """Reaches the namespace with no other argument, so raw SQL lands in it too."""

    def connect_args(self) -> dict[str, Any]:
        """Connection time-outs for the engines that we make."""
        return {}

    def owns(self, namespace: str, url: URL) -> bool:
        """Whether an engine with this URL, on any driver, reaches the namespace."""
        ours = self.url(namespace)
        return url.get_backend_name() == ours.get_backend_name() and url.database == ours.database

    def record_build(self, namespace: str) -> None:
        """Is told that the schema has just been built, and that no test has run since."""

    def connector(self, namespace: str) -> Connector:
        return Connector(self.url(namespace), self.connect_args())
