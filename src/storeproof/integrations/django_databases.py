"""Django: a namespace for each alias of `DATABASES`, and the reset in place of the flush."""

import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any

from sqlalchemy import make_url
from wrapt import register_post_import_hook

from storeproof.integrations.django import close_connections
from storeproof.integrations.django_checks import apply_character_set, differences
from storeproof.integrations.django_settings import (
    Databases,
    is_in_memory,
    place_of,
    replace_databases,
    tell_children,
    use_driver_of,
)
from storeproof.observe.dispatch import own_work
from storeproof.observe.locations import family_of
from storeproof.providers.api.namespace import Namespace


class DjangoDatabases:
    """Does nothing unless the project imports Django."""

    def __init__(
        self, first: Namespace, lend: Callable[[], Namespace], remark: Callable[[str], None]
    ) -> None:
        self.migrated: list[str] = []
        """The aliases that Django has set up as test databases."""
        self._first, self._lend, self._remark = first, lend, remark
        self._provider = first.provider.settings.name
        self._aliases: dict[str, Namespace] = {}
        self._in_memory: set[str] = set()
        self._has_changed_schema = False
        self._table_owners: set[object] = set()
        """The fixtures of a wider scope, such as `setUpClass`, whose tables a reset would drop."""
        self._has_flushed = False

    @property
    def is_in_use(self) -> bool:
        return bool(self._aliases)

    def install(self) -> None:
        """Patches Django's settings and its flush, as soon as each is imported."""
        tell_children({"default": (self._first.url, "")})
        use_driver_of(self._first.url)
        replace_databases(self._choose, self._prepare)
        register_post_import_hook(_spare_the_disk_later, "django.db.backends.signals")
        register_post_import_hook(self._act_as_memory, "django.db.backends.sqlite3.base")
        register_post_import_hook(self._replace_flush, "django.test.testcases")

    def close(self) -> None:
        if self._aliases:
            close_connections()

    def keep(self) -> None:
        """Makes the present rows those that a transactional test is followed by."""
        self.close()
        self._table_owners.clear()
        self._has_changed_schema = False
        with own_work():
            for namespace in set(self._aliases.values()):
                namespace.keep()

    def note_schema_change(self) -> None:
        """Notes a statement such as CREATE TABLE, unless a `TestCase` will roll it back."""
        opened = sys.modules["django.db"].connections.all(initialized_only=True)
        blocks = (block for connection in opened for block in connection.atomic_blocks)
        self._has_changed_schema |= not any(block._from_testcase for block in blocks)

    def before_wider_fixture(self) -> None:
        self._has_changed_schema = False

    def after_wider_set_up(self, fixture: object) -> None:
        if self._has_changed_schema:
            self._table_owners.add(fixture)
        self._has_changed_schema = False

    def after_wider_teardown(self, fixture: object) -> None:
        """Returns to the reset once each fixture that changed the schema has changed it back.

        Tables that a fixture leaves behind stay for later tests, as they do under Django's runner.
        """
        if fixture in self._table_owners and self._has_changed_schema:
            self._table_owners.remove(fixture)
            if self._has_flushed and self._reset(list(self._aliases)):
                self._has_flushed = False

    def _prepare(self, connection: Any) -> None:
        """Runs before Django migrates an alias."""
        if connection.alias not in self.migrated:
            self.migrated.append(connection.alias)
        for remark in apply_character_set(self._provider, connection):
            self._remark(remark)

    def _act_as_memory(self, module: Any) -> None:
        """Has Django treat the lent file as it treats memory, if its own would be in memory.

        It then ignores `close`, and shares the connection with a live server. Real memory would
        be out of the reach of child processes, and its shared cache has locks that no file has.
        """
        usual = module.DatabaseWrapper.is_in_memory_db

        def is_in_memory_db(connection: Any) -> bool:
            return connection.settings_dict["NAME"] in self._in_memory or bool(usual(connection))

        module.DatabaseWrapper.is_in_memory_db = is_in_memory_db

    def _choose(self, real: Databases) -> dict[str, str]:
        # As in Django, two aliases of one database share its test database.
        places = {alias: place_of(alias, settings) for alias, settings in real.items()}
        lent: dict[str, Namespace] = {}
        for alias in sorted(real, key=lambda alias: alias != "default"):
            place = places.get(real[alias]["TEST"]["MIRROR"], places[alias])
            if place not in lent:
                lent[place] = self._lend() if lent else self._first
            self._aliases[alias] = lent[place]
        family = family_of(make_url(self._first.url).get_backend_name())
        for remark in differences(self._provider, family, real):
            self._remark(remark)
        for alias, settings in real.items():
            is_own_file = "sqlite" in settings["ENGINE"] and not is_in_memory(settings)
            if family == "sqlite" and not is_own_file and not settings["TEST"]["MIRROR"]:
                self._in_memory.add(make_url(self._aliases[alias].url).database or "")
        tell_children({alias: (one.url, places[alias]) for alias, one in self._aliases.items()})
        return {alias: namespace.url for alias, namespace in self._aliases.items()}

    def _replace_flush(self, module: Any) -> None:
        case = module.TransactionTestCase
        flush, restart_sequences = case._fixture_teardown, case._reset_sequences

        def fixture_teardown(test: Any) -> None:
            if not self._reset(test._databases_names(include_mirrors=False)):
                flush(test)
                self._has_flushed = True
            self._has_changed_schema = False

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

        If not, Django's way serves: until the rebuild that follows the test, or for as long as a
        fixture has tables of its own.
        """
        if self._table_owners:
            return False
        close_connections(spare_memory=True)
        namespaces = {self._aliases[alias] for alias in aliases if alias in self._aliases}
        addresses = [namespace.url for namespace in namespaces]
        with own_work():
            for namespace in namespaces:
                namespace.reset()
        if addresses != [namespace.url for namespace in namespaces]:
            self.close()  # The reset may have replaced SQLite's file.
        return not any(namespace.needs_build for namespace in namespaces)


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


def aliases_of(item: Any) -> Iterable[str]:
    """Gives the aliases that a test has asked for."""
    mark = item.get_closest_marker("django_db")
    asked = getattr(getattr(item, "cls", None), "databases", None)
    asked = (mark and mark.kwargs.get("databases")) or asked
    if asked == "__all__":
        return list(import_module("django.db").connections)
    uses_db = is_django_test(item) or "db" in getattr(item, "fixturenames", ())
    return (asked or ["default"]) if uses_db else ()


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
