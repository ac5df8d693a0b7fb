"""Turns the guard on for Storeproof's tests and their fixtures, and reports what it refused."""

import os
import warnings
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager

import pytest

from storeproof import realtime
from storeproof.config import Project
from storeproof.observe.callers import Caller, calling
from storeproof.observe.guard.access import KnownDatabases
from storeproof.observe.guard.guard import Guard
from storeproof.observe.guard.journal import Journal, Refused, Unwatched
from storeproof.observe.guard.refusals import USE_THE_TESTS
from storeproof.plugin.run import GUARD, Run
from storeproof.plugin.target import target_of
from storeproof.problems import LeakWarning, Problem, StoreproofError
from storeproof.providers.allowed import allowed_databases

GUARD_REFUSAL: pytest.StashKey[Problem] = pytest.StashKey()
_UNTIL_EXIT = ExitStack()
"""Never closed, since Python may still run the application's code after every `atexit` function."""


def guard_of(
    config: pytest.Config,
    project: Project,
    journal: Journal,
    advice: str,
    until: ExitStack = _UNTIL_EXIT,
) -> Guard:
    """Gives the process's guard, which the first caller installs. It starts switched off."""
    if GUARD not in config.stash:
        allowed = allowed_databases(project.config.allow, project.root)
        guard = Guard(KnownDatabases(allowed, journal), advice, os.path.realpath(project.root))
        until.enter_context(guard.installed())
        config.stash[GUARD] = guard
    return config.stash[GUARD]


def guard_after_collection(run: Run) -> Guard:
    """For a run that only now turns out to need one. It is there until pytest ends."""
    if GUARD not in run.config.stash:
        session = ExitStack()
        run.config.add_cleanup(session.close)
        run.journal.append(Unwatched(run.started_at, realtime.timestamp()))
        guard = guard_of(run.config, run.resolved[0], run.journal, USE_THE_TESTS, session)
        session.callback(pass_on_refusals, guard)
    return run.config.stash[GUARD]


def pass_on_refusals(guard: Guard) -> None:
    """Leaves those that came after the last test to the process that began the run."""
    for problem in guard.take_refusals():
        guard.databases.journal.append(Refused(problem))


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
        """A fixture of a wider scope is no one test's, and may be torn down after any test."""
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
