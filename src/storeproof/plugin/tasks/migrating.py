"""The plugin of a pytest process of `storeproof migrations`: it collects no test, and migrates."""

import os
import sys
import traceback
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import msgspec
import pytest

from storeproof.findings.places import Places
from storeproof.integrations.alembic import ALEMBIC, Migrations, find_configuration
from storeproof.launch.protocol import Stopped
from storeproof.migrations.checkpoints import Checkpoints
from storeproof.migrations.django_history import django_histories
from storeproof.migrations.events import MODELS, Ended, Planned, Selection
from storeproof.migrations.history import History, Step, no_migrations
from storeproof.migrations.walk import Walk
from storeproof.plugin.collect.markers import configured_schema
from storeproof.plugin.existing.django_runner import RUNNER
from storeproof.plugin.existing.modes import OneProvider
from storeproof.plugin.tasks.base import TaskPlugin
from storeproof.problems import StoreproofError, summarize
from storeproof.providers.lifecycle.schema import apply_schema, is_schema
from storeproof.providers.sql.namespace import SqlNamespace
from storeproof.systems import relative_path

_FOR_FLASK = 'Name the Flask application in [tool.storeproof.migrations]: app = "myapp:create_app".'


class Migrating(TaskPlugin):
    """The project's plugins and first conftests are loaded, since they may hold its settings."""

    mode: OneProvider

    @pytest.hookimpl(wrapper=True, specname="pytest_cmdline_main")
    def pytest_cmdline_main_without_migrating(self) -> Generator[None, int, int]:
        """Lets a Django project's own test command load its settings, but not migrate."""
        if RUNNER in self.config.stash:
            self.config.stash[RUNNER].command.uses_databases = False
        return (yield)

    def pytest_configure(self) -> None:
        self.mode.app.is_built = True  # `schema` is not wanted, and may be what is broken.

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool:
        session.items = []
        return True

    def run_tests(self, items: list[pytest.Function]) -> None:
        self._project = self.mode.app.project
        self._settings = self._project.config.migrations
        if str(self._project.root) not in sys.path:
            sys.path.insert(0, str(self._project.root))
        try:
            with ExitStack() as cleanup:
                self._check(self._histories(cleanup))
            if refusals := self.guard.take_refusals():
                self.channel.post(Stopped(refusals[0]))
        except StoreproofError as error:
            self.channel.post(Stopped(error.problem))

    def _check(self, histories: list[History]) -> None:
        selection = msgspec.convert(self.details, Selection)
        with_models = not selection.names
        plans = [(history, _selected(history, selection)) for history in histories]
        for history, steps in plans:
            names = [step.name for step in steps] + [MODELS] * with_models
            self.channel.post(Planned(names, history.notes))
        hook = self._imported("rows")
        for history, steps in plans:
            with closing(Checkpoints(history, self._starter(history))) as checkpoints:
                with self._explaining("The database could not be prepared"):
                    checkpoints.start_again()
                walk = Walk(history, checkpoints, hook, self._settings.create_all)
                for checked in walk.run(set(steps), with_models):
                    self.channel.post(checked)
                    if self.channel.is_asked_to_stop:
                        return
        self.channel.post(Ended())

    def _histories(self, cleanup: ExitStack) -> list[History]:
        app, root, places = self.mode.app, self._project.root, Places(self._project.root)
        assert isinstance(app.namespace, SqlNamespace)
        if flask := self._imported("app"):
            with self._explaining("`app` failed"):
                flask = flask if hasattr(flask, "app_context") else flask()
                cleanup.enter_context(flask.app_context())
        histories: list[History]
        if migrations := self._alembic():
            ALEMBIC.load("storeproof migrations")
            from storeproof.migrations.alembic_history import AlembicHistory

            where = relative_path(migrations.path, root)
            with self._explaining(f"The env.py or a revision of {where} could not be run"):
                app.namespace.close_idle()
                app.namespace.provider.wipe(app.namespace.name)  # The application may migrate it.
                histories = [AlembicHistory(migrations, app.namespace, self.guard, places)]
        elif _uses_django():
            where = "the project's own INSTALLED_APPS, or MIGRATION_MODULES turns them off"
            if plugin := sys.modules.get("pytest_django.plugin"):
                cleanup.enter_context(self.config.stash[plugin.blocking_manager_key].unblock())
            with self._explaining("Django's migrations could not be loaded"):
                histories = list(django_histories(app.namespaces, self.guard, places))
        else:
            raise no_migrations(f"{root} has no alembic.ini, and no Django settings are named.")
        if not any(step.file for history in histories for step in history.steps):
            raise no_migrations(f"There is no migration in {where}.")
        return histories

    def _alembic(self) -> Migrations | None:
        root = self._project.root
        if self._settings.alembic:
            return Migrations((root / self._settings.alembic).resolve())
        with self._explaining("`schema` could not be read"):
            schema = configured_schema(self._project)
        if isinstance(schema, Migrations):
            return schema
        return None if _uses_django() else find_configuration(root)

    def _starter(self, history: History) -> Any:
        schema = self._imported("start")
        if not is_schema(schema):
            cause = f"`start` in [tool.storeproof.migrations] is a {type(schema).__name__}."
            raise StoreproofError("bad-config", cause, "Name a MetaData, or a function of a db.")
        return lambda: apply_schema(schema, history.namespace, self.guard)

    def _imported(self, key: str) -> Any:
        name = getattr(self._settings, key)
        with self._explaining(f"`{key}` in [tool.storeproof.migrations] could not be imported"):
            return name and resolve_name(name)

    @contextmanager
    def _explaining(self, what: str) -> Iterator[None]:
        """Turns an error of the project's code into a message, with the project's last line."""
        try:
            yield
        except StoreproofError:
            raise
        except (Exception, SystemExit, pytest.fail.Exception) as error:
            root = self._project.root
            lines = [
                f" at {relative_path(frame.filename, root)}:{frame.lineno}"
                for frame in traceback.extract_tb(error.__traceback__)
                if Path(frame.filename).is_relative_to(root)
                and "site-packages" not in frame.filename
            ]
            cause = f"{what} on {self.mode.provider}{''.join(lines[-1:])}: {summarize(error)}"
            cure = _FOR_FLASK if "application context" in str(error) else "Correct that first."
            raise StoreproofError("bad-migrations", cause, cure) from None


def _uses_django() -> bool:
    is_configured = "django.conf" in sys.modules and sys.modules["django.conf"].settings.configured
    return is_configured or bool(os.environ.get("DJANGO_SETTINGS_MODULE"))


def _selected(history: History, selection: Selection) -> list[Step]:
    named = {step for name in selection.names for step in history.named(name)}
    steps = sorted(named) or [step for step in history.steps if step.file]
    return [step for step in steps if selection.files is None or step.file in selection.files]
