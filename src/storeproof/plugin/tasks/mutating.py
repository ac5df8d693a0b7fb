"""The plugin of a pytest process of `storeproof mutate`: it records tests, or reruns them."""

import os
import threading
from collections.abc import Callable, Generator
from contextlib import ExitStack, suppress
from functools import cache

import msgspec
import pytest

from storeproof.launch.protocol import Stopped
from storeproof.mutation import events
from storeproof.mutation.interceptor import Mutator, TestRun
from storeproof.mutation.model import Status
from storeproof.mutation.safety import Changes, Safety, unsafe_to_mutate
from storeproof.mutation.undo import Snapshot
from storeproof.observe.dispatch import intercepting
from storeproof.plugin import pytest_private
from storeproof.plugin.execute.outcomes import read_phase
from storeproof.plugin.mode import Mode
from storeproof.plugin.target import target_of
from storeproof.plugin.tasks.base import TaskPlugin
from storeproof.problems import Problem
from storeproof.systems import interrupt_main_thread

SPARE_STATEMENTS = 500
SPARE_SECONDS = 10
"""A mutant gets ten times what its test needs unbroken, and these on top."""
STOP_SECONDS = 15
NEEDS_ALLOW = "which a mutant may do only with that address under `allow`"


class Mutating(TaskPlugin):
    def __init__(self, mode: Mode) -> None:
        super().__init__(mode)
        self._post = self.channel.post
        self._job = msgspec.convert(self.details, events.Mutations)
        self._has_refused = False
        self._safety = Safety(self.guard.databases, self.channel.folder, self._post)
        self._mutator = Mutator(self._job, self._safety, self.guard.confinement, self._post)
        self._reports: list[pytest.TestReport] = []
        self._restorer: Callable[[pytest.Function], Callable[[], None]] = cache(
            pytest_private.restorer
        )
        self._seen: set[str] = set()
        self._intercepting = ExitStack()  # It lasts until the process ends.

    def start(self) -> None:
        super().start()
        self.guard.confinement.prepare()
        self.guard.set_level("lenient")
        self.guard.on_refusal = self._stop_for
        self._mutator.places.follow_querysets()
        self._intercepting.enter_context(intercepting("mutation", self._mutator))

    def _stop_for(self, refusal: Problem) -> None:
        self._has_refused = True
        is_lent = self.guard.level == "on" or refusal.code != "foreign-database"
        self._post(Stopped(refusal if is_lent else unsafe_to_mutate(refusal)))

    def run_tests(self, items: list[pytest.Function]) -> None:
        if self._job.reruns is None:
            self._post(events.Collected(len(items), self.narrowed_by()))
            self._record(items)
        else:
            self._rerun({item.nodeid: item for item in items}, self._job.reruns)

    @property
    def _must_stop(self) -> bool:
        return self._has_refused or self.channel.is_asked_to_stop

    def _record(self, items: list[pytest.Function]) -> None:
        for item, following in zip(items, [*items[1:], None], strict=False):
            if self._must_stop:
                return
            run = TestRun(is_recording=True)
            if self._fails(item, run, following):
                self._post(events.LeftOut(item.nodeid, "fails unbroken"))
            elif any(report.skipped for report in self._reports):
                self._post(events.Skipped(item.nodeid))
            else:
                target = target_of(item)
                providers = [target.entry.name] if target and run.families else sorted(run.families)
                seconds = sum(one.duration for one in self._reports if one.when == "call")
                seen = list(run.sightings.values())
                self._post(events.Recorded(item.nodeid, seconds, run.statements, providers, seen))
        self._post(events.Ended())

    def _rerun(self, items: dict[str, pytest.Function], reruns: dict[str, list[str]]) -> None:
        """Returns as soon as the process may be unsound. The command then starts another."""
        ended: set[str] = set()
        is_fresh = True
        for test, names in reruns.items():
            if not (names := [name for name in names if name not in ended]):
                continue
            if test not in items:
                self._post(events.LeftOut(test, "has another id in each run"))
                continue
            item = items[test]
            pytest_private.tear_down_the_rest(item, item)
            # A test that commits may trip over its own rows, which would look like a kill.
            if self._fails(item, TestRun()) or (self._may_not_repeat(test) and self._fails(item)):
                if is_fresh and not self._must_stop:
                    self._post(events.LeftOut(test, "fails when it is run again, or alone"))
                return
            is_fresh = False
            if steps := self.guard.confinement.steps:
                self._post(events.LeftOut(test, f"is {steps[0]} even unbroken, {NEEDS_ALLOW}"))
                continue
            if not self._try_each(item, names, ended):
                return

    def _may_not_repeat(self, test: str) -> bool:
        changes = self._safety.changes
        used = [access for connection in changes.committed for access in changes.used[connection]]
        is_reset = all(one.namespace and not self.mode.lent for one in used)
        return test in self._job.careful or not is_reset or bool(changes.uncommitted)

    def _try_each(self, item: pytest.Function, names: list[str], ended: set[str]) -> bool:
        """Whether the process is still sound."""
        statements, seconds = self._mutator.run.statements, sum(r.duration for r in self._reports)
        is_careful = item.nodeid in self._job.careful
        snapshot = Snapshot(self._safety.changes, self.mode.lent, self._seen)
        with snapshot.cleanup:
            for name in names:
                if self._must_stop:
                    return False
                run = TestRun(mutant=name, max_statements=10 * statements + SPARE_STATEMENTS)
                self._post(events.Tried(item.nodeid, name))
                status = self._status(item, run, 10 * seconds + SPARE_SECONDS)
                is_sound = snapshot.restore(self._safety.changes) and not run.is_cut_short
                if snapshot.has_damaged_a_file:
                    self._post(events.Damaged())
                if status is None:
                    return False
                stopped = next(iter(self.guard.confinement.steps), "")
                self._post(events.Tried(item.nodeid, name, status, stopped))
                if status in ("killed", "runaway"):
                    ended.add(name)
                if not is_sound or (is_careful and name in ended and self._fails(item)):
                    return False
        if not is_careful and ended.intersection(names) and self._fails(item):
            self._post(events.Doubted(item.nodeid))
            return False
        return True

    def _status(self, item: pytest.Function, run: TestRun, seconds: float) -> Status | None:
        """Runs the test with a mutant, and gives its status, or None if the user interrupted it."""
        done = threading.Event()

        def watch() -> None:
            if not done.wait(seconds):
                run.ran_away = True
                interrupt_main_thread()
                if not done.wait(STOP_SECONDS):
                    os._exit(pytest.ExitCode.INTERRUPTED)

        threading.Thread(target=watch, daemon=True).start()
        try:
            has_failed = self._fails(item, run)
        except (KeyboardInterrupt, pytest.exit.Exception) as error:
            has_failed = run.is_cut_short = True
            with suppress(BaseException):
                pytest_private.tear_down_the_rest(item, item)
            if isinstance(error, KeyboardInterrupt) and not run.ran_away:
                return None
        finally:
            done.set()
        if self.guard.confinement.steps:
            run.ran_away = run.is_cut_short = True
        if run.ran_away or run.is_invalid:
            return "runaway" if run.ran_away else "invalid"
        if has_failed and not run.was_applied:
            self._post(events.LeftOut(item.nodeid, "is flaky"))
            run.is_cut_short = True
        if not run.was_applied:  # A cache may have kept the statement from being sent again.
            return "never_mattered"
        return "killed" if has_failed else "unnoticed"

    def _fails(
        self, item: pytest.Function, run: TestRun | None = None, following: object = ...
    ) -> bool:
        """Runs it. By default, fixtures of a wider scope stay for its next run."""
        self._mutator.run = run = run or TestRun()
        self._reports, self._safety.changes = [], Changes()
        places = self._mutator.places
        places.test_file, places.test_class = str(item.path), item.cls or object
        if not run.is_recording:
            self._restorer(item)()
        self.guard.read_reports()
        self.guard.confinement.steps.clear()
        try:
            nextitem = item.parent if following is ... else following
            item.ihook.pytest_runtest_protocol(item=item, nextitem=nextitem)
        finally:
            run.phase = "none"
            self.guard.confinement.set_mode("")
            self.guard.read_reports()
        return any(report.failed for report in self._reports)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)
        if (phase := read_phase(report)) and phase.refusal:
            self._has_refused = True
            self._post(Stopped(phase.refusal))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self) -> Generator[None]:
        self._mutator.run.phase = "setup"
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self) -> Generator[None]:
        self._mutator.run.phase = "call"
        try:
            return (yield)
        finally:
            self._mutator.run.phase = "none"

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self) -> Generator[None]:
        self._mutator.run.phase = "none"
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[object]
    ) -> Generator[None, object, object]:
        """Suspends mutation for a fixture of a wider scope, since later runs use what it makes."""
        run, phase = self._mutator.run, self._mutator.run.phase
        if fixturedef.scope != "function":
            run.phase = "none"
        try:
            return (yield)
        finally:
            run.phase = phase
