"""Runs a test again for each order or point of its search, and reports it once."""

import os
import shlex
from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NoReturn

import pytest

from storeproof.coverage_gate.record import Evidence, strongest
from storeproof.hazards.rounds import Round, Rounds
from storeproof.hazards.steps import mark
from storeproof.hazards.waits import Site
from storeproof.plugin import rerun_internals as internals
from storeproof.plugin.case import Case
from storeproof.plugin.run import RUN
from storeproof.problems import StoreproofError
from storeproof.providers.sql import SqlProvider
from storeproof.suites.blocking import Bridged, Loop

_REHEARSED = "this run only found the points at which to strike"


@dataclass
class _Test:
    rounds: Rounds
    round: Round | None = None
    case: Case | None = None
    wanted: list[str] = field(default_factory=list)
    """The fixtures that must be called in this round."""
    agreed: set[str] = field(default_factory=set)
    evidence: list[Evidence] = field(default_factory=list)
    classes: set[str] = field(default_factory=set)
    seconds: float = 0.0

    @property
    def more(self) -> bool:
        return self.rounds.search is not None and self.rounds.search.more


_TEST: pytest.StashKey[_Test] = pytest.StashKey()


def site_of(case: Case) -> Site:
    workspace, provider = case.workspace, case.workspace.provider
    behind_proxy = isinstance(provider, SqlProvider) and provider.behind_proxy
    engine = workspace.engine if provider.sql else None
    return Site(engine, workspace.owns, behind_proxy, lambda: case.watch and case.watch.digest())


def round_for(request: pytest.FixtureRequest, case: Case, *, must_call: bool) -> Round:
    __tracebackhide__ = True
    test: _Test | None = request.node.stash.get(_TEST, None)
    if test is None:
        raise StoreproofError(
            "bad-hazard",
            f"This test cannot be run again, which {request.fixturename} needs.",
            "Ask for it as an argument, not through getfixturevalue, and turn off any other "
            "plugin that runs this test its own way.",
        )
    if test.round is None:
        case.db._on_step = mark
        test.case = case
        handles = _OwnLoops(case)
        request.addfinalizer(handles.cleanup.close)
        test.round = Round(test.rounds, site_of(case), handles, _end_early)
    if must_call:
        test.wanted.append(str(request.fixturename))
    return test.round


def _end_early() -> NoReturn:
    __tracebackhide__ = True
    pytest.skip(_REHEARSED)


class _OwnLoops:
    """On `memory`, async handles are one object, whose loop a paused actor would stop."""

    def __init__(self, case: Case) -> None:
        self.cleanup = ExitStack()
        self._case = case

    def __call__(self, count: int) -> list[Any]:
        handles = list(self._case.actors(count))
        for index, handle in enumerate(handles):
            if type(handle) is Bridged and index and handle is handles[0]:
                loop = Loop()
                self.cleanup.callback(loop.close)
                handles[index] = Bridged(handle.__wrapped__, loop, handle._bridge[1])
        return handles


def run_rounds(item: pytest.Function, nextitem: pytest.Item | None) -> None:
    if not item.config.pluginmanager.has_plugin("storeproof-rerun"):
        item.config.pluginmanager.register(_Hooks(), "storeproof-rerun")
    test = item.stash[_TEST] = _Test(Rounds(item.config.option.storeproof_replay))
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    restore = internals.restorer(item)
    try:
        while _run_round(item, nextitem, test):
            test.round, test.case, test.wanted = None, None, []
            restore()
    except pytest.fail.Exception as error:
        # pytest-timeout raises this from a signal, which may arrive between two phases.
        _log(item, test, [internals.failure(item, error)])
        item.ihook.pytest_runtest_logreport(report=internals.tear_down_the_rest(item, nextitem))
    finally:
        del item.stash[_TEST]
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)


def _run_round(item: pytest.Function, nextitem: pytest.Item | None, test: _Test) -> bool:
    """Whether another is to follow. Only the last round is logged."""
    reports = [internals.phase(item, "setup")]
    if reports[0].passed and not item.config.getoption("setuponly", False):
        reports.append(internals.phase(item, "call"))
        _gather(test, reports[1])
    if len(reports) > 1 and test.more and _is_clear(test, reports[1]):
        teardown = internals.tear_down(item, item.parent)
        if teardown.passed:
            return True
        _log(item, test, reports)
        # The test has its error already, and the next one needs a clean stack.
        internals.tear_down_the_rest(item, nextitem)
    else:
        _log(item, test, reports)
        stopping = item.session.shouldfail or item.session.shouldstop
        teardown = internals.tear_down(item, None if stopping else nextitem)
    item.ihook.pytest_runtest_logreport(report=teardown)
    return False


def _is_clear(test: _Test, call: pytest.TestReport) -> bool:
    if test.round is None or not test.round.called:
        return False
    if test.round.is_rehearsal and call.skipped and not hasattr(call, "wasxfail"):
        return True
    # A strict xfail mark fails a round that passes, though a later round may yet fail as declared.
    passed = getattr(call, "storeproof", {}).get("outcome") == "passed"
    return call.passed or (passed and str(call.longrepr).startswith("[XPASS(strict)]"))


def _gather(test: _Test, call: pytest.TestReport) -> None:
    fact = getattr(call, "storeproof", {})
    test.seconds += call.duration
    test.evidence.append(fact.get("evidence", "exempt"))
    test.classes.update(fact.get("classes", ()))


def _log(item: pytest.Item, test: _Test, reports: list[pytest.TestReport]) -> None:
    search, call = test.rounds.search, reports[-1]
    fact = getattr(call, "storeproof", None)
    if search is not None and fact is not None and call.when == "call":
        call.duration = test.seconds
        fact.update(orders=search.tried, exhaustive=search.exhaustive)
        fact.update(evidence=strongest(test.evidence), classes=sorted(test.classes))
        if test.rounds.is_replay and fact.get("outcome") == "passed":
            fact.update(outcome="not_run", reason=f"only {search.token} was replayed", declared=[])
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)


class _Hooks:
    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, object, object]:
        __tracebackhide__ = True
        test = pyfuncitem.stash.get(_TEST, None)
        if test is None:
            return (yield)
        try:
            result = yield
        except (Exception, pytest.fail.Exception) as error:
            if test.round and test.round.error and not isinstance(error, StoreproofError):
                raise test.round.error from error
            raise
        _check_round(test)
        return result

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        test = item.stash.get(_TEST, None)
        search = test and test.round and test.round.called and test.rounds.search
        if test and search and report.failed and call.when != "setup":
            text = search.explain(item.config.stash[RUN].execution.scrub)
            if search.token:
                path = os.path.relpath(item.path, item.config.invocation_params.dir)
                node = shlex.quote(f"{path}::{item.nodeid.partition('::')[2]}")
                text += f"\n\nTo replay it: pytest {node} --storeproof-replay={search.token}"
            if add_section := getattr(report.longrepr, "addsection", None):
                add_section("timeline", text)
            else:
                report.sections.append(("timeline", text))
        return report


def _check_round(test: _Test) -> None:
    """For a body that has passed."""
    __tracebackhide__ = True
    if test.round is None or test.case is None:
        return
    if test.round.error:
        raise test.round.error
    called = test.round.called
    unused = [name for name in test.wanted if name != called]
    if test.rounds.kind and not called:
        unused.append(test.rounds.kind)
    if unused:
        raise StoreproofError(
            "hazard-not-called",
            f"The test asks for {unused[0]}, but passed without calling it.",
            "Call it once on every path through the test, or stop asking for it.",
        )
    for check in test.round.checks:
        check()
    if called and test.case.agreed:
        test.agreed.add(", then ".join(test.case.agreed))
    if test.agreed:
        # Providers differ in how many orders they allow, so it is the outcomes that must agree.
        test.case.agreed[:] = [" or ".join(sorted(test.agreed))]
