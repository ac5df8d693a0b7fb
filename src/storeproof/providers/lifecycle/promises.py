"""What every provider promises, as checks that run on its own server."""

import multiprocessing
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from sqlalchemy import Column, ForeignKey, Identity, Integer, MetaData, Table, inspect, select
from sqlalchemy.exc import DBAPIError

from storeproof import realtime
from storeproof.concurrency.threads import poll_while, spawn
from storeproof.observe.dispatch import own_work, tracked
from storeproof.providers.api.base import PREFIX, Provider
from storeproof.providers.api.database import Database
from storeproof.providers.api.namespace import Namespace
from storeproof.providers.lifecycle.namespace_cache import NamespaceCache
from storeproof.providers.registry import ConfiguredProvider
from storeproof.providers.sql.admin import Connector
from storeproof.providers.sql.provider import SqlProvider
from storeproof.providers.sql.server import ServerProvider

NOTICE_SECONDS = 10
"""For a server to show a wait, or to notice that a client has gone."""

_metadata = MetaData()
_parent = Table(
    "storeproof_verify_parent",
    _metadata,
    Column("id", Integer, Identity(), primary_key=True),
    Column("n", Integer),
)
_child = Table("storeproof_verify_child", _metadata, Column("parent", ForeignKey(_parent.c.id)))


class Broken(Exception):
    """The provider did not keep the promise."""


class NotChecked(Exception):
    """The check cannot run here, for the reason given."""


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Broken(otherwise)


def _new_name() -> str:
    return PREFIX + secrets.token_hex(8)


def _schema(db: Database) -> None:
    if isinstance(db._namespace.provider, SqlProvider):
        with db.engine.begin() as connection:
            _metadata.create_all(connection)
            connection.execute(_parent.insert().values(n=0))


def _write(namespace: Namespace) -> object:
    """Gives the id of the new row."""
    provider = namespace.provider
    if not isinstance(provider, SqlProvider):
        if type(provider).write_sample is Provider.write_sample or namespace.digest() is None:
            raise NotChecked("it takes the provider's `write_sample` and `digest`")
        provider.write_sample(namespace.name)
        return None
    with namespace.engine.begin() as connection:
        connection.exec_driver_sql(f"UPDATE {_parent.name} SET n = n + 1")
        connection.execute(_parent.insert().values(n=7))
        connection.execute(_child.insert().from_select(["parent"], select(_parent.c.id)))
        return max(connection.scalars(select(_parent.c.id)))


def _read(provider: Provider, name: str) -> object:
    """Reads the content on a new connection, and for SQL without the provider's own digest."""
    if not isinstance(provider, SqlProvider):
        return provider.digest(name)
    with provider.connector(name).unpooled_engine().connect() as connection:
        names = sorted(inspect(connection).get_table_names())
        present = (table for table in _metadata.sorted_tables if table.name in names)
        return names, [sorted(map(tuple, connection.execute(one.select()))) for one in present]


def _die(entry: ConfiguredProvider, name: str) -> None:
    """Runs in a process of its own, which ends in the middle of a transaction."""
    with suppress(Exception):  # Its traceback could hold the password.
        namespace = NamespaceCache(entry.provider_class()(entry.settings), lambda: name).take(None)
        _schema(Database(namespace))
        if isinstance(namespace.provider, SqlProvider):
            namespace.keep()
            connection = namespace.engine.connect()
            connection.execute(_parent.update().values(n=9))
        os._exit(9)


class Checks:
    """The checks of one provider. Each gives a few words on what it saw, or raises."""

    def __init__(self, entry: ConfiguredProvider) -> None:
        self._entry = entry

    def by_promise(self) -> dict[str, Callable[[], str]]:
        return {
            "namespace": self.namespace,
            "isolation": self.isolation,
            "reset": self.reset,
            "leak": self.leak,
            "evidence": self.evidence,
            "lock wait": self.lock_wait,
            "crash": self.crash,
            "clean-up": self.clean_up,
            "rights": self.rights,
        }

    def run(self, check: Callable[[], str], has_failed: bool) -> str:
        self._has_failed = has_failed
        with ExitStack() as self._cleanup:
            return check()

    def _provider(self) -> Provider:
        return self._entry.provider_class()(self._entry.settings)

    def _open(self, sql_only: bool = False) -> tuple[NamespaceCache, Namespace]:
        cache = self._cleanup.enter_context(closing(NamespaceCache(self._provider(), _new_name)))
        if sql_only and not isinstance(cache.provider, SqlProvider):
            raise NotChecked("it takes SQL transactions")
        return cache, cache.take(_schema)

    @contextmanager
    def _created(self) -> Iterator[tuple[Provider, str]]:
        provider, name = self._provider(), _new_name()
        provider.create(name)
        try:
            yield provider, name
        finally:
            provider.drop(name)

    def namespace(self) -> str:
        with self._created() as (provider, name):
            _require(provider.dsn(name), "it has no dsn")
            if not isinstance(provider, SqlProvider):
                return "made, with an address"
            _require(_read(provider, name) == ([], []), "a new one has tables")
            location = provider.locate(provider.url(name))
            _require(provider.owns(name, location), "its own address is not taken for its own")
        return "made, and empty"

    def isolation(self) -> str:
        if self._entry.settings.disposable:
            raise NotChecked("a disposable database is itself the one namespace")
        (cache, first), (_, second) = self._open(), self._open()
        provider = cache.provider
        _write(second)
        before = _read(provider, second.name)
        _write(first)
        _require(_read(provider, second.name) == before, "a write showed in another namespace")
        if isinstance(provider, ServerProvider) and provider.address().database:
            _require(not first.owns(provider.locate(provider.base)), "it owns the named database")
            named = Connector(provider.base, provider.connect_args()).unpooled_engine()
            _require(not inspect(named).has_table(_parent.name), "the named database got a table")
        first.close_idle()
        provider.wipe(first.name)
        _require(_read(provider, second.name) == before, "a wipe reached another namespace")
        return "writes and wipes stay inside"

    def reset(self) -> str:
        cache, namespace = self._open()
        built, ids = _read(cache.provider, namespace.name), []
        for _ in range(2):
            ids.append(_write(namespace))
            began = realtime.perf_counter()
            cache.release(_schema)
            how = "a rebuild" if namespace.needs_build else "in place"
            cache.take(_schema)
            took = realtime.perf_counter() - began
            _require(_read(cache.provider, namespace.name) == built, "the content did not go back")
        _require(ids[0] == ids[1], f"a counter gave {ids[0]}, and after a reset {ids[1]}")
        if isinstance(cache.provider, SqlProvider):
            with namespace.engine.begin() as connection:
                connection.exec_driver_sql(f"ALTER TABLE {_child.name} ADD extra INTEGER")
                connection.exec_driver_sql("CREATE TABLE storeproof_verify_extra (n INTEGER)")
            cache.reset(_schema)
            _require(_read(cache.provider, namespace.name) == built, "a new table stayed")
            _require(
                len(inspect(namespace.engine).get_columns(_child.name)) == 1, "a column stayed"
            )
        return f"{how}, {took * 1000:.0f} ms"

    def leak(self) -> str:
        cache, namespace = self._open(sql_only=True)
        provider: Any = cache.provider
        built = _read(provider, namespace.name)
        seen = namespace.engine.connect()
        seen.execute(_parent.update().values(n=1))
        _require(cache.reset(_schema), "an open transaction was not reported")
        seen.close()
        # As a subprocess's would be, this one is unknown to the client's side.
        engine = provider.connector(namespace.name).unpooled_engine()
        arguments, options = engine.dialect.create_connect_args(engine.url)
        with own_work():
            unseen = engine.dialect.connect(*arguments, **options)
            unseen.cursor().execute(f"UPDATE {_parent.name} SET n = 2")
        try:
            cache.reset(_schema)
            with own_work():
                unseen.commit()
        except engine.dialect.loaded_dbapi.Error as error:
            _require(
                provider.is_lost(error) or engine.name == "sqlite", f"not seen as lost: {error}"
            )
        finally:
            with own_work(), suppress(Exception):
                unseen.close()
        _require(_read(provider, namespace.name) == built, "a leaked write outlived the reset")
        return "reported, and ended"

    def evidence(self) -> str:
        cache, namespace = self._open()
        clean = namespace.digest()
        _write(namespace)
        _require(clean is not None, "it has no digest")
        _require(namespace.digest() not in (None, clean), "a write did not change the digest")
        cache.reset(_schema)
        _require(namespace.digest() == clean, "the digest did not go back")
        if not isinstance(cache.provider, SqlProvider):
            return "changes are seen"
        with namespace.engine.connect() as connection:
            connection.execute(_parent.select())
            seen = tracked(connection.connection.driver_connection)
            _require(seen and namespace.is_reached_by(seen), "a statement was not seen to arrive")
            try:
                connection.exec_driver_sql("SELECT n FROM storeproof_verify_absent")
            except DBAPIError as error:
                _require(not cache.provider.is_lost(error), "an error passed for a lost connection")
        return "statements and changes are seen"

    def lock_wait(self) -> str:
        cache, namespace = self._open(sql_only=True)
        locks, update = namespace.locks, _parent.update().values(n=1)
        with namespace.engine.connect() as holder, namespace.engine.connect() as waiter:
            waiter.execute(_parent.select()).all()
            waiter.rollback()
            seen = tracked(waiter.connection.driver_connection)
            if seen is None:
                raise Broken("the driver's statements are not seen")
            if seen.reports_busy:
                raise NotChecked("no server is asked: the driver itself reports a lock")
            session = locks.session_from_driver(seen) or seen.run(locks.session_query or "")
            sessions = [int(session)]
            try:
                _require(sessions[0] not in (locks.waits(sessions) or ()), "an idle session waits")
            except Exception as error:
                if isinstance(cache.provider, ServerProvider) and cache.provider.is_denied(error):
                    raise NotChecked(f"interleave will guess at waits: {error}") from None
                raise
            holder.execute(update)
            blocked = spawn(lambda: waiter.execute(update))
            try:
                is_missed = poll_while(
                    lambda: sessions[0] not in (locks.waits(sessions) or ()), NOTICE_SECONDS
                )
            finally:
                holder.rollback()
                blocked.result()
        _require(not is_missed, "a session that waited for a row was not reported")
        return "the server says who waits"

    def crash(self) -> str:
        provider, name = self._provider(), _new_name()
        if type(provider).leftovers is Provider.leftovers:
            raise NotChecked("it takes the provider's `leftovers`")
        process = multiprocessing.get_context("spawn").Process(
            target=_die, args=(self._entry, name)
        )
        process.start()
        process.join()
        try:
            _require(process.exitcode == 9, "a second process could not make a namespace")
            is_missed = poll_while(lambda: name not in provider.leftovers(), NOTICE_SECONDS, 0.3)
            _require(not is_missed, f"{name} of a dead process is not listed as a leftover")
            if isinstance(provider, SqlProvider):
                with provider.connector(name).unpooled_engine().connect() as connection:
                    found = connection.scalar(select(_parent.c.n))
                _require(found == 0, "a write that was never committed outlived its process")
        finally:
            # The server may still count the connection that has just closed.
            poll_while(lambda: name not in provider.leftovers(), NOTICE_SECONDS / 5, 0.3)
            provider.drop_for_worker(name)
        _require(name not in provider.leftovers(), f"{name} could not be removed")
        return "a dead process's namespace is found, and removed"

    def clean_up(self) -> str:
        other = self._provider()
        with closing(NamespaceCache(self._provider(), _new_name)) as cache:
            namespace = cache.take(_schema)
            name = namespace.name
            _write(namespace)
            written = _read(other, name)
            namespace.close_idle()
            _require(name not in other.leftovers(), "one that is in use is listed as a leftover")
            if isinstance(other, SqlProvider):
                other.drop(name)
                _require(_read(other, name) == written, "another run removed one that is in use")
        _require(name not in other.leftovers(), f"{name} is left")
        try:
            left = _read(other, name)
        except Exception:  # What is gone may refuse the connection.
            left = None
        _require(left != written, f"{name} still has its content")
        return "kept while in use, then removed"

    def rights(self) -> str:
        provider = self._provider()
        if not isinstance(provider, ServerProvider):
            raise NotChecked("it has no documented rights")
        with provider.connect_as_admin() as admin:
            if admin.value(provider.administrator_query):
                raise NotChecked("an administrator's login shows nothing of the minimum")
        if self._has_failed:
            raise NotChecked("a check above failed")
        return "a login that is no administrator was enough"
