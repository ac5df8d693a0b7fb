"""Turns the guard on for Storeproof's tests and their fixtures, and reports what it refused."""

import warnings
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager

import pytest

from storeproof.observe.callers import Caller, calling
from storeproof.observe.guard.guard import Guard
from storeproof.plugin.target import target_of
from storeproof.problems import LeakWarning, Problem, StoreproofError

GUARD_REFUSAL: pytest.StashKey[Problem] = pytest.StashKey()


class Guarding:
    def __init__(self, config: pytest.Config, guard: Guard) -> None:
        self._config = config
        self._guard = guard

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
        """Runs a wider fixture for no test, and tears it down at the guard level of its set-up.

        It may be torn down after any test.
        """
        __tracebackhide__ = True
        if fixturedef.scope == "function":
            return (yield)
        level = self._guard.level
        tearing_down = ExitStack()

        def begin_teardown() -> None:
            tearing_down.enter_context(calling(Caller()))
            if (guard := self._guard).level != level:
                tearing_down.enter_context(
                    guard.guarding() if level == "on" else guard.at_level(level)
                )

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
