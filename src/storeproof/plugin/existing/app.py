"""`--storeproof-provider`: lends the application its databases before anything imports it."""

from __future__ import annotations

import os
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import NoReturn

import msgspec
import pytest
from sqlalchemy import make_url

from storeproof import bootstrap
from storeproof.integrations.django_databases import DjangoDatabases, manage_py_folders
from storeproof.observe.callers import is_connection_set_up
from storeproof.observe.dispatch import Send, intercepting, own_work
from storeproof.observe.guard.journal import Journal
from storeproof.observe.guard.scratch import KeptScratch
from storeproof.observe.locations import DEFAULT_PORTS
from storeproof.observe.operations import Operation, Sending
from storeproof.plugin.at_exit import own_journal, stack_until_exit
from storeproof.plugin.collect.markers import configured_schema
from storeproof.plugin.execute.schema_failure import schema_failure
from storeproof.plugin.paths import Paths
from storeproof.plugin.process_guard import guard_of, pass_on_refusals
from storeproof.plugin.settings import resolve_settings
from storeproof.problems import Problem, StoreproofError, choices, problem, summarize
from storeproof.providers.api.base import PREFIX
from storeproof.providers.api.database import Database
from storeproof.providers.api.namespace import Namespace
from storeproof.providers.lifecycle import handoff
from storeproof.providers.lifecycle.namespace_cache import NamespaceCache
from storeproof.providers.lifecycle.schema import apply_schema
from storeproof.providers.lifecycle.startup import (
    explain,
    interrupt_on_termination,
    start_providers,
)
from storeproof.providers.redact import Redactor
from storeproof.providers.sql.namespace import SqlNamespace
from storeproof.report.files import write


class App:
    """The databases of one process. Their addresses stay the same until it ends."""

    def __init__(self, config: pytest.Config, paths: Paths, name: str) -> None:
        self._out = paths.out
        self.name = name
        self.namespaces: list[Namespace] = []
        self.is_built = False
        self._has_called_hook = False
        # An `atexit` function may use the database too, so it lasts as long as the process.
        self._cleanup = stack_until_exit()
        bootstrap.stop_being_a_child()
        self.project, registry = resolve_settings(
            paths.project, [], dict(os.environ), "local", None
        )
        sql = [entry.name for entry in registry.entries.values() if entry.sql]
        if name not in sql:
            cause = f"--storeproof-provider names {name!r}, which is no SQL provider."
            raise StoreproofError("bad-config", cause, choices(name, sql))
        if given := os.environ.get(handoff.VARIABLE):
            self.handoff = msgspec.json.decode(given, type=handoff.Handoff)
        else:
            journal = Journal.new()
            own_journal(journal, KeptScratch(self.project.root), self._out, self._cleanup)
            found = start_providers([registry.entries[name]], self._cleanup, print)
            updates = handoff.updates_for(found, registry)
            self.handoff = handoff.Handoff(secrets.token_hex(4), journal.folder, "", updates)
            os.environ.update(self.handoff.environ())
        interrupt_on_termination(self._cleanup)
        self.entries = handoff.updated(registry, self.handoff.providers)
        self.entry = self.entries[name]
        if self.entry.status != "ready":
            cause = f"{self.name} cannot be used: {self.entry.reason}."
            why = self.entry.problem or problem("provider-not-covered", cause, "Choose another.")
            raise pytest.UsageError(str(why))
        journal, advice = Journal(self.handoff.journal), self.project.config.app.advice
        self.guard = guard_of(config, self.project, journal, advice)
        self.guard.set_level("on")
        self._cleanup.callback(pass_on_refusals, self.guard)
        self.namespace = self.lend()
        self.guard.children.lent_address = self.namespace.client_variables
        self.django = DjangoDatabases(self.namespace, self.lend)
        self.set_environment()
        self._importing = ExitStack()
        self._importing.enter_context(intercepting("evidence", self._build_on_first_use))

    def configure(self, config: pytest.Config, paths: Paths) -> None:
        """Does what has to wait until pytest has loaded its plugins and read their options."""
        with _as_usage_error():
            self._check(config, paths)
        if config.getini("python_files") == ["test_*.py", "*_test.py"]:
            # Django and unittest run these, and pytest would leave them out without a word.
            for pattern in "tests.py", "tests_*.py":
                config.addinivalue_line("python_files", pattern)
        self.set_environment()
        self.call_hook()

    def _check(self, config: pytest.Config, paths: Paths) -> None:
        for root in filter(None, [self.handoff.root, str(self.project.root)]):
            if paths.table and not paths.project.samefile(root):
                cause = f"These tests are configured by {paths.table}, which is not this folder's."
                raise StoreproofError("bad-config", cause, f"Run it in {paths.project}.")
        if self.entry.settings.disposable and vars(config.known_args_namespace).get("numprocesses"):
            cause = f"{self.name} is disposable, so it has no database for a second process."
            raise StoreproofError("in-use", cause, "Run without -n.")
        if self.project.config.app.django and not config.pluginmanager.has_plugin("django"):
            if "pytest_django.plugin" not in sys.modules:
                cause = "`django` is set in [tool.storeproof.app], but pytest-django is not loaded."
                raise StoreproofError("missing-driver", cause, "pip install pytest-django")

    def lend(self) -> Namespace:
        """Django may ask from inside another plugin, where only a UsageError has no traceback."""
        entry = self.entry
        if self.namespaces and entry.settings.disposable:
            cause = f"{self.name} is disposable, so it has one database, and the tests need more."
            cure = "Use a login that may create databases, and leave `disposable` out."
            raise pytest.UsageError(str(problem("in-use", cause, cure)))
        cache = NamespaceCache(
            entry.provider_class()(entry.settings),
            lambda: f"{PREFIX}{self.handoff.id}_{secrets.token_hex(4)}",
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
        return lent

    def set_environment(self) -> None:
        settings, address = self.project.config.app, _Address(self.namespace)
        variables = {name: text.format_map(address) for name, text in settings.env.items()}
        self.guard.children.lent_variables = variables
        os.environ.update(variables)
        if settings.django:
            os.environ["DJANGO_SETTINGS_MODULE"] = settings.django
        folders = [self.project.root] if settings.django or settings.hook else []
        if settings.django:
            folders += manage_py_folders(self.project.root, settings.django)[:1]
        sys.path[:0] = [str(folder) for folder in folders[::-1] if str(folder) not in sys.path]

    def call_hook(self) -> None:
        was_called, self._has_called_hook = self._has_called_hook, True
        if not was_called and (name := self.project.config.app.hook):
            self._run(lambda: resolve_name(name)(Database(self.namespace)), f"`hook` {name}")

    def build(self) -> None:
        """Comes after the first conftests, which may set what the application needs to import."""
        was_built, self.is_built = self.is_built, True
        if not was_built and self.project.config.schema:
            schema = self._run(lambda: configured_schema(self.project), "`schema`")
            try:
                apply_schema(schema, self.namespace, self.guard)
            except (Exception, pytest.fail.Exception) as error:
                self._stop_for_schema(schema_failure(schema, self.name, error))

    def _stop_for_schema(self, found: Problem) -> NoReturn:
        found = Problem(found.code, Redactor(self.entries.values())(found.message))
        if self.handoff.is_part:
            # `storeproof run` shows the traceback, once for all providers.
            write(self._out / found.code, found.message.encode())
        raise pytest.UsageError(found.cause if self.handoff.is_part else str(found)) from None

    def _apply_schema(self) -> None:
        apply_schema(configured_schema(self.project), self.namespace, self.guard)

    def _build_on_first_use(self, send: Send, operation: Operation) -> Sending:
        """For an application that queries as a conftest imports it."""
        if not self.is_built and operation.kind == "statement":
            if operation.statement.uses_tables and not is_connection_set_up():
                if self.guard.databases.of_connection(operation.connection).namespace:
                    self.build()
        return send(operation)

    def rebuild(self) -> None:
        """After a test whose work the reset could not undo."""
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
        super().__init__(
            host=url.host or str(url.query.get("host", "")),
            port=str(port or ""),
            user=url.username or "",
            password=url.password or "",
            database=url.database or "",
            provider=namespace.provider.settings.name,
        )
        self._namespace = namespace

    def __missing__(self, name: str) -> str:
        return str(getattr(self._namespace, name))


def start_app(config: pytest.Config, paths: Paths, name: str) -> App:
    with _as_usage_error():
        return App(config, paths, name)


@contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except StoreproofError as error:
        raise pytest.UsageError(str(error)) from None
