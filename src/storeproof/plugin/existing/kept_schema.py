"""Builds an existing suite's schema from its migrations, or from the copy of an earlier build."""

import datetime
import logging
import os
import re
import sys
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, suppress
from functools import partial

import pytest
from msgspec.structs import replace
from sqlalchemy import make_url

from storeproof import realtime
from storeproof.coverage_gate.rules import default_mode
from storeproof.integrations import django_builds
from storeproof.observe import reversing
from storeproof.observe.dispatch import Send, connections, intercepting, own_work
from storeproof.observe.operations import Operation, Sending
from storeproof.plugin.existing.app import App
from storeproof.plugin.pytest_private import options_of_others
from storeproof.providers.api.namespace import Namespace
from storeproof.providers.kept_schemas import store
from storeproof.providers.kept_schemas.inputs import State, hashed, installed_packages
from storeproof.providers.kept_schemas.watching import Build, Watcher
from storeproof.providers.sql.namespace import SqlNamespace
from storeproof.providers.sql.reset import CLEAN, COPY_SUFFIX, KEPT_PREFIX, Copy, NoCopy

log = logging.getLogger("storeproof.reset")
_OPTIONS = {
    "--reuse-db": "Leaves a copy of the built schema on the server, for the next run.",
    "--create-db": "Runs the migrations, though a built schema is kept.",
}


class KeptSchemas:
    """A pytest plugin. `providers/kept_schemas` says when a copy may stand in for a build."""

    def __init__(self, app: App, config: pytest.Config, *, is_our_server: bool) -> None:
        self._app, self._config = app, config
        self._is_our_server = is_our_server
        self._watcher = Watcher(self._is_ours)
        self._watching: ExitStack | None = ExitStack()
        self._began = realtime.timestamp()
        self._has_built = False
        self._default_gate = default_mode(os.environ)

    def start(self) -> None:
        """Starts to watch, before the project is imported."""
        assert self._watching
        self._watching.enter_context(self._watcher.watching())
        self._app.migrate = self.build
        django_builds.take_over_migrate(self._watcher.note_started, self._migrate)
        self._config.pluginmanager.register(self, "storeproof-kept-schemas")

    @pytest.hookimpl(wrapper=True)
    def pytest_load_initial_conftests(self, parser: pytest.Parser) -> Generator[None]:
        """Adds pytest-django's two options for a project that has no others of those names."""
        yield
        for option in parser.parse_known_and_unknown_args(list(_OPTIONS))[1]:
            parser.getgroup("storeproof").addoption(
                option, action="store_true", help=_OPTIONS[option]
            )

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        self._watcher.note_started()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        """Stops watching, unless Django may yet build its databases for a later test."""
        if self._watching and (
            self._has_built or "django.db" not in sys.modules or not self._is_local
        ):
            self._watching.close()
            self._watching = None

    def build(
        self,
        what: str,
        namespace: Namespace,
        run: Callable[[set[str]], None],
        facts: object = None,
        modules: Iterable[str] = (),
    ) -> None:
        """Calls `run`, or loads what it built before. The arguments are those of `Migrate`."""
        self._has_built = True
        if not isinstance(namespace, SqlNamespace) or not self._can_keep(namespace):
            return run(set())
        with own_work():
            known = self._watcher.known_modules(modules)
            key = self._key(what, namespace, facts, known)
            state = State(self._watcher.environs(), django_builds.setting, self._mask)
        with ExitStack() as building:
            with own_work():
                building.enter_context(store.one_at_a_time(key))
                kept = store.find(key, state.digest)
                if kept and (kept.built_at > self._began or not self._is_given("--create-db")):
                    building.close()
                    if self._load(what, namespace, key, kept):
                        return
            build = Build(port=namespace.provider.locate(make_url(namespace.url)).port)
            check = partial(self._check_statement, build, namespace)
            with self._watcher.building(build, known), intercepting("recording", check):
                run(build.inputs.settings)
            self._keep(what, namespace, key, build, state)

    def _migrate(self, migrate: django_builds.Migrate) -> None:
        lent = (
            one for one in self._app.namespaces if make_url(one.url).database == migrate.database
        )
        if namespace := next(lent, None):
            self.build(migrate.alias, namespace, migrate.run, migrate.facts, migrate.modules)
        else:
            migrate.run(set())

    @own_work()
    def _can_keep(self, namespace: SqlNamespace) -> bool:
        """Says whether the run allows it, and the database is empty and not in use."""
        if not (self._watching and self._is_local):
            return False
        if not namespace.provider.has_copies or namespace.provider.settings.product:
            return False
        if any(not one.is_closed() and namespace.is_reached_by(one) for one in connections()):
            return False
        return not namespace.is_kept and namespace.digest() == CLEAN

    def _key(self, what: str, namespace: SqlNamespace, facts: object, modules: set[str]) -> str:
        """Names all that is known of a build before it runs.

        The date is in it, since a migration may have read the clock.
        """
        watcher, entry = self._watcher, self._app.entry
        python = sys.version, sys.executable, watcher.search_path
        server = entry.server, namespace.url, namespace.provider.build_conditions(namespace.name)
        project = self._app.project.root, self._app.settings, options_of_others(self._config)
        packages, today = installed_packages(watcher.search_path), datetime.date.today()
        order = os.environ.get(reversing.VARIABLE)  # A data migration may depend on it.
        parts = order, what, facts, sorted(modules), python, packages, server, project, today
        return hashed(self._mask(ascii(parts)))

    def _load(self, what: str, namespace: SqlNamespace, key: str, kept: store.Kept) -> bool:
        provider, (template, family) = namespace.provider, self._template(what, key, kept.digest)
        namespace.close_idle()
        try:
            if self._reuses and provider.has_template(template):
                provider.load_copy(namespace.name, replace(kept.copy, template=template))
            elif kept.copy.template:
                return False
            else:
                provider.load_copy(namespace.name, kept.copy)
                self._leave_template(namespace, template, family)
        except Exception as error:
            log.info("%s runs its migrations, as the copy failed: %s", self._app.name, error)
            provider.wipe(namespace.name)
            return False
        if kept.built_at < self._began:
            self._app.remark(
                f"The migrations did not run on {self._app.name} (kept schema; see --create-db)."
            )
        return True

    @own_work()
    def _keep(
        self, what: str, namespace: SqlNamespace, key: str, build: Build, state: State
    ) -> None:
        why_not = build.doubt and f"they {build.doubt}"
        if not why_not:
            digest = state.digest(build.inputs)
            namespace.close_idle()
            copy = self._leave_template(namespace, *self._template(what, key, digest))
            try:
                copy = namespace.provider.export_copy(namespace.name)
            except Exception as error:
                why_not = str(error) if isinstance(error, NoCopy) else "it could not be copied"
            if copy and copy.is_portable:
                return store.keep(key, store.Kept(build.inputs, digest, realtime.timestamp(), copy))
        reason = why_not or "it holds its database's name"
        self._app.remark(f"The migrations' schema is not kept on {self._app.name}: {reason}.")

    def _leave_template(self, namespace: SqlNamespace, template: str, family: str) -> Copy | None:
        if self._reuses:
            with suppress(Exception):  # The copy in the cache serves without it.
                return namespace.provider.leave_template(namespace.name, template, family)
        return None

    def _template(self, what: str, key: str, digest: str) -> tuple[str, str]:
        """Gives a template's name, and how the names of its earlier versions begin."""
        family = KEPT_PREFIX + hashed(self._app.project.root, self._app.name, what)[:12]
        return f"{family}_{hashed(key, digest)[:24]}{COPY_SUFFIX}1", family

    @property
    def _is_local(self) -> bool:
        """Whether the gate is local, as far as the options are known. Any other always builds."""
        gate = self._config.getoption("storeproof_gate", "not known yet")
        return (gate or self._default_gate) == "local"

    @property
    def _reuses(self) -> bool:
        return self._is_given("--reuse-db") and not self._is_our_server

    def _is_given(self, option: str) -> bool:
        return bool(self._config.getoption(option, False))

    def _check_statement(
        self, build: Build, namespace: Namespace, send: Send, operation: Operation
    ) -> Sending:
        __tracebackhide__ = True
        if operation.kind == "statement":
            access = self._app.guard.databases.of_connection(operation.connection)
            reach = operation.statement.reach
            is_memory = access.location.family == "sqlite" and not access.location.database
            if (access.namespace is not namespace and not is_memory) or (
                reach and (reach.created or reach.changes)
            ):
                build.doubt = build.doubt or "reached beyond their own database"
        return send(operation)

    def _is_ours(self, path: str) -> bool:
        is_lent = any(one.name in path for one in self._app.namespaces)
        return is_lent or path.startswith(self._app.guard.databases.journal.folder)

    def _mask(self, text: str) -> str:
        """Takes out what is another in each run: lent names, addresses in memory, our server's."""
        for number, namespace in enumerate(self._app.namespaces):
            text = text.replace(namespace.name, f"<lent {number}>")
        if self._is_our_server:
            url = make_url(self._app.namespace.url)
            text = re.sub(
                rf"\b{url.port}\b", "<port>", text.replace(str(url.password), "<password>")
            )
        return re.sub(r" at 0x[0-9a-fA-F]+", "", text)
