"""The side of a run that executes tests: an xdist worker, or the only process."""

import re
import secrets
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import cached_property, partial

import msgspec
import pytest

from storeproof.coverage_gate.agreement import agreed
from storeproof.coverage_gate.record import NO_SCHEMA
from storeproof.coverage_gate.tally import PhaseResult
from storeproof.launch.protocol import PROVIDERS, Channel
from storeproof.observe.evidence import Watch
from storeproof.observe.guard.guard import Guard
from storeproof.plugin.execute import outcomes
from storeproof.plugin.execute.case import CaseStorage
from storeproof.plugin.execute.evidence import Watching, add_evidence
from storeproof.plugin.execute.guarding import GUARD_REFUSAL, Guarding
from storeproof.plugin.execute.schema_failure import schema_failure
from storeproof.plugin.execute.statement_errors import StatementErrors
from storeproof.plugin.execute.thread_failures import raising_assertions
from storeproof.plugin.output.terminal import warn_left_behind
from storeproof.plugin.run import Run
from storeproof.plugin.target import EXPECTED, Target, target_of
from storeproof.problems import (
    Problem,
    ProviderError,
    StoreproofError,
    problem,
    summarize,
    without_colours,
)
from storeproof.providers.api.base import PREFIX
from storeproof.providers.lifecycle.handoff import Entries, ProviderUpdate, updated
from storeproof.providers.lifecycle.namespace_cache import NamespaceCache
from storeproof.providers.lifecycle.startup import check_alive
from storeproof.providers.redact import Redactor
from storeproof.providers.registry import ConfiguredProvider

STORAGE: pytest.StashKey[CaseStorage] = pytest.StashKey()
CLOSING: pytest.StashKey[bool] = pytest.StashKey()
"""Present once the item has the finalizer that closes its case."""
REFUSED: pytest.StashKey[Problem] = pytest.StashKey()
BAD_SCHEMA: pytest.StashKey[tuple[Problem, str]] = pytest.StashKey()
"""The problem, and the error in one line."""
BODY: pytest.StashKey[BaseException | None] = pytest.StashKey()
"""How the test's own function ended, before any hook could soften it. Absent if it never ran."""


class Execution:
    def __init__(self, run: Run, guard: Guard, started: Callable[[], Entries]) -> None:
        """`started` gives the providers as this process's own controller found them."""
        self.guard = guard
        self.replay_options = ""
        """What a command needs, beside a test's id, to run it on the same provider."""
        self._run = run
        self._started = started
        self._caches: dict[str, NamespaceCache] = {}
        self._errors = StatementErrors(run, self.redact)
        self._watching = Watching(guard, self._expect_changes)
        self._in_body: pytest.Item | None = None
        self._bad_schemas: dict[tuple[str, object], tuple[Problem, str]] = {}

    def register(self) -> None:
        """Starts to receive pytest's hooks."""
        config = self._run.config
        config.pluginmanager.register(Guarding(config, self.guard), "storeproof-guarding")
        self._errors.register(config)
        config.pluginmanager.register(self, "storeproof-execution")

    @cached_property
    def entries(self) -> dict[str, ConfiguredProvider]:
        """The providers as the controller found them, which is not known until a test starts."""
        if not self._run.is_worker:
            return dict(self._started())
        updates = Channel(self._run.folder).get(PROVIDERS, dict[str, ProviderUpdate])
        entries = updated(self._run.resolved[1], updates)
        # A worker learns the password of a server that this run started only here.
        self.redact.add(entries.values())
        return entries

    @property
    def redact(self) -> Redactor:
        return self._run.redaction.redact

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[object], request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        """Adds the reset as the test's first finalizer, so that it follows all teardown."""
        __tracebackhide__ = True
        item = request.node
        if CLOSING not in item.stash and target_of(item):
            item.stash[CLOSING] = True
            item.addfinalizer(lambda: _close(item))
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self) -> Generator[None]:
        __tracebackhide__ = True
        try:
            return (yield)
        except pytest.fail.Exception as error:
            if not re.match(r"ScopeMismatch: .* fixture provider_db with", str(error)):
                raise
            mismatch = str(error)
        cause = "A fixture of a wider scope asks for provider_db, which is made anew for each test."
        cure = (
            "Either give the fixture function scope, and move slow set-up into `schema`, which "
            "runs once. Or keep its scope, have it read the address that `env` in "
            "[tool.storeproof.app] sets, and use `storeproof run`."
        )
        pytest.fail(f"{problem('wider-scope', cause, cure)}\n\n{mismatch}", pytrace=False)

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[object]) -> None:
        """Expects changes after a fixture of a wider scope, whose teardown follows the reset."""
        if fixturedef.scope != "function":
            self._expect_changes()

    def _expect_changes(self) -> None:
        for cache in self._caches.values():
            cache.expect_changes()

    def begin(self, request: pytest.FixtureRequest) -> CaseStorage:
        __tracebackhide__ = True
        target = getattr(request, "param", None) or target_of(request.node)
        if not isinstance(target, Target):
            refusal = request.node.stash[REFUSED] = problem(
                "bad-declaration",
                f"{request.node.nodeid} cannot be run once per provider.",
                "Ask for provider_db as an argument, not through getfixturevalue. "
                "For a unittest.TestCase, use `storeproof run`.",
            )
            pytest.fail(str(refusal), pytrace=False)
        name = target.entry.name
        if self.entries[name].status != "ready":
            pytest.skip(f"{name}: {self.entries[name].reason}")
        return self._storage_for(request, target)

    def _storage_for(self, request: pytest.FixtureRequest, target: Target) -> CaseStorage:
        """Gives the test a clean namespace with its schema, and starts to watch it."""
        __tracebackhide__ = True
        name = target.entry.name
        self._skip_if_schema_failed(request.node, target)
        try:
            storage = request.node.stash[STORAGE] = CaseStorage(request, target, self._cache(name))
        except Exception as error:
            if self._is_provider_lost(name, error):
                raise pytest.skip.Exception(f"{name}: {self.entries[name].reason}") from None
            found = schema_failure(target.spec.schema, name, error)
            if isinstance(error, StoreproofError) and error.problem.code == "foreign-database":
                found = error.problem
            self._bad_schemas[name, target.spec.schema] = found, summarize(error)
            self._skip_if_schema_failed(request.node, target)
            raise
        self.guard.children.lent_address = storage.namespace.client_variables
        if storage.namespace.provider.has_storage:
            self._watching.start_for_set_up(storage, request.function)
        return storage

    def _skip_if_schema_failed(self, item: pytest.Item, target: Target) -> None:
        """Skips the test if its schema could not be built. The gate fails for that, once."""
        __tracebackhide__ = True
        if failure := self._bad_schemas.get((target.entry.name, target.spec.schema)):
            item.stash[BAD_SCHEMA] = failure
            pytest.skip(f"{NO_SCHEMA} on {target.entry.name}")

    def _cache(self, name: str) -> NamespaceCache:
        if name not in self._caches:
            entry = self.entries[name]
            prefix = f"{PREFIX}{self._run.id}_"
            provider = entry.provider_class()(entry.settings)
            self._caches[name] = NamespaceCache(
                provider,
                lambda: prefix + secrets.token_hex(4),
                self.guard,
                entry.before_run,
                self._run.folder if self._run.is_worker else None,
            )
        return self._caches[name]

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
        with self._body(pyfuncitem):
            return (yield)

    @contextmanager
    def _body(self, item: pytest.Function) -> Iterator[None]:
        __tracebackhide__ = True
        storage = item.stash.get(STORAGE, None)
        # pytest also takes an async TestCase method through pytest_pyfunc_call.
        if storage is None or item is self._in_body:
            yield
            return
        watch = self._watch_body(item, storage)
        item.stash[BODY], self._in_body = None, item
        self.guard.take_uses()
        self._errors.rejections.is_in_body = True
        try:
            with raising_assertions():
                yield
        except BaseException as error:
            item.stash[BODY] = error
            raise
        finally:
            self._in_body, self._errors.rejections.is_in_body = None, False
            self._end_body(storage, watch)
            if watch and self.entries[storage.target.entry.name].status == "ready":
                watch.check()

    def _end_body(self, storage: CaseStorage, watch: Watch | None) -> None:
        self._watching.end_body(storage, watch)

    def _watch_body(self, item: pytest.Function, storage: CaseStorage) -> Watch | None:
        return self._watching.start_for_body(storage, item.function)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        ending = call.excinfo and call.excinfo.value  # pytest replaces unittest's SkipTest.
        report = yield
        target = target_of(item)
        if target and EXPECTED in item.stash:
            phase = self._phase_result(item, target, call, report)
            if self.entries[target.entry.name].status == "ready":
                self._explain_skip(phase, item, call.when, ending)
            phase.reason = self.redact(without_colours(phase.reason))[: outcomes.MAX_REASON]
            if phase.outcome == "failed" and call.when == "call" and target.test.note:
                phase.reason += f" ({target.test.note})"
            outcomes.attach_phase(report, phase)
        elif REFUSED in item.stash:
            report.__dict__["storeproof_refusal"] = msgspec.to_builtins(item.stash[REFUSED])
        return report

    def _phase_result(
        self,
        item: pytest.Item,
        target: Target,
        call: pytest.CallInfo[None],
        report: pytest.TestReport,
    ) -> PhaseResult:
        name, expected = target.entry.name, item.stash[EXPECTED]
        phase = PhaseResult(expected.id, ended=call.when == "teardown", seconds=call.duration)
        error = call.excinfo.value if call.excinfo else None
        if call.when == "call":
            error = error or item.stash.get(BODY, None)
        self._read_outcome(phase, item, target, report, error)
        if phase.outcome == "failed" and error:
            phase.failure = self._errors.failures.describe(item, error, self.replay_options)
        if call.when == "call" and STORAGE in item.stash:
            self._add_findings(phase, item.stash[STORAGE])
        if call.when == "teardown":
            self._watching.stop()
            if STORAGE in item.stash:
                del item.stash[STORAGE]
            if BODY in item.stash:
                del item.stash[BODY]
        if isinstance(error, StoreproofError) and error.problem.code == "foreign-database":
            phase.refusal = Problem(error.problem.code, self.redact(error.problem.message))
        elif refusal := item.stash.get(GUARD_REFUSAL, None):
            phase.refusal = Problem(refusal.code, self.redact(refusal.message))
        if call.when == "setup" and BAD_SCHEMA in item.stash:
            found, summary = item.stash[BAD_SCHEMA]
            phase.outcome, phase.reason = "not_run", f"{NO_SCHEMA}: {summary}"
            phase.skip = ""
            phase.refusal = Problem(found.code, self.redact(found.message))
        if why := self.entries[name].problem:
            phase.provider_error = name, why
        if self.entries[name].status != "ready":
            phase.skip = ""  # That skip is Storeproof's own, and cannot be accepted.
        return phase

    def _read_outcome(
        self,
        phase: PhaseResult,
        item: pytest.Item,
        target: Target,
        report: pytest.TestReport,
        error: BaseException | None,
    ) -> None:
        """Sets the phase's outcome from the test's own exception, which no hook can change."""
        if report.when == "call" and error is None and BODY not in item.stash:
            phase.outcome, phase.reason = "not_run", "a plugin or hook kept its body from running"
        elif error is not None or report.when == "call":
            is_harness_fault = partial(self._is_harness_fault, target.entry.name)
            outcomes.decide(phase, item, report, error, is_harness_fault)

    def _explain_skip(
        self, phase: PhaseResult, item: pytest.Item, when: str, ending: BaseException | None
    ) -> None:
        """Says who skipped the test, for an existing suite, where `_read_outcome` cannot."""

    def _is_harness_fault(self, name: str, error: BaseException) -> bool:
        """Whether a failure comes from Storeproof or the connection, and not from the store."""
        chain = list(outcomes.causes(error))
        provider = self._caches[name].provider if name in self._caches else None
        if provider and any(provider.is_lost(link) for link in chain):
            self._is_provider_lost(name, error)
            return True
        return any(isinstance(link, StoreproofError) for link in chain)

    def _add_findings(self, phase: PhaseResult, storage: CaseStorage) -> None:
        phase.classes = sorted(storage.handles.classes)
        if storage.agreed:
            phase.agreed = agreed(storage.agreed)
            phase.agreed.shown = self.redact(phase.agreed.shown)
        add_evidence(phase, storage)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        """Removes the databases. It is a wrapper, so that they go even if another hook raises."""
        try:
            return (yield)
        finally:
            self._watching.stop()
            for name, cache in self._caches.items():
                try:
                    cache.close()
                except Exception:
                    warn_left_behind(name)


def _close(item: pytest.Item) -> None:
    del item.stash[CLOSING]
    if STORAGE in item.stash:
        item.stash[STORAGE].close()
