"""Gives an existing suite's test the application's own database, and resets it afterwards."""

import subprocess
from typing import Any

import pytest

from storeproof.integrations.django_databases import is_django_test, is_transactional
from storeproof.observe.dispatch import connections, own_work
from storeproof.observe.evidence import Watch
from storeproof.plugin.existing.app import App
from storeproof.plugin.target import Target
from storeproof.providers.api.namespace import Namespace
from storeproof.providers.sql.reset import CLEAN

NEEDS_COMMITS = ("provider_db", "race", "interleave", "crash", "faulty")


class AppNamespaces:
    """Stands in for a `NamespaceCache`. The application's databases never change their address."""

    def __init__(self, app: App) -> None:
        self.provider = app.namespace.provider
        self._app = app
        self._resets = False
        self._may_differ = True
        """Whether the databases may have changed since their last reset."""

    def lends_to(self, item: pytest.Item, target: Target) -> bool:
        """Whether the test gets the application's database, and not one of its own."""
        if target.entry.name != self._app.name:
            return False
        if not target.spec.plain:
            return target.spec.schema is None and is_transactional(item)
        asks = "_storeproof" in getattr(item, "fixturenames", ())
        return target.spec.schema is None or not asks

    def begin(self, item: pytest.Item) -> None:
        asks = not set(NEEDS_COMMITS).isdisjoint(getattr(item, "fixturenames", ()))
        self._resets = (self._app.settings.reset or asks) and not is_django_test(item)
        self._may_differ |= not self._resets

    @own_work()
    def take(self, schema: object) -> Namespace:
        """Keeps what wider fixtures and earlier tests have left, which this test may rely on."""
        if self._resets and self._may_differ:
            self._app.django.close()
            for namespace in self._app.namespaces:
                if namespace.digest() != CLEAN:
                    namespace.keep()
            self._may_differ = False
        return self._app.namespace

    @own_work()
    def release(self, schema: object) -> list[str]:
        if not self._resets:
            return []
        self._app.django.close()
        return [leak for namespace in self._app.namespaces for leak in namespace.reset()]

    def reset(self, schema: object) -> list[str]:
        self._resets = True
        return self.release(schema)

    def after_wider_fixture(self, name: str = "") -> None:
        """Notes that the fixture `name` of a wider scope was set up, or that any was torn down."""
        self._may_differ = True
        if name == "django_db_setup":
            self._app.django.keep()


class ContentChecks:
    """Reads the database's content before a body only if the body may write to it unseen.

    Another program or an unknown driver shows only in the content, which is slow to read.
    """

    def __init__(self, namespace: Namespace) -> None:
        self.children: list[subprocess.Popen[Any]] = []
        """The processes that tests have started."""
        self._namespace = namespace
        self._has_seen_driver = False
        self._watch: Watch | None = None

    def before_child(self) -> None:
        if self._watch and self._watch.before is None and not self._watch.used_tables:
            self._watch.before = self._watch.digest()

    def begin_body(self, watch: Watch) -> None:
        self._watch = watch
        self.children[:] = [child for child in self.children if child.poll() is None]
        if not self._has_seen_driver:
            # Only what the guard has found out: a closed connection cannot be asked where it led.
            reached = (one.access.namespace for one in connections() if one.access)
            self._has_seen_driver = self._namespace in reached
        if self.children or not self._has_seen_driver:
            watch.before = watch.digest()

    def end_body(self) -> None:
        self._has_seen_driver |= bool(self._watch and self._watch.drivers)
        self._watch = None
