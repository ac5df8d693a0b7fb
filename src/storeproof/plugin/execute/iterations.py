"""Runs a test again for each order or point of its search, and reports it once."""

import os
import re
import sys
from collections.abc import Callable, Generator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NoReturn

import pytest

from storeproof import realtime
from storeproof.concurrency.loop import LoopThread
from storeproof.coverage_gate.record import Evidence, Timeline, strongest
from storeproof.declarations.async_bridge import AsyncBridge
from storeproof.hazards.actor.attempt import NAMES
from storeproof.hazards.actor.environment import Environment
from storeproof.hazards.search import Iteration, SearchState
from storeproof.hazards.stepping.interceptor import mark
from storeproof.hazards.timeline import Redact, entries, render
from storeproof.integrations.django import as_request
from storeproof.integrations.forking import before_fork
from storeproof.plugin import pytest_private
from storeproof.plugin.execute.case import CaseStorage
from storeproof.plugin.execute.failures import replay_command
from storeproof.plugin.execute.outcomes import attach_phase, read_phase
from storeproof.plugin.mode import MODE
from storeproof.problems import StoreproofError
from storeproof.report.timelines import account_of

_DISCOVERY_RUN = "this run only found the points of the search"
FIRST_PROGRESS_SECONDS = 2.0
NEXT_PROGRESS_SECONDS = 10.0
MAX_RECORDED_EVENTS = 400


@dataclass
class _Test:
    state: SearchState
    iteration: Iteration | None = None
    storage: CaseStorage | None = None
    wanted: list[str] = field(default_factory=list)
    """The fixtures that must be called in this iteration."""
    agreed: set[str] = field(default_factory=set)
    evidence: list[Evidence] = field(default_factory=list)
    classes: set[str] = field(default_factory=set)
    drivers: set[str] = field(default_factory=set)
    used_tables: bool = False
    elsewhere: str = ""
    seconds: float = 0.0
    timeline: Timeline | None = None

    @property
    def more(self) -> bool:
        return self.state.search is not None and self.state.search.more


_TEST: pytest.StashKey[_Test] = pytest.StashKey()


def environment_of(storage: CaseStorage, handles: Callable[[int], list[Any]]) -> Environment:
    def digest() -> object | None:
        return storage.watch and storage.watch.digest()

    is_sql = storage.namespace.provider.sql
    return Environment(
        storage.namespace,
        handles,
        digest if is_sql else None,
        as_request,
        storage.worker_of,
        before_fork,
    )


def iteration_for(
    request: pytest.FixtureRequest, storage: CaseStorage, *, must_call: bool
) -> Iteration:
    __tracebackhide__ = True
    test: _Test | None = request.node.stash.get(_TEST, None)
    if test is None:
        raise StoreproofError(
            "bad-hazard",
            f"This test cannot be run again, which {request.fixturename} needs.",
            "Ask for it as an argument, not through getfixturevalue, and turn off any other "
            "plugin that runs this test its own way.",
        )
    if test.iteration is None:
        storage.db._on_step = mark
        test.storage = storage
        handles = _OwnLoops(storage)
        request.addfinalizer(handles.cleanup.close)
        test.iteration = Iteration(test.state, environment_of(storage, handles), _end_early)
    if must_call:
        test.wanted.append(str(request.fixturename))
    return test.iteration


def _end_early() -> NoReturn:
    __tracebackhide__ = True
    pytest.skip(_DISCOVERY_RUN)


class _OwnLoops:
    """Gives each actor an event loop of its own.

    On `memory`, async handles are one object, whose loop a paused actor would stop.
    """

    def __init__(self, storage: CaseStorage) -> None:
        self.cleanup = ExitStack()
        self._case = storage

    def __call__(self, count: int) -> list[Any]:
        handles = list(self._case.actors(count))
        for index, handle in enumerate(handles):
            if type(handle) is AsyncBridge and index and handle is handles[0]:
                loop = LoopThread()
                self.cleanup.callback(loop.close)
                handles[index] = AsyncBridge(handle.__wrapped__, loop, handle._self_awaitable)
        return handles


def run_iterations(item: pytest.Function, nextitem: pytest.Item | None) -> None:
    if not item.config.pluginmanager.has_plugin("storeproof-rerun"):
        item.config.pluginmanager.register(_IterationHooks(), "storeproof-rerun")
    test = item.stash[_TEST] = _Test(SearchState(item.config.option.storeproof_replay))
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    restore = pytest_private.restorer(item)
    began, due = realtime.perf_counter(), FIRST_PROGRESS_SECONDS
    try:
        while _run_iteration(item, nextitem, test):
            if (seconds := realtime.perf_counter() - began) > due:
                due = seconds + NEXT_PROGRESS_SECONDS
                _show_progress(item, test, seconds)
            test.timeline = None
            test.iteration, test.storage, test.wanted = None, None, []
            restore()
    except pytest.fail.Exception as error:
        # pytest-timeout raises this from a signal, which may arrive between two phases.
        _log(item, test, [pytest_private.failure(item, error)])
        item.ihook.pytest_runtest_logreport(
            report=pytest_private.tear_down_the_rest(item, nextitem)
        )
    finally:
        del item.stash[_TEST]
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)


def _show_progress(item: pytest.Item, test: _Test, seconds: float) -> None:
    what = "orders" if test.state.kind == "interleave" else "points"
    tried = test.state.search.tried if test.state.search else 0
    line = f"storeproof: {tried} {what} of {item.name} tried in {seconds:.0f} s, and going on"
    line = item.config.stash[MODE].execution.redact(line)
    if hasattr(item.config, "workerinput"):
        print(f"\n{line}", file=sys.stderr, flush=True)  # An xdist worker has no terminal.
    elif terminal := item.config.pluginmanager.get_plugin("terminalreporter"):
        is_mid_line = item.config.get_terminal_writer().width_of_current_line
        terminal.write(f"\n{line}\n" if is_mid_line else f"{line}\n", flush=True)


def _redactor(config: pytest.Config) -> Redact:
    """Gives a function that redacts text, and shortens the paths of the project and of packages."""
    redact = config.stash[MODE].execution.redact
    root = re.escape(os.path.join(config.rootpath, ""))
    start = re.compile(rf"""(?<![^\s"'])(?:[^\s"']*[/\\](?:site|dist)-packages[/\\]|{root})""")
    return lambda text: start.sub("", redact(text))


def _run_iteration(item: pytest.Function, nextitem: pytest.Item | None, test: _Test) -> bool:
    """Whether another is to follow. Only the last iteration is logged."""
    reports = [pytest_private.phase(item, "setup")]
    if reports[0].passed and not item.config.getoption("setuponly", False):
        reports.append(pytest_private.phase(item, "call"))
        _gather(test, reports[1])
    if len(reports) > 1 and test.more and _may_go_on(item, test, reports[1]):
        teardown = pytest_private.tear_down(item, item.parent)
        if teardown.passed:
            return True
        _log(item, test, reports)
        # The test has its error already, and the next one needs a clean stack.
        pytest_private.tear_down_the_rest(item, nextitem)
    else:
        _log(item, test, reports)
        stopping = item.session.shouldfail or item.session.shouldstop
        teardown = pytest_private.tear_down(item, None if stopping else nextitem)
    item.ihook.pytest_runtest_logreport(report=teardown)
    return False


def _may_go_on(item: pytest.Item, test: _Test, call: pytest.TestReport) -> bool:
    if test.iteration is None or not test.iteration.called:
        return False
    if test.iteration.is_discovery_run and call.skipped and not hasattr(call, "wasxfail"):
        return True
    # A strict xfail mark fails an iteration that passes, but a later one may fail as declared.
    phase = read_phase(call)
    is_xpass = phase and phase.outcome == "passed" and pytest_private.xfail_reason(item) is not None
    return call.passed or bool(is_xpass)


def _gather(test: _Test, call: pytest.TestReport) -> None:
    test.seconds += call.duration
    if phase := read_phase(call):
        test.evidence.append(phase.evidence)
        test.used_tables |= phase.used_tables
        test.classes.update(phase.classes)
        test.drivers.update(phase.drivers)
        test.elsewhere = test.elsewhere or phase.elsewhere


def _log(item: pytest.Item, test: _Test, reports: list[pytest.TestReport]) -> None:
    search, call = test.state.search, reports[-1]
    if search is not None and call.when == "call" and (phase := read_phase(call)):
        call.duration = phase.seconds = test.seconds
        phase.orders, phase.exhaustive = search.tried, search.exhaustive
        phase.limits = list(map(_redactor(item.config), search.limits))
        phase.timeline = test.timeline
        phase.evidence, phase.classes = strongest(test.evidence), sorted(test.classes)
        phase.drivers, phase.used_tables = sorted(test.drivers), test.used_tables
        phase.elsewhere = test.elsewhere if phase.evidence == "none" else ""
        if test.state.is_replay and phase.outcome == "passed":
            phase.outcome, phase.reason = "not_run", f"only {search.token} was replayed"
            phase.known_failures = []
        attach_phase(call, phase)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)


class _IterationHooks:
    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, object, object]:
        __tracebackhide__ = True
        test = pyfuncitem.stash.get(_TEST, None)
        if test is None:
            return (yield)
        try:
            result = yield
        except (Exception, pytest.fail.Exception) as error:
            if test.iteration and test.iteration.error and not isinstance(error, StoreproofError):
                raise test.iteration.error from error
            raise
        _check_iteration(test)
        return result

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        test = item.stash.get(_TEST, None)
        search = test and test.iteration and test.iteration.called and test.state.search
        if test and search and report.failed and call.when != "setup":
            redact, account, replay = _redactor(item.config), search.account(), ""
            if search.token:
                options = item.config.stash[MODE].replay_options
                replay = replay_command(item, f" --storeproof-replay={search.token}{options}")
            events = entries(account.events, redact)[-MAX_RECORDED_EVENTS:]
            names = list(NAMES[: account.actors])
            test.timeline = Timeline(account.title, names, events, redact(replay))
            parts = [account_of(test.timeline).sentence, f"{account.title}:"]
            parts += [render(account.events, account.actors, redact)]
            parts += [redact(account.remark), replay and f"To replay it: {replay}"]
            text = "\n\n".join(filter(None, parts))
            if add_section := getattr(report.longrepr, "addsection", None):
                add_section("timeline", text)
            else:
                report.sections.append(("timeline", text))
        return report


def _check_iteration(test: _Test) -> None:
    """Raises if a body that passed did not use its search rightly, and merges what it agreed on."""
    __tracebackhide__ = True
    if test.iteration is None or test.storage is None:
        return
    if test.iteration.error:
        raise test.iteration.error
    called = test.iteration.called
    unused = [name for name in test.wanted if name != called]
    if test.state.kind and not called:
        unused.append(test.state.kind)
    if unused:
        raise StoreproofError(
            "hazard-not-called",
            f"The test asks for {unused[0]}, but passed without calling it.",
            "Call it once on every path through the test, or stop asking for it.",
        )
    for check in test.iteration.checks:
        check()
    if called and test.storage.agreed:
        test.agreed.add(", then ".join(test.storage.agreed))
    if test.agreed:
        # Providers differ in how many orders they allow, so it is the outcomes that must agree.
        test.storage.agreed[:] = [" or ".join(sorted(test.agreed))]
