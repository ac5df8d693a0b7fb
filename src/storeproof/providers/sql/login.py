"""Reaching a SQL server: reading the variable, connecting, and explaining what went wrong."""

import re
from abc import abstractmethod
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from sqlalchemy import URL
from sqlalchemy.exc import DBAPIError, DisconnectionError

from storeproof.concurrency.threads import spawn
from storeproof.problems import ProviderError, StoreproofError, choices, one_line
from storeproof.providers.api.base import Address, Settings
from storeproof.providers.api.optional_packages import OptionalPackage
from storeproof.providers.connection_strings import urls
from storeproof.providers.connection_strings.options import BadConnectionString
from storeproof.providers.redact import Redactor
from storeproof.providers.servers import containers, local
from storeproof.providers.sql.admin import AdminConnection
from storeproof.providers.sql.provider import SqlProvider

CONNECT_SECONDS = 8
LOCK_SECONDS = 20
STATEMENT_SECONDS = 120
_CHECK = "Check that the server is running, and its address, user and password."


class ServerLogin(SqlProvider):
    product: ClassVar[str]
    editions: ClassVar[Collection[str]] = ()
    """Other names of the same product, which need no `product` key."""
    driver: ClassVar[OptionalPackage]
    """The one that Storeproof itself connects with."""
    other_drivers: ClassVar[dict[str, OptionalPackage]] = {}
    """What `db.engine` may use instead, by SQLAlchemy's names."""
    dialect: ClassVar[str]
    image: ClassVar[containers.Image]
    local_server: ClassVar[type[local.LocalServer] | None] = None

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.base = self._read_value()

    @classmethod
    def check_driver(cls, settings: Settings) -> None:
        cls._own_driver(settings).load(settings.name)
        if chosen := cls._chosen_driver(settings):
            cls.other_drivers[chosen].load(settings.name)
        URL.create(cls.dialect).get_dialect()
        if containers.is_asked_for(settings.value):
            containers.TESTCONTAINERS.load(f"{settings.variable}=docker")

    @classmethod
    def _own_driver(cls, settings: Settings) -> OptionalPackage:
        return cls.driver

    @classmethod
    def starts_server(cls, settings: Settings) -> bool:
        is_local = cls.local_server is not None and local.is_asked_for(settings.value)
        return is_local or containers.is_asked_for(settings.value)

    @classmethod
    def serve(cls, settings: Settings) -> AbstractContextManager[str]:
        cls.check_driver(settings)
        answers = partial(cls._answers, settings)
        if cls.local_server and local.is_asked_for(settings.value):
            return cls.local_server.find(settings).serve(settings, answers)
        return containers.serve(settings, cls.image, answers)

    @classmethod
    def _answers(cls, settings: Settings, value: str) -> bool:
        try:
            spawn(cls(replace(settings, value=value)).identify).result(CONNECT_SECONDS)
        except TimeoutError:
            return False
        except ProviderError as error:
            return error.problem.code != "unreachable"
        return True

    @abstractmethod
    def _parse(self, value: str) -> URL: ...

    @abstractmethod
    def _session(self, url: URL) -> AdminConnection:
        """Connects in autocommit mode, with time-outs on connecting, locks and statements."""

    @abstractmethod
    def _version(self, admin: AdminConnection) -> tuple[str, str, str]:
        """The product that really answered, its version, and all that it says of itself."""

    @abstractmethod
    def _is_lost(self, error: BaseException) -> bool:
        """Says whether an error of this product's drivers means that the connection is lost."""

    def _admin_url(self) -> URL:
        return self.base

    def _hint(self, error: Exception) -> str | None:
        """A better cure than the general one."""
        return None

    def address(self) -> Address:
        url = self.base
        others = (
            str(text) for name, text in url.query.items() if re.search("password|secret", name)
        )
        passwords = tuple(filter(None, (url.password, *others)))
        return Address(url.host, url.port, url.database, url.username, passwords)

    def note(self) -> str | None:
        named, used = urls.named_driver(self.settings.value), self.engine_driver
        if named in (None, used):
            return None
        return f"{self._variable} names the driver {named}; db.engine uses {used}"

    @property
    def engine_driver(self) -> str:
        """SQLAlchemy's name for the driver."""
        return self._chosen_driver(self.settings) or self.driver.module

    @classmethod
    def _chosen_driver(cls, settings: Settings) -> str | None:
        """One of `other_drivers`, if the `driver` key or else the URL names it."""
        named = settings.driver or urls.named_driver(settings.value)
        for name, package in cls.other_drivers.items():
            if str(named).casefold() in (name, package.package.removesuffix("-binary")):
                return name
        if settings.driver and settings.driver.casefold() != cls.driver.module:
            cause = f"{settings.name} has no driver {settings.driver} for db.engine."
            cure = choices(settings.driver, [cls.driver.module, *cls.other_drivers])
            raise ProviderError("bad-config", cause, f"{cure} An async one is `async_driver`.")
        return None

    def identify(self) -> str:
        with self._admin("unreachable", "read the version", self.base) as admin:
            product, version, banner = self._version(admin)
        wanted = self.settings.product or (product if product in self.editions else self.product)
        if wanted.casefold().split()[:1] != product.casefold().split()[:1]:
            if (
                self.settings.product
                and product == self.product
                and wanted.casefold() in banner.casefold()
            ):
                return f"{wanted} ({product} {version})"
            name = self.settings.name
            raise ProviderError(
                "wrong-product",
                f"{self._variable} reaches {product} {version}, but {name} stands for {wanted}.",
                f'Point it at {wanted}, or accept this server with product = "{product}" in '
                f"[tool.storeproof.provider.{name}].",
            )
        return f"{product} {version}".strip()

    def is_lost(self, error: BaseException) -> bool:
        if isinstance(error, DBAPIError):
            return error.connection_invalidated or self.is_lost(error.orig or Exception())
        return isinstance(error, ConnectionError | DisconnectionError) or self._is_lost(error)

    @property
    def _dbapi(self) -> Any:
        return self._own_driver(self.settings).load(self.settings.name)

    @property
    def _variable(self) -> str:
        return self.settings.variable or self.settings.name

    def _read_value(self) -> URL:
        try:
            if re.search(r"[\0\ud800-\udfff]", self.settings.value):
                raise BadConnectionString("holds bytes that are not text", "Save it as UTF-8.")
            return self._parse(self.settings.value)
        except ImportError:
            self.check_driver(self.settings)
            raise
        except BadConnectionString as bad:
            cause, cure = f"{self._variable} {bad.cause}.", bad.cure
        raise ProviderError("bad-connection-string", cause, cure)

    def _connect(self, url: URL) -> AdminConnection:
        try:
            return self._session(url)
        except StoreproofError:
            raise
        except Exception as error:
            said = self._describe_error(error)
            cause = f"{self.settings.name} cannot be reached with {self._variable}: {said}."
            problem = ProviderError("unreachable", cause, self._hint(error) or _CHECK)
        # Raised out here, so that the driver's frames, which hold the password, are not chained.
        raise problem

    @contextmanager
    def _admin(self, code: str, action: str, url: URL | None = None) -> Iterator[AdminConnection]:
        with self._connect(url or self._admin_url()) as admin, self._explained(code, action):
            yield admin

    @contextmanager
    def _explained(
        self, code: str, action: str, kind: type[StoreproofError] = StoreproofError
    ) -> Iterator[None]:
        try:
            yield
        except self._dbapi.Error as error:
            cause = f"{self.settings.name} could not {action}: {self._describe_error(error)}."
            if code == "unreachable" or self.is_lost(error):
                raise ProviderError("unreachable", cause, self._hint(error) or _CHECK) from None
            cure = self._hint(error) or "Correct that. `storeproof clean` lists anything left."
            raise kind(code, cause, cure) from None

    def _describe_error(self, error: object) -> str:
        return one_line(Redactor([]).learn(self.settings, self.address())(str(error)))
