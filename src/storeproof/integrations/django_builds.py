"""Django: hands the `migrate` of a test database to a caller, who may have a copy of its result."""

import inspect
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple
from unittest.mock import patch

from wrapt import register_post_import_hook


class Migrate(NamedTuple):
    """One alias's `migrate`, and what can be known of it before it runs."""

    alias: str
    database: str
    facts: object
    """What decides the result, beside the files, variables and settings that it reads."""
    modules: set[str]
    """Those that it runs without importing them: of models, and of signals' receivers."""
    run: Callable[[set[str]], None]
    """Runs it, and adds the name of each setting that it reads to the set."""


def take_over_migrate(started: Callable[[], None], build: Callable[[Migrate], None]) -> None:
    """Patches Django, for good. `started` is called when its applications have been loaded."""

    def note_start(module: Any) -> None:
        populate = module.apps.populate

        def populate_noted(installed_apps: object = None) -> None:
            populate(installed_apps)
            started()

        module.apps.populate = populate_noted

    def replace_creation(module: Any) -> None:
        create = module.BaseDatabaseCreation.create_test_db

        def create_test_db(creation: Any, *args: Any, **kwargs: Any) -> Any:
            management = import_module("django.core.management")
            call = management.call_command

            def call_command(name: Any, *arguments: Any, **options: Any) -> Any:
                if name != "migrate" or management.call_command is not call_command:
                    return call(name, *arguments, **options)
                vars(management)["call_command"] = call
                return build(_migrate(creation.connection, partial(call, name, **options)))

            with patch.object(management, "call_command", call_command):
                return create(creation, *args, **kwargs)

        module.BaseDatabaseCreation.create_test_db = create_test_db

    register_post_import_hook(note_start, "django.apps.registry")
    register_post_import_hook(replace_creation, "django.db.backends.base.creation")


def setting(name: str) -> object:
    return getattr(import_module("django.conf").settings, name, None)


def _migrate(connection: Any, run: Callable[[], object]) -> Migrate:
    def run_noting(settings: set[str]) -> None:
        try:
            with _noting_settings(settings):
                run()
        finally:
            close()

    # SQLite's own `close` does nothing to what it takes for a database in memory.
    close = partial(
        import_module("django.db.backends.base.base").BaseDatabaseWrapper.close, connection
    )
    close()
    apps = import_module("django.apps").apps
    models = [model for named in apps.all_models.values() for model in named.values()]
    receivers = sorted(_receivers())
    facts = (
        connection.settings_dict,
        [type(app).__module__ + app.name + app.label for app in apps.get_app_configs()],
        [(model._meta.label, [field.name for field in model._meta.fields]) for model in models],
        receivers,
    )
    modules = {model.__module__ for model in models} | {module for module, _ in receivers}
    database = str(connection.settings_dict["NAME"])
    return Migrate(connection.alias, database, facts, modules, run_noting)


def _receivers() -> Iterator[tuple[str, str]]:
    """Yields the module and the name of each function that a signal of the ORM would call."""
    kind = import_module("django.dispatch").Signal
    for module in "django.db.models.signals", "django.db.backends.signals":
        for signal in vars(import_module(module)).values():
            for _, receiver, *_ in signal.receivers if isinstance(signal, kind) else ():
                function: Any = receiver() if isinstance(receiver, weakref.ref) else receiver
                if function is not None:
                    function = inspect.unwrap(getattr(function, "func", function))
                    yield function.__module__ or "", getattr(function, "__qualname__", "")


@contextmanager
def _noting_settings(names: set[str]) -> Iterator[None]:
    kind = sys.modules["django.conf"].LazySettings
    get = kind.__getattribute__

    def get_noted(settings: object, name: str) -> object:
        if name.isupper():
            names.add(name)
        return get(settings, name)

    with patch.object(kind, "__getattribute__", get_noted):
        yield
