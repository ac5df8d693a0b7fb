"""Lends the application its databases, before anything imports it."""

from __future__ import annotations

import os
import secrets
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import NoReturn

import pytest
from sqlalchemy import make_url

from storeproof.config import Project
from storeproof.integrations.alembic import Migrations
from storeproof.integrations.django_databases import DjangoDatabases
from storeproof.integrations.django_project import DjangoProject
from storeproof.observe.callers import CALLER, is_connection_set_up, is_dropping_all
from storeproof.observe.dispatch import Send, intercepting, own_work
from storeproof.observe.guard.access import Access
from storeproof.observe.guard.guard import Guard
from storeproof.observe.guard.journal import Remark
from storeproof.observe.locations import DEFAULT_PORTS, location_of
from storeproof.observe.operations import Operation, Sending
from storeproof.plugin.collect.markers import configured_schema
from storeproof.plugin.execute.schema_failure import schema_failure
from storeproof.plugin.existing.own_drivers import with_own_drivers
from storeproof.plugin.existing.redirect import Redirect
from storeproof.problems import Problem, StoreproofError, problem, summarize
from storeproof.providers.api.base import PREFIX
from storeproof.providers.api.database import Database
from storeproof.providers.api.namespace import Namespace
from storeproof.providers.lifecycle.handoff import Entries
from storeproof.providers.lifecycle.namespace_cache import NamespaceCache
from storeproof.providers.lifecycle.schema import apply_schema
from storeproof.providers.lifecycle.startup import (
    explain,
)
from storeproof.providers.redact import Redactor
from storeproof.providers.sql.namespace import SqlNamespace
from storeproof.providers.sql.provider import SqlProvider

_REPLACED_SCHEMA = (
    "The tests' own drop_all removed the tables that the migrations built, so later tests ran on "
    "tables made from the models, and cannot show a missing migration. To test the migrated "
    "schema, take drop_all and create_all out of the fixture, and set reset = true."
)


class App:
    """The databases of one process. Their addresses stay the same until it ends."""

    namespace: Namespace
    django: DjangoDatabases
    on_schema_failure: Callable[[Problem], NoReturn]
    migrate: Callable[[str, Namespace, Callable[[set[str]], None]], None] | None = None
    """Calls a function that runs migrations, or else loads what it built in an earlier run."""

    def __init__(
        self,
        project: Project,
        entries: Entries,
        name: str,
        run_id: str,
        guard: Guard,
        cleanup: ExitStack,
    ) -> None:
        """`name` is the provider. Closing `cleanup` removes the databases."""
        self.project = project
        self.settings = project.config.app.on(name)
        self.entries = dict(entries)
        self.name = name
        self.entry = entries[name]
        self.guard = guard
        self.namespaces: list[Namespace] = []
        self.is_built = False
        self.rebuilds = 0
        self.django_project: DjangoProject | None = None
        self.problems: list[Problem] = []
        """What fails the run and no test. The next result carries it to the record."""
        self._run_id = run_id
        self._cleanup = cleanup
        self._has_called_hook = False
        self._redirect: Redirect | None = None
        self._has_migrated = False
        self._importing = ExitStack()

    def start(self, *, is_shared: bool = False) -> None:
        """Lends the first database, and points the variables and Django at it.

        With `is_shared`, an engine on SQLite in memory gets a lent file, which others can open.
        """
        self.entry = self.entries[self.name] = with_own_drivers(self.entry, self.project.root)
        self.entry.provider_class().check_driver(self.entry.settings)
        self.namespace = self.lend()
        self._place = location_of(make_url(self.namespace.url))
        self.guard.before_database_work = self._disconnect
        self.guard.children.lent_address = self.namespace.client_variables
        self.django = DjangoDatabases(self.namespace, self.lend, self.remark)
        self.django.install()
        if is_shared if self._place.family == "sqlite" else self.settings.redirect:
            self._redirect = Redirect(self.guard.databases, self.lend, lambda: CALLER.get().test)
            self._redirect.install()
            self._cleanup.callback(self._redirect.close)
        self._cleanup.enter_context(intercepting("existing", self._intercept))
        self.set_environment()
        self._importing.enter_context(intercepting("evidence", self._build_on_first_use))

    def is_lent(self, access: Access) -> bool:
        return access.namespace in self.namespaces

    def is_on_provider(self, access: Access) -> bool:
        """Says whether it is lent, or is one that the suite has made on this provider."""
        if access.kind != "scratch":
            return self.is_lent(access)
        if self._place.family == "sqlite":
            return access.location.family == "sqlite"
        return access.location.is_on_server_of(self._place)

    def remark(self, text: str) -> None:
        """Has the report say this, once, however many processes ask."""
        self.guard.databases.journal.append(Remark(text))

    def _disconnect(self) -> None:
        """Closes our idle connections, which would stop a database being dropped or copied."""
        for namespace in self.namespaces:
            namespace.close_own()

    def _intercept(self, send: Send, operation: Operation) -> Sending:
        __tracebackhide__ = True
        verb = operation.statement.verb
        if verb == "DROP" and self._has_migrated and is_dropping_all():
            if self.guard.databases.of_connection(operation.connection).namespace is self.namespace:
                self._has_migrated = False
                self.remark(_REPLACED_SCHEMA)
        if verb in ("CREATE", "ALTER", "DROP", "RENAME") and self.django.is_in_use:
            if self.is_lent(self.guard.databases.of_connection(operation.connection)):
                self.django.note_schema_change()
        return self._redirect(send, operation) if self._redirect else send(operation)

    def lend(self) -> Namespace:
        """Creates one more database for the application.

        It raises a UsageError, which has no traceback even if Django asks from another plugin.
        """
        entry = self.entry
        if self.namespaces and entry.settings.disposable:
            cause = f"{self.name} is disposable, so it has one database, and the tests need more."
            cure = "Use a login that may create databases, and leave `disposable` out."
            raise pytest.UsageError(str(problem("in-use", cause, cure)))
        cache = NamespaceCache(
            entry.provider_class()(entry.settings),
            lambda: f"{PREFIX}{self._run_id}_{secrets.token_hex(4)}",
            self.guard,
            entry.before_run,
        )
        self._cleanup.callback(cache.close)
        try:
            self.namespaces.append(cache.take(None))
        except Exception as error:
            raise pytest.UsageError(str(explain(entry, error))) from None
        if isinstance(lent := self.namespaces[-1], SqlNamespace):
            lent.release_dropped_engines()
            lent.provider.has_fixed_address = True
        return lent

    def set_environment(self) -> None:
        """Sets the variables of `env`, and makes the hook and Django's settings importable."""
        address, root = _Address(self.namespace), self.project.root
        variables = {name: text.format_map(address) for name, text in self.settings.env.items()}
        self.guard.children.lent_variables = variables
        os.environ.update(variables)
        if self.settings.django:
            self.django_project = self.django_project or DjangoProject(self.settings.django, root)
            self.django_project.set_environment()
        if self.settings.hook and str(root) not in sys.path:
            sys.path.insert(0, str(root))

    def arguments(self) -> list[str]:
        """Gives `args`, with the address filled in. They never appear on a command line."""
        return [text.format_map(_Address(self.namespace)) for text in self.settings.args]

    def call_hook(self) -> None:
        was_called, self._has_called_hook = self._has_called_hook, True
        if not was_called and (name := self.settings.hook):
            self._run(lambda: resolve_name(name)(Database(self.namespace)), f"`hook` {name}")

    def build(self) -> None:
        """Builds `schema`, once. It waits for the first conftests, which its imports may need."""
        was_built, self.is_built = self.is_built, True
        if not was_built and self.project.config.schema:
            schema = self._run(lambda: configured_schema(self.project), "`schema`")
            try:
                apply = partial(apply_schema, schema, self.namespace, self.guard)
                if isinstance(schema, Migrations) and self.migrate:
                    self.migrate(schema.key, self.namespace, lambda _: apply())
                else:
                    apply()
                self._has_migrated = isinstance(schema, Migrations)
            except (Exception, pytest.fail.Exception) as error:
                found = schema_failure(schema, self.name, error)
                redact = Redactor(self.entries.values())
                self.on_schema_failure(Problem(found.code, redact(found.message)))

    def _apply_schema(self) -> None:
        apply_schema(configured_schema(self.project), self.namespace, self.guard)

    def _build_on_first_use(self, send: Send, operation: Operation) -> Sending:
        """Builds the schema early for an application that queries while a conftest imports it."""
        if not self.is_built and operation.kind == "statement":
            if operation.statement.uses_tables and not is_connection_set_up():
                if self.guard.databases.of_connection(operation.connection).namespace:
                    self.build()
        return send(operation)

    def rebuild(self) -> None:
        """Builds every database again, after a test whose work the reset could not undo."""
        self.rebuilds += 1
        for namespace in self.namespaces:
            with own_work():
                namespace.build(self._apply_schema if namespace is self.namespace else lambda: None)

    def end_collection(self) -> None:
        self._importing.close()
        self.guard.children.note_developers_variables()

    def _run(self, work: Callable[[], object], what: str) -> object:
        try:
            return work()
        except (Exception, pytest.fail.Exception) as error:
            text = str(error) if isinstance(error, StoreproofError) else summarize(error)
            frames = pytest.ExceptionInfo.from_exception(error).traceback
            ours = [f for f in frames if Path(f.path).is_relative_to(self.project.root)]
            ours = [frame for frame in ours if "site-packages" not in str(frame.path)]
            place = f" at {ours[-1].path}:{ours[-1].lineno + 1}" if ours else ""
            message = f"bad-config: {what} failed on {self.name}{place}: {text}"
            raise pytest.UsageError(Redactor(self.entries.values())(message)) from None


class _Address(dict[str, str]):
    """The placeholders of `env`. An async URL is made only on demand: it needs a driver."""

    def __init__(self, namespace: Namespace) -> None:
        url = make_url(namespace.url)
        port = url.port or DEFAULT_PORTS.get(url.get_backend_name().replace("mariadb", "mysql"))
        host, database = url.host or str(url.query.get("host", "")), url.database or ""
        if url.get_backend_name() == "oracle" and isinstance(namespace.provider, SqlProvider):
            place = namespace.provider.locate(url)  # The URL may hold all of these in a `dsn`.
            host, port, database = place.host, place.port, place.service
        super().__init__(
            host=host,
            port=str(port or ""),
            user=url.username or "",
            password=url.password or "",
            database=database,
            provider=namespace.provider.settings.name,
        )
        self._namespace = namespace

    def __missing__(self, name: str) -> str:
        provider = self._namespace.provider
        if isinstance(provider, SqlProvider):
            if name == "plain_url":
                return provider.plain_url(self._namespace.name)
            # An application may turn this into a URL of another driver, which knows other options.
            is_url = name == "dsn" and self._namespace.dsn.startswith("postgresql://")
            if is_url and not provider.settings.disposable:
                return provider.plain_url(self._namespace.name)
        return str(getattr(self._namespace, name))
