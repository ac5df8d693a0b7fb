"""Django: a namespace for each alias of `DATABASES`, and the reset in place of the flush."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wrapt import register_post_import_hook

from storeproof.integrations.django_settings import (
    Databases,
    place_of,
    replace_databases,
    tell_children,
)
from storeproof.observe.dispatch import own_work
from storeproof.providers.api.namespace import Namespace


class DjangoDatabases:
    """Does nothing unless the project imports Django."""

    def __init__(self, first: Namespace, lend: Callable[[], Namespace]) -> None:
        self._first, self._lend = first, lend
        self._aliases: dict[str, Namespace] = {}

    def install(self) -> None:
        """Patches Django's settings and its flush, as soon as each is imported."""
        tell_children({"default": (self._first.url, "")})
        replace_databases(self._choose)
        register_post_import_hook(_spare_the_disk_later, "django.db.backends.signals")
        register_post_import_hook(self._replace_flush, "django.test.testcases")

    def close(self) -> None:
        if self._aliases:
            sys.modules["django.db"].connections.close_all()

    def keep(self) -> None:
        """Makes the present rows those that a transactional test is followed by."""
        self.close()
        with own_work():
            for namespace in set(self._aliases.values()):
                namespace.keep()

    def _choose(self, real: Databases) -> dict[str, str]:
        # As in Django, two aliases of one database share its test database.
        places = {alias: place_of(alias, settings) for alias, settings in real.items()}
        lent: dict[str, Namespace] = {}
        for alias in sorted(real, key=lambda alias: alias != "default"):
            place = places.get(real[alias]["TEST"]["MIRROR"], places[alias])
            if place not in lent:
                lent[place] = self._lend() if lent else self._first
            self._aliases[alias] = lent[place]
        tell_children({alias: (one.url, places[alias]) for alias, one in self._aliases.items()})
        return {alias: namespace.url for alias, namespace in self._aliases.items()}

    def _replace_flush(self, module: Any) -> None:
        case = module.TransactionTestCase
        flush, restart_sequences = case._fixture_teardown, case._reset_sequences

        def fixture_teardown(test: Any) -> None:
            if not self._reset(test._databases_names(include_mirrors=False)):
                flush(test)

        def reset_sequences(alias: str) -> None:
            """Resets the database in place of Django's sequences.

            Django would start them below the ids of the rows that migrations seeded.
            """
            if not self._reset([alias]):
                restart_sequences(alias)

        case._fixture_teardown = fixture_teardown
        case._reset_sequences = staticmethod(reset_sequences)

    def _reset(self, aliases: list[str]) -> bool:
        """Resets these aliases, and says whether that worked.

        If not, Django's way serves until the rebuild that follows the test.
        """
        self.close()
        namespaces = {self._aliases[alias] for alias in aliases if alias in self._aliases}
        with own_work():
            for namespace in namespaces:
                namespace.reset()
        return not any(namespace.needs_build for namespace in namespaces)


def use_settings_module(module: str, root: Path) -> None:
    """Names the settings module to Django, and makes it importable as manage.py would."""
    os.environ["DJANGO_SETTINGS_MODULE"] = module
    folders = [root, *manage_py_folders(root, module)[:1]]
    sys.path[:0] = [str(folder) for folder in folders[::-1] if str(folder) not in sys.path]


def manage_py_folders(root: Path, settings: str) -> list[Path]:
    """Finds the folders of manage.py that hold this settings module.

    manage.py has its own folder on the import path.
    """
    module = settings.replace(".", "/")
    found = [file.parent for up in ("", "*/", "*/*/") for file in root.glob(f"{up}manage.py")]
    return [one for one in found if (one / f"{module}.py").is_file() or (one / module).is_dir()]


def _spare_the_disk_later(signals: Any) -> None:
    signals.connection_created.connect(_spare_the_disk)


def _spare_the_disk(connection: Any, **_: object) -> None:
    """Stops SQLite from waiting for the disk.

    Django's own test database on SQLite is in memory, and ours is a file.
    """
    if connection.vendor == "sqlite":
        with own_work():
            connection.connection.execute("PRAGMA synchronous = OFF")
            if connection.connection.execute("PRAGMA journal_mode").fetchone() == ("delete",):
                connection.connection.execute("PRAGMA journal_mode = MEMORY")


def is_django_test(item: Any) -> bool:
    """Whether Django cleans up after it, with a rollback or with what stands in for its flush."""
    if "django.db" not in sys.modules:
        return False
    cases = sys.modules.get("django.test.testcases")
    if cases and issubclass(getattr(item, "cls", None) or object, cases.TransactionTestCase):
        return True
    fixtures = {"_django_db_helper", "live_server"}.intersection(getattr(item, "fixturenames", ()))
    return bool(fixtures or item.get_closest_marker("django_db"))


def is_transactional(item: Any) -> bool:
    """Whether a pytest function has asked pytest-django for real commits."""
    mark = item.get_closest_marker("django_db")
    is_marked = mark and (mark.kwargs.get("transaction") or any(mark.args[:1]))
    return bool(is_marked or {"transactional_db", "live_server"}.intersection(item.fixturenames))


def is_in_test_transaction() -> bool:
    if "django.test.testcases" not in sys.modules:
        return False
    opened = sys.modules["django.db"].connections.all(initialized_only=True)
    return any(connection.in_atomic_block for connection in opened)
