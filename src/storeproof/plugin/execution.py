"""The side of a run that executes tests: an xdist worker, or the only process."""

import secrets
from collections.abc import Generator
from dataclasses import replace
from functools import cached_property

import msgspec
import pytest

from storeproof.coverage_gate.agreement import agreed
from storeproof.coverage_gate.encodable import encodable
from storeproof.coverage_gate.record import Key
from storeproof.coverage_gate.tally import Fact
from storeproof.plugin import outcomes
from storeproof.plugin.case import Case
from storeproof.plugin.mailbox import PROVIDERS, Readiness, fetch
from storeproof.plugin.run import Run
from storeproof.plugin.target import EXPECTED, Target, target_of
from storeproof.plugin.terminal import warn_left_behind
from storeproof.plugin.threads import raising_assertions
from storeproof.problems import Problem, ProviderError, StoreproofError, problem
from storeproof.providers.base import PREFIX
from storeproof.providers.observer import Observer
from storeproof.providers.pool import Pool
from storeproof.providers.registry import Entry
from storeproof.providers.scrub import Scrubber
from storeproof.providers.servers import check_alive
from storeproof.providers.workspace import Workspace

CASE: pytest.StashKey[Case] = pytest.StashKey()
CLOSING: pytest.StashKey[bool] = pytest.StashKey()
"""Present once the item has the finalizer that closes its case."""
REFUSED: pytest.StashKey[Problem] = pytest.StashKey()
BODY: pytest.StashKey[BaseException | None] = pytest.StashKey()
"""How the test's own function ended, before any hook could soften it. Absent if it never ran."""


class Execution:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._pools: dict[str, Pool] = {}
        self._observer = Observer()
        self._clean: dict[tuple[Workspace, object], object | None] = {}
        self._talkative: set[tuple[Key, str]] = set()
        """Cells that have been seen to send statements."""
        self._bad_schemas: dict[tuple[str, object], str] = {}

    @cached_property
    def entries(self) -> dict[str, Entry]:
        """As the controller found them. Not known until the first test starts."""
        if not self._run.is_worker:
            return dict(self._run.controller.entries)
        entries = dict(self._run.resolved[1].entries)
        for name, news in fetch(self._run.mailbox, PROVIDERS, dict[str, Readiness]).items():
            entry = entries[name]
            if news.value:
                entry = replace(entry, settings=replace(entry.settings, value=news.value))
            entries[name] = entry.failed(news.problem) if news.problem else entry
        # A worker learns the password of a server that this run started only here.
        self.scrub.add(entries.values())
        return entries

    @property
    def scrub(self) -> Scrubber:
        return self._run.redaction.scrub

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(
        self, request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        """Any fixture may write as it is torn down. The first finalizer to be added runs last."""
        __tracebackhide__ = True
        item = request.node
        if target_of(item) and CLOSING not in item.stash:
            item.stash[CLOSING] = True
            item.addfinalizer(lambda: _close(item))
        return (yield)

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[object]) -> None:
        """A fixture of a wider scope is torn down after the reset."""
        if fixturedef.scope != "function":
            for pool in self._pools.values():
                pool.expect_changes()

    def begin(self, request: pytest.FixtureRequest) -> Case:
        __tracebackhide__ = True
        target = getattr(request, "param", None)
        if not isinstance(target, Target):
            refusal = request.node.stash[REFUSED] = problem(
                "bad-declaration",
                f"{request.node.nodeid} cannot be run once per provider.",
                "Ask for provider_db as an argument, not through getfixturevalue, "
                "and not in a unittest.TestCase.",
            )
            pytest.fail(str(refusal), pytrace=False)
        name = target.entry.name
        if self.entries[name].status != "ready":
            pytest.skip(f"{name}: {self.entries[name].reason}")
        if failure := self._bad_schemas.get((name, target.declared.schema)):
            pytest.fail(f"The schema could not be built on {name}: {failure}", pytrace=False)
        try:
            case = request.node.stash[CASE] = Case(request, target, self._pool(name))
        except Exception as error:
            if self._is_provider_lost(name, error):
                raise pytest.skip.Exception(f"{name}: {self.entries[name].reason}") from None
            self._bad_schemas[name, target.declared.schema] = outcomes.summary(error)
            raise
        if target.entry.kind not in ("memory", "files"):
            if (case.workspace, target.declared.schema) not in self._clean:
                self._clean[case.workspace, target.declared.schema] = case.workspace.digest()
            case.watch = self._observer.watch(case.workspace)
        return case

    def _pool(self, name: str) -> Pool:
        if name not in self._pools:
            entry = self.entries[name]
            prefix = f"{PREFIX}{self._run.id}_"
            provider = entry.provider_class()(entry.settings)
            self._pools[name] = Pool(provider, lambda: prefix + secrets.token_hex(4))
        return self._pools[name]

    def _is_provider_lost(self, name: str, error: BaseException) -> bool:
        """Gives up on a provider that has gone, so that it is one problem and not one per test."""
        if isinstance(error, ProviderError):
            self.entries[name] = self.entries[name].failed(error.problem)
        elif self.entries[name].status == "ready":
            self.entries[name] = check_alive(self.entries[name])
        return self.entries[name].status != "ready"

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, object, object]:
        __tracebackhide__ = True
        case = pyfuncitem.stash.get(CASE, None)
        if case is None:
            return (yield)
        watch, cell = case.watch, (case.target.declared.key, case.target.entry.name)
        if watch:
            # Only what the body does counts, so set-up that may have written needs a new look.
            touched = watch.statements or watch.changed or cell not in self._talkative
            clean = self._clean[case.workspace, case.target.declared.schema]
            watch = case.watch = self._observer.watch(case.workspace)
            watch.before = watch.digest() if touched else clean
        pyfuncitem.stash[BODY] = None
        try:
            with raising_assertions():
                return (yield)
        except BaseException as error:
            pyfuncitem.stash[BODY] = error
            raise
        finally:
            self._observer.stop()
            if watch and watch.statements:
                self._talkative.add(cell)
            elif watch and self.entries[cell[1]].status == "ready":
                watch.check()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        target = target_of(item)
        if target and EXPECTED in item.stash:
            fact = self._fact(item, target, call, report)
            fact.reason = self.scrub(fact.reason)[: outcomes.MOST_REASON]
            if fact.outcome == "failed" and call.when == "call" and target.test.note:
                fact.reason += f" ({target.test.note})"
            report.__dict__["storeproof"] = msgspec.to_builtins(encodable(fact))
        elif REFUSED in item.stash:
            report.__dict__["storeproof_refusal"] = msgspec.to_builtins(item.stash[REFUSED])
        return report

    def _fact(
        self,
        item: pytest.Item,
        target: Target,
        call: pytest.CallInfo[None],
        report: pytest.TestReport,
    ) -> Fact:
        name, expected = target.entry.name, item.stash[EXPECTED]
        fact = Fact(expected.id, ended=call.when == "teardown")
        error = call.excinfo.value if call.excinfo else None
        if call.when == "call":
            error = error or item.stash.get(BODY, None)
        if call.when == "call" and error is None and BODY not in item.stash:
            fact.outcome, fact.reason = "not_run", "a plugin or hook kept its body from running"
        elif error is not None or call.when == "call":
            outcomes.decide(fact, item, report, error, lambda e: self._is_harness_fault(name, e))
        if call.when == "call" and CASE in item.stash:
            self._add_findings(fact, item.stash[CASE])
        if call.when == "teardown":
            self._observer.stop()
            if CASE in item.stash:
                del item.stash[CASE]
            if BODY in item.stash:
                del item.stash[BODY]
        if why := self.entries[name].problem:
            fact.broke = name, why
        return fact

    def _is_harness_fault(self, name: str, error: BaseException) -> bool:
        """Whether a failure comes from Storeproof or the connection, and not from the store."""
        chain = list(outcomes.causes(error))
        provider = self._pools[name].provider if name in self._pools else None
        if provider and any(provider.is_lost(link) for link in chain):
            self._is_provider_lost(name, error)
            return True
        return any(isinstance(link, StoreproofError) for link in chain)

    def _add_findings(self, fact: Fact, case: Case) -> None:
        fact.classes = sorted(case.handles.classes)
        if case.agreed:
            fact.agreed = agreed(case.agreed)
            fact.agreed.shown = self.scrub(fact.agreed.shown)
        watch = case.watch
        # A provider of the user's own is asked for evidence only if it can give some.
        if watch and (case.workspace.provider.sql or watch.before is not None):
            fact.evidence = watch.evidence
            fact.elsewhere = watch.elsewhere if watch.evidence == "none" else ""

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        """A wrapper, so that the databases go even if another plugin's hook raises."""
        try:
            return (yield)
        finally:
            self._observer.close()
            for name, pool in self._pools.items():
                try:
                    pool.close()
                except Exception:
                    warn_left_behind(name)


def _close(item: pytest.Item) -> None:
    del item.stash[CLOSING]
    if CASE in item.stash:
        item.stash[CASE].close()
