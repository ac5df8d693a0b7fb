"""Turns the guard on for Storeproof's tests and their fixtures, and reports what it refused."""

import warnings
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager

import pytest

from storeproof.observe.callers import Caller, calling
from storeproof.observe.dispatch import intercepting
from storeproof.observe.drivers import install
from storeproof.observe.guard import Guard
from storeproof.plugin.target import target_of
from storeproof.problems import LeakWarning, Problem, StoreproofError

GUARD_REFUSAL: pytest.StashKey[Problem] = pytest.StashKey()


class Guarding:
    def __init__(self, config: pytest.Config, guard: Guard) -> None:
        self._config = config
        self._guard = guard
        install()
        # Also between tests, when a thread that one of them left may write.
        session = ExitStack()
        session.enter_context(intercepting("guard", guard))
        config.add_cleanup(session.close)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        self._guard.test = item.nodeid
        with self._phase(item):
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        with self._phase(item):
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        try:
            with self._phase(item):
                return (yield)
        finally:
            self._guard.test = None
            self._report_late_writes()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[object]
    ) -> Generator[None, object, object]:
        """A fixture of a wider scope is no one test's, and may be torn down after any test."""
        __tracebackhide__ = True
        if fixturedef.scope == "function":
            return (yield)
        was_guarded = self._guard.is_on
        tearing_down = ExitStack()

        def begin_teardown() -> None:
            tearing_down.enter_context(calling(Caller()))
            if self._guard.is_on != was_guarded:
                guard = self._guard
                tearing_down.enter_context(guard.guarding() if was_guarded else guard.suspended())

        # Finalizers run in reverse, so these two come on either side of the fixture's own.
        fixturedef.addfinalizer(tearing_down.close)
        try:
            with calling(Caller()):
                return (yield)
        finally:
            fixturedef.addfinalizer(begin_teardown)

    @contextmanager
    def _phase(self, item: pytest.Item) -> Iterator[None]:
        __tracebackhide__ = True
        if not target_of(item):
            yield
            return
        try:
            with calling(Caller(item.nodeid)), self._guard.guarding():
                yield
        except StoreproofError as error:
            # For a TestCase, pytest reports the test's own outcome in place of this error.
            if error.problem.code == "foreign-database":
                item.stash[GUARD_REFUSAL] = error.problem
            raise

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._report_late_writes()

    def _report_late_writes(self) -> None:
        late, self._guard.late_writes = self._guard.late_writes, []
        for test, text in dict.fromkeys((test, str(error)) for test, error in late):
            message = warnings.WarningMessage(
                LeakWarning(text), LeakWarning, test.split("::")[0], 0
            )
            arguments = {"warning_message": message, "nodeid": test, "when": "runtest"}
            self._config.hook.pytest_warning_recorded.call_historic(
                kwargs=arguments | {"location": None}
            )
