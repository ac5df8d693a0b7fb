"""The life of a namespace on a SQL server: made, held, emptied, removed, or left over."""

import re
from abc import abstractmethod
from contextlib import ExitStack, suppress
from typing import ClassVar

from sqlalchemy import URL

from storeproof import realtime
from storeproof.concurrency.threads import poll_while
from storeproof.observe.guard.journal import ServerObjects
from storeproof.problems import ProviderError, StoreproofError, abbreviate
from storeproof.providers.api.base import Leftover, Settings
from storeproof.providers.sql.admin import AdminConnection
from storeproof.providers.sql.locks import ServerLocks
from storeproof.providers.sql.login import ServerLogin
from storeproof.providers.sql.namespace_lock import (
    RETAKE_SECONDS,
    NamespaceLock,
    remove_lock_file,
    state_of_run,
)
from storeproof.providers.sql.reset import COPY_SUFFIX, KEPT_PREFIX
from storeproof.providers.sql.strategy import (
    DisposableStrategy,
    FingerprintedStrategy,
    NamespaceStrategy,
)

TURN_SECONDS = 600
"""How long a worker waits for a disposable database that another is using."""


class ServerProvider(ServerLogin):
    """A namespace is in use while a session of its worker holds a server lock named after it.

    The server frees that lock when the worker dies, however it dies. `NamespaceLock` covers a live
    worker that has lost the session.
    """

    own_strategy: ClassVar[type[NamespaceStrategy]]
    disposable_strategy: ClassVar[type[DisposableStrategy]]
    locks_class: type[ServerLocks]
    databases_query: ClassVar[str]
    roles_query: ClassVar[str]
    administrator_query: ClassVar[str]
    """Whether the login has every right."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        kind = self.disposable_strategy if settings.disposable else self.own_strategy
        self._strategy = kind(self.base, self._session, settings)
        self._held: dict[str, NamespaceLock] = {}

    @abstractmethod
    def _lock(self, holder: AdminConnection, key: str) -> bool:
        """Takes a lock for as long as the session lasts, unless it is taken."""

    @abstractmethod
    def _is_locked(self, admin: AdminConnection, key: str) -> bool: ...

    @abstractmethod
    def is_denied(self, error: Exception) -> bool: ...

    @abstractmethod
    def _grant(self, admin: AdminConnection) -> str:
        """The statement that gives this login what `create` needs."""

    def url(self, namespace: str) -> URL:
        return self._strategy.url(namespace)

    def engine_url(self, namespace: str) -> URL:
        url = self.url(namespace)
        return url.set(drivername=f"{url.get_backend_name()}+{self.engine_driver}")

    def locks(self, namespace: str) -> ServerLocks:
        return self.locks_class(self.connect_as_admin, lambda: self.enter(namespace))

    def server_objects(self) -> ServerObjects | None:
        with self.connect_as_admin() as admin:
            listed: list[list[str] | None] = [None, None]
            for index, query in enumerate([self.databases_query, self.roles_query]):
                with suppress(admin.Error):
                    listed[index] = admin.column(query)
        return None if listed[0] is None else ServerObjects(listed[0], listed[1])

    def connect_as_admin(self) -> AdminConnection:
        return self._connect(self._admin_url())

    def enter(self, namespace: str) -> AdminConnection:
        """Connects to the namespace, with a test's login."""
        return self._connect(self.url(namespace))

    def create(self, namespace: str) -> None:
        _check_name(namespace)
        holder = self.connect_as_admin()
        try:
            with self._explained("setup-failed", f"create {namespace}", ProviderError):
                self._make(holder, namespace)
                self._check_reachable(holder, namespace)
        except BaseException:
            holder.close()
            raise
        self._held[namespace] = NamespaceLock(
            namespace, holder, self._strategy.ask_name, lambda: self._retake(namespace)
        )

    def record_build(self, namespace: str) -> None:
        if isinstance(self._strategy, FingerprintedStrategy):
            # Without the record, `clean` only removes less.
            with suppress(StoreproofError), self._admin("setup-failed", "mark its build") as admin:
                self._strategy.record_build(admin, namespace)

    def wipe(self, namespace: str) -> None:
        _check_name(namespace)
        with self._admin("cleanup-failed", f"empty {namespace}") as admin:
            if namespace not in self._held and namespace not in self._strategy.marked(admin):
                cause = f"{namespace} was not emptied, because it does not bear Storeproof's mark."
                raise StoreproofError("cleanup-failed", cause, "Wipe only what `create` made.")
            self._strategy.wipe(admin, namespace)

    def drop(self, namespace: str) -> bool:
        if namespace not in self._held:
            return self._drop_leftover(namespace, run_has_ended=True)
        try:
            with self._admin("cleanup-failed", f"remove {namespace}") as admin:
                self._strategy.remove(admin, namespace)
        finally:
            self._held.pop(namespace).release()
        return True

    def drop_for_worker(self, namespace: str) -> None:
        self._drop_leftover(namespace, run_has_ended=False)

    def drop_template(self, template: str) -> None:
        _check_name(template)
        with self._admin("cleanup-failed", f"remove {template}") as admin:
            if _owner(template) != template and template in self._strategy.marked(admin):
                self._strategy.remove(admin, template)

    def drop_created(self, database: str) -> None:
        """Drops a database that has no mark. The caller has seen this run create it."""
        strategy = self.own_strategy(self.base, self._session, self.settings)
        if strategy.kind == "database":
            with self._admin("cleanup-failed", f"remove {database}") as admin:
                strategy.remove(admin, database)

    def leftovers(self) -> list[str]:
        with self._admin("cleanup-failed", "list its leftovers") as admin:
            marked = filter(_NAME.fullmatch, self._strategy.marked(admin))
            unused = [namespace for namespace in marked if not self._in_use(admin, namespace)]
            of_runs = (namespace for namespace in unused if not namespace.startswith(KEPT_PREFIX))
            if any(state_of_run(_owner(namespace)) == "unknown" for namespace in of_runs):
                realtime.sleep(RETAKE_SECONDS)
                unused = [namespace for namespace in unused if not self._in_use(admin, namespace)]
            # A run that ended since the first listing has removed its own.
            return sorted(set(unused).intersection(self._strategy.marked(admin) if unused else ()))

    def describe(self, namespace: str) -> Leftover:
        strategy = self._strategy
        if namespace.startswith(KEPT_PREFIX):
            return Leftover([f"{strategy.kind} {namespace}, a schema that --reuse-db kept"])
        if not isinstance(strategy, DisposableStrategy):
            return Leftover([f"{strategy.kind} {namespace}, with all that it holds"])
        with self._admin("cleanup-failed", f"list what {namespace} holds") as admin:
            place = f"{strategy.kind} {strategy.name(namespace) or admin.value(strategy.ask_name)}"
            objects = [f"{name} in {place}" for name in strategy.added(admin, namespace)]
            mark = f"the mark of {namespace} in {place}"
            if strategy.is_as_built(admin, namespace):
                return Leftover([*objects, mark])
            return Leftover([mark], kept=objects)

    def _drop_leftover(self, namespace: str, run_has_ended: bool) -> bool:
        """Removes a dead run's namespace.

        In a disposable database, it drops the objects only if they are unchanged since the build.
        """
        _check_name(namespace)
        strategy = self._strategy
        with self._admin("cleanup-failed", f"remove {namespace}") as admin:
            if not self._claim(admin, namespace):
                return False
            if not run_has_ended:
                strategy.remove(admin, namespace)
            elif isinstance(strategy, DisposableStrategy) and not strategy.is_as_built(
                admin, namespace
            ):
                strategy.unmark(admin)
            elif not strategy.remove_leftover(admin, namespace):
                return False
        remove_lock_file(namespace)
        return True

    def _make(self, holder: AdminConnection, namespace: str) -> None:
        try:
            self._take_turn(holder, namespace)
            if isinstance(self._strategy, DisposableStrategy):
                self._strategy.enter(namespace).close()
                self._check_empty(holder, self._strategy)
            self._strategy.make(holder, namespace)
            return
        except self._dbapi.Error as error:
            if not self.is_denied(error):
                raise
            refusal = self._describe_error(error)
        cause = f"The login in {self._variable} cannot make a place for tests: {refusal}."
        cure = f"Have an administrator run: {self._grant(holder)}"
        raise ProviderError("missing-grant", cause, cure + self._or_disposable)

    def _check_reachable(self, holder: AdminConnection, namespace: str) -> None:
        if isinstance(self._strategy, DisposableStrategy):
            return
        try:
            self._strategy.enter(namespace).close()
            return
        except self._dbapi.Error as error:
            refusal = ProviderError(
                "missing-grant",
                f"The login in {self._variable} made {self._strategy.kind} {namespace}, but cannot "
                f"connect to it: {self._describe_error(error)}.",
                "Connect to the server directly, and let the login into what it creates (on "
                "PostgreSQL, in pg_hba.conf)." + self._or_disposable,
            )
        except ProviderError as error:
            refusal = error
        self._strategy.remove(holder, namespace)
        raise refusal

    @property
    def _or_disposable(self) -> str:
        if self.settings.disposable:
            return ""
        return (
            "\nOr, for an empty database that tests may fill and wipe, set disposable = true in"
            f" [tool.storeproof.provider.{self.settings.name}]."
        )

    def _check_empty(self, holder: AdminConnection, strategy: DisposableStrategy) -> None:
        contents, marked = strategy.contents(holder), strategy.marked(holder)
        if any(state_of_run(namespace) == "alive" for namespace in marked):
            raise self._in_use_error()
        if contents:
            cure = "Point it at an empty database, or remove `disposable`."
            if marked:
                cure = "A killed run left its mark there. `storeproof clean --yes` removes what "
                cure += "it can show to be that run's, and lists the rest."
            cause = (
                f"{self.settings.name} is disposable, but its database has {abbreviate(contents)}."
            )
            raise ProviderError("not-empty", cause, cure)
        for stale in marked:
            strategy.unmark(holder)
            remove_lock_file(stale)

    def _take_turn(self, holder: AdminConnection, namespace: str) -> None:
        key = self._key(holder, namespace)
        seconds = TURN_SECONDS if self.settings.disposable else 0
        if poll_while(lambda: not self._lock(holder, key), seconds, max_pause=0.3):
            raise self._in_use_error()

    def _in_use_error(self) -> ProviderError:
        return ProviderError(
            "in-use",
            f"Another worker or run is still using the database of {self.settings.name}.",
            "A disposable database serves one at a time: run without -n, or one by one.",
        )

    def _retake(self, namespace: str) -> AdminConnection | None:
        with ExitStack() as unless_locked:
            holder = unless_locked.enter_context(self._session(self._admin_url()))
            if not self._lock(holder, self._key(holder, namespace)):
                return None
            unless_locked.pop_all()
            return holder

    def _key(self, admin: AdminConnection, namespace: str) -> str:
        strategy = self._strategy
        return (
            f"storeproof:{strategy.key(admin)}"
            if isinstance(strategy, DisposableStrategy)
            else namespace
        )

    def _in_use(self, admin: AdminConnection, namespace: str) -> bool:
        return (
            state_of_run(_owner(namespace)) == "alive"
            or self._is_locked(admin, self._key(admin, _owner(namespace)))
            or self._strategy.has_other_sessions(admin, namespace)
        )

    def _claim(self, admin: AdminConnection, namespace: str) -> bool:
        """Locks a leftover, so that no run starts in a disposable database as it is emptied."""
        return (
            not self._in_use(admin, namespace)
            and self._lock(admin, self._key(admin, namespace))
            and namespace in self._strategy.marked(admin)
        )


_NAME = re.compile(r"[a-z][a-z0-9_]{0,62}")


def _owner(namespace: str) -> str:
    """Gives the namespace whose lock covers this one.

    A copy has no lock of its own, which would cost a connection.
    """
    return re.sub(rf"{COPY_SUFFIX}\d+$", "", namespace)


def _check_name(namespace: str) -> None:
    """Refuses a name that would not be safe in SQL as it stands."""
    if not _NAME.fullmatch(namespace):
        raise ValueError(f"{namespace!r} is not lower-case letters, digits and underscores")
