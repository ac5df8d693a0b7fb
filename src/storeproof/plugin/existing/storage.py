"""The tests of an existing suite: what counts as a test's body, and the reset after it."""

from __future__ import annotations

import subprocess
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import pytest

from storeproof.integrations.django_databases import (
    is_django_test,
    is_in_test_transaction,
    is_transactional,
)
from storeproof.observe.dispatch import connections, own_work
from storeproof.observe.evidence import Watch
from storeproof.plugin import pytest_private
from storeproof.plugin.target import Target, target_of
from storeproof.problems import StoreproofError
from storeproof.providers.api.namespace import Namespace
from storeproof.providers.sql.reset import CLEAN

if TYPE_CHECKING:
    from storeproof.plugin.existing.app import App

NEEDS_COMMITS = ("provider_db", "race", "interleave", "crash", "faulty")


class AppTests:
    def __init__(
        self,
        app: App,
        begin_case: Callable[[pytest.FixtureRequest], object],
        body: Callable[[Any], AbstractContextManager[None]],
    ) -> None:
        self.provider = app.namespace.provider
        self._has_seen_driver = False
        self._watch: Watch | None = None
        """That of the body that is running."""
        self._app = app
        self._addresses = app.namespace.url, app.namespace.dsn
        self._begin_case = begin_case
        self._body = body
        self._resets = False
        self._may_differ = True
        """Whether the databases may have changed since their last reset."""
        self._children: list[subprocess.Popen[Any]] = []
        app.guard.children.before_start = self._before_child
        app.guard.children.after_start = self._children.append

    def _before_child(self) -> None:
        if self._watch and self._watch.before is None and not self._watch.used_tables:
            self._watch.before = self._watch.digest()

    def begin_body(self, watch: Watch) -> None:
        """Another program or an unknown driver shows only in the content, which is slow to read."""
        self._watch = watch
        self._children[:] = [child for child in self._children if child.poll() is None]
        if not self._has_seen_driver:
            # Only what the guard has found out: a closed connection cannot be asked where it led.
            reached = (one.access.namespace for one in connections() if one.access)
            self._has_seen_driver = self._app.namespace in reached
        if self._children or not self._has_seen_driver:
            watch.before = watch.digest()

    def end_body(self) -> None:
        self._has_seen_driver |= bool(self._watch and self._watch.drivers)
        self._watch = None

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
        self._resets = (self._app.project.config.app.reset or asks) and not is_django_test(item)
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

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_parametrize_id(self, val: object, argname: str) -> str | None:
        """The address differs between workers, providers and runs, which match tests by id."""
        lent = self._app.namespace
        if type(val) is str and (lent.name in val.lower() or val in self._addresses):
            return argname
        return None

    @pytest.fixture(autouse=True)
    def _storeproof_app(self, request: pytest.FixtureRequest) -> None:
        if not target_of(request.node):
            return
        if "_storeproof" in request.node.fixturenames:
            request.getfixturevalue("_storeproof")
        else:
            self._begin_case(request)  # A second fixture would cost every test its time.

    def after_wider_fixture(self, name: str = "") -> None:
        """Follows the set-up of the named one, or the teardown of any."""
        self._may_differ = True
        if name == "django_db_setup":
            self._app.django.keep()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        target = target_of(item)
        if target and self.lends_to(item, target) and is_in_test_transaction():
            if wanted := [n for n in NEEDS_COMMITS if n in getattr(item, "fixturenames", ())]:
                raise StoreproofError(
                    "in-transaction",
                    f"{wanted[0]} needs real commits, but Django wraps this test in a transaction, "
                    "whose rows no other connection can see.",
                    "Use @pytest.mark.django_db(transaction=True), the fixture transactional_db, "
                    "or TransactionTestCase.",
                )
        with pytest_private.around_test_method(item, lambda: self._body(item)):
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        try:
            return (yield)
        finally:
            if any(namespace.needs_build for namespace in self._app.namespaces):
                # A rebuild loses what wider fixtures made, so they must be set up again.
                try:
                    pytest_private.tear_down_every_fixture(item)
                finally:
                    self._app.django.close()
                    self._app.rebuild()
