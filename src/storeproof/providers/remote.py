"""The life of a namespace on a SQL server: made, held, emptied, removed, or left over."""

import re
from abc import abstractmethod
from typing import ClassVar

from sqlalchemy import URL

from storeproof import realtime
from storeproof.problems import ProviderError, StoreproofError, some
from storeproof.providers.base import Settings
from storeproof.providers.homes import Home, InPlace
from storeproof.providers.login import Login
from storeproof.providers.session import Session

TURN_SECONDS = 600
"""How long a worker waits for a disposable database that another is using."""


class RemoteProvider(Login):
    """A namespace is in use while a session of its worker holds a server lock named after it.

    The server frees that lock when the worker dies, however it dies.
    """

    own_homes: ClassVar[tuple[type[Home], ...]]
    given_home: ClassVar[type[InPlace]]

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        kinds = (self.given_home,) if settings.disposable else self.own_homes
        self._homes = [kind(self.base, self._session) for kind in kinds]
        self._held: dict[str, tuple[Home, Session]] = {}

    @abstractmethod
    def _lock(self, holder: Session, key: str) -> bool:
        """Takes a lock for as long as the session lasts, unless it is taken."""

    @abstractmethod
    def _is_locked(self, admin: Session, key: str) -> bool: ...

    @abstractmethod
    def _is_denied(self, error: Exception) -> bool: ...

    @abstractmethod
    def _grant(self, admin: Session) -> str:
        """The statement that gives this login what `create` needs."""

    def url(self, namespace: str) -> URL:
        return self._home(namespace).url(namespace)

    def create(self, namespace: str) -> None:
        _check_name(namespace)
        holder = self._connect(self._admin_url())
        try:
            with self._explained("setup-failed", f"create {namespace}", ProviderError):
                self._held[namespace] = self._make(holder, namespace), holder
        except BaseException:
            holder.close()
            raise

    def wipe(self, namespace: str) -> None:
        with self._admin("cleanup-failed", f"empty {namespace}") as admin:
            home = self._find(admin, namespace)
            if home is None:
                cause = f"{namespace} was not emptied, because it does not bear Storeproof's mark."
                raise StoreproofError("cleanup-failed", cause, "Wipe only what `create` made.")
            home.wipe(admin, namespace)

    def drop(self, namespace: str) -> None:
        try:
            with self._admin("cleanup-failed", f"remove {namespace}") as admin:
                home = self._find(admin, namespace)
                if home and (namespace in self._held or self._claim(admin, home, namespace)):
                    home.remove(admin, namespace)
        finally:
            if held := self._held.pop(namespace, None):
                held[1].close()

    def leftovers(self) -> list[str]:
        with self._admin("cleanup-failed", "list its leftovers") as admin:
            unused = [
                (home, namespace)
                for home in self._homes
                for namespace in home.marked(admin)
                if _NAME.fullmatch(namespace) and not self._in_use(admin, home, namespace)
            ]
            # A run that ended since the first listing has removed its own.
            marked = {home: home.marked(admin) for home, _ in unused}
            return sorted(namespace for home, namespace in unused if namespace in marked[home])

    def _make(self, holder: Session, namespace: str) -> Home:
        for home in self._homes:
            try:
                self._take_turn(holder, namespace)
                if isinstance(home, InPlace):
                    self._check_empty(holder, home)
                home.make(holder, namespace)
            except self._dbapi.Error as error:
                if not self._is_denied(error):
                    raise
                refusal = self._said(error)
                continue
            try:
                # A pooler, or pg_hba.conf, may let the login into the given database only.
                self._session(home.url(namespace)).close()
            except self._dbapi.Error as error:
                home.remove(holder, namespace)
                if home is self._homes[-1]:
                    raise error from None
            else:
                return home
        cure = f"Have an administrator run: {self._grant(holder)}"
        if not self.settings.disposable:
            cure += (
                "\nOr, for an empty database that tests may fill and wipe, set disposable = true in"
                f" [tool.storeproof.provider.{self.settings.name}]."
            )
        cause = f"The login in {self._variable} cannot make a place for tests: {refusal}."
        raise ProviderError("missing-grant", cause, cure)

    def _check_empty(self, holder: Session, home: InPlace) -> None:
        contents, marked = home.contents(holder), home.marked(holder)
        if contents:
            cure = "Point it at an empty database, or remove `disposable`."
            if marked:
                cure = "A killed run left its mark there. If all of that can go, run "
                cure += "`storeproof clean --yes`."
            cause = f"{self.settings.name} is disposable, but its database has {some(contents)}."
            raise ProviderError("not-empty", cause, cure)
        for stale in marked:
            home.remove(holder, stale)

    def _take_turn(self, holder: Session, namespace: str) -> None:
        key = self._key(holder, self._homes[0], namespace)
        deadline = realtime.perf_counter() + (TURN_SECONDS if self.settings.disposable else 0)
        while not self._lock(holder, key):
            if realtime.perf_counter() >= deadline:
                raise ProviderError(
                    "in-use",
                    f"Another worker or run is still using the database of {self.settings.name}.",
                    "A disposable database serves one at a time: run without -n, or one by one.",
                )
            realtime.sleep(0.3)

    def _key(self, admin: Session, home: Home, namespace: str) -> str:
        return f"storeproof:{home.key(admin)}" if isinstance(home, InPlace) else namespace

    def _in_use(self, admin: Session, home: Home, namespace: str) -> bool:
        key = self._key(admin, home, namespace)
        return self._is_locked(admin, key) or home.has_visitors(admin, namespace)

    def _claim(self, admin: Session, home: Home, namespace: str) -> bool:
        """Locks a leftover, so that no run starts in a disposable database as it is emptied."""
        return (
            not self._in_use(admin, home, namespace)
            and self._lock(admin, self._key(admin, home, namespace))
            and namespace in home.marked(admin)
        )

    def _find(self, admin: Session, namespace: str) -> Home | None:
        _check_name(namespace)
        if namespace in self._held:
            return self._held[namespace][0]
        return next((home for home in self._homes if namespace in home.marked(admin)), None)

    def _home(self, namespace: str) -> Home:
        if namespace in self._held:
            return self._held[namespace][0]
        if len(self._homes) == 1:
            return self._homes[0]
        with self._admin("unreachable", f"find {namespace}") as admin:
            return self._find(admin, namespace) or self._homes[0]


_NAME = re.compile(r"[a-z][a-z0-9_]{0,62}")


def _check_name(namespace: str) -> None:
    """Such a name is safe in SQL as it stands."""
    if not _NAME.fullmatch(namespace):
        raise ValueError(f"{namespace!r} is not lower-case letters, digits and underscores")
