"""The side of a run that executes tests: an xdist worker, or the only process."""

import re
import secrets
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property

import msgspec
import pytest

from storeproof.coverage_gate.agreement import agreed
from storeproof.coverage_gate.record import NO_SCHEMA, Key
from storeproof.coverage_gate.tally import PhaseResult
from storeproof.declarations.source import function_of
from storeproof.observe.dispatch import intercepting
from storeproof.observe.evidence import Watch
from storeproof.plugin.execute import outcomes, skips
from storeproof.plugin.execute.case import CaseStorage
from storeproof.plugin.execute.guarding import GUARD_REFUSAL, Guarding, guard_after_collection
from storeproof.plugin.execute.schema_failure import schema_failure
from storeproof.plugin.execute.statement_errors import StatementErrors
from storeproof.plugin.execute.thread_failures import raising_assertions
from storeproof.plugin.existing.storage import AppTests
from storeproof.plugin.output.terminal import warn_left_behind
from storeproof.plugin.run import Run
from storeproof.plugin.target import EXPECTED, Target, target_of
from storeproof.plugin.xdist_channel import PROVIDERS, fetch
from storeproof.problems import Problem, ProviderError, StoreproofError, problem, summarize
from storeproof.providers.api.base import PREFIX
from storeproof.providers.api.namespace import Namespace
from storeproof.providers.lifecycle.handoff import ProviderUpdate, updated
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
    def __init__(self, run: Run, started: Callable[[], dict[str, ConfiguredProvider]]) -> None:
        self._run = run
        self._started = started
        self._caches: dict[str, NamespaceCache] = {}
        self.guard = guard_after_collection(run)
        run.config.pluginmanager.register(Guarding(run.config, self.guard), "storeproof-guarding")
        self._app_tests = run.app and AppTests(run.app, self.begin, self._body)
        if self._app_tests:
            run.config.pluginmanager.register(self._app_tests, "storeproof-app-tests")
        self._skips = skips.Skips()
        self._errors = StatementErrors(run, self.redact)
        run.config.pluginmanager.register(self._errors, "storeproof-statement-errors")
        self._watching = ExitStack()
        self._in_body: pytest.Item | None = None
        self._clean: dict[tuple[Namespace, object], object | None] = {}
        self._cells_with_statements: set[tuple[Key, str]] = set()
        """Cells that have been seen to send statements."""
        self._bad_schemas: dict[tuple[str, object], tuple[Problem, str]] = {}

    @cached_property
    def entries(self) -> dict[str, ConfiguredProvider]:
        """As the controller found them. Not known until the first test starts."""
        if self._run.app:
            return dict(self._run.app.entries)
        if not self._run.is_worker:
            return dict(self._started())
        updates = fetch(self._run.channel, PROVIDERS, dict[str, ProviderUpdate])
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
        """Any fixture may write as it is torn down. The first finalizer to be added runs last."""
        __tracebackhide__ = True
        item = request.node
        if CLOSING not in item.stash and target_of(item):
            item.stash[CLOSING] = True
            item.addfinalizer(lambda: _close(item))
        try:
            result = yield
        except skips.ENDINGS as ending:
            self._skips.note_fixture(ending)
            raise
        if self._app_tests and fixturedef.scope != "function":
            self._app_tests.after_wider_fixture(fixturedef.argname)
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self) -> Generator[None]:
        __tracebackhide__ = True
        self._skips.begin_test()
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
        """A fixture of a wider scope is torn down after the reset."""
        if fixturedef.scope != "function":
            for cache in self._caches.values():
                cache.expect_changes()
            if self._app_tests:
                self._app_tests.after_wider_fixture()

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
        if self._app_tests and self._app_tests.lends_to(request.node, target):
            self._app_tests.begin(request.node)
            storage = request.node.stash[STORAGE] = CaseStorage(request, target, self._app_tests)
            self.guard.children.lent_address = storage.namespace.client_variables
            return storage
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
            if (storage.namespace, target.spec.schema) not in self._clean:
                self._clean[storage.namespace, target.spec.schema] = storage.namespace.digest()
            self._watch(storage, request.function)
        return storage

    def _skip_if_schema_failed(self, item: pytest.Item, target: Target) -> None:
        """The gate fails for it once, in every mode."""
        __tracebackhide__ = True
        if failure := self._bad_schemas.get((target.entry.name, target.spec.schema)):
            item.stash[BAD_SCHEMA] = failure
            pytest.skip(f"{NO_SCHEMA} on {target.entry.name}")

    def _watch(self, storage: CaseStorage, test: object) -> Watch:
        self._stop_watching()
        function = function_of(test)
        databases, namespace = self.guard.databases, storage.namespace
        watch = Watch(databases, namespace, namespace.digest, function and function.__code__)
        self._watching.callback(self._check_other_namespaces, watch)
        self._watching.enter_context(intercepting("evidence", watch))
        storage.watch = watch
        return watch

    def _stop_watching(self) -> None:
        self._watching.close()

    def _check_other_namespaces(self, watch: Watch) -> None:
        """An engine that is left from another test may have written to that test's database."""
        for cache in self._caches.values() if watch.other_namespaces else ():
            cache.expect_changes()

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
                self._run.channel if self._run.is_worker else None,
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
        watch, cell = storage.watch, (storage.target.spec.key, storage.target.entry.name)
        if watch:
            # Only what the body does counts, so set-up that may have written needs a new look.
            touched = watch.drivers or watch.changed or cell not in self._cells_with_statements
            clean = self._clean[storage.namespace, storage.target.spec.schema]
            watch = self._watch(storage, item.function)
            watch.before = watch.digest() if touched else clean
        elif self._app_tests and self._app_tests.lends_to(item, storage.target):
            watch = self._watch(storage, item.function)
            self._app_tests.begin_body(watch)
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
            if watch:
                watch.note_children(self.guard.take_uses())
            self._stop_watching()
            if self._app_tests:
                self._app_tests.end_body()
            if watch and watch.drivers:
                self._cells_with_statements.add(cell)
            if watch and self.entries[cell[1]].status == "ready":
                watch.check()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        ending = call.excinfo and call.excinfo.value  # pytest replaces unittest's SkipTest.
        report = yield
        target = target_of(item)
        if target and EXPECTED in item.stash:
            phase = self._phase_result(item, target, call, report)
            is_skip = phase.outcome == "unsupported" or (
                phase.outcome == "known_failure" and call.when == "setup"
            )
            is_ready = self.entries[target.entry.name].status == "ready"
            if (
                self._run.app
                and is_skip
                and is_ready
                and not phase.skip
                and call.when != "teardown"
            ):
                phase.skip = self._skips.kind(item, call.when, ending, BODY in item.stash)
            phase.reason = self.redact(phase.reason)[: outcomes.MAX_REASON]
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
        if self._run.app and target.spec.plain and outcomes.read_own_outcome(phase, report):
            pass
        elif call.when == "call" and error is None and BODY not in item.stash:
            phase.outcome, phase.reason = "not_run", "a plugin or hook kept its body from running"
        elif error is not None or call.when == "call":
            outcomes.decide(phase, item, report, error, lambda e: self._is_harness_fault(name, e))
            if self._run.app and target.spec.plain and not target.known_failures(expected.case):
                phase.known_failures = []  # pytest's own `strict` says whether an xfail may pass.
        if call.when == "call" and STORAGE in item.stash:
            self._add_findings(phase, item.stash[STORAGE])
        if call.when == "teardown":
            self._stop_watching()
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
        watch = storage.watch
        # A provider of the user's own is asked for evidence only if it can give some.
        if watch and (storage.namespace.provider.sql or watch.before is not None):
            phase.evidence, phase.elsewhere = watch.evidence, watch.elsewhere
            phase.drivers, phase.used_tables = sorted(watch.drivers), watch.used_tables
            app = self._run.app
            lent = app.namespaces if app and app.name == storage.target.entry.name else []
            for other in watch.other_namespaces:
                if other in lent:
                    phase.evidence, phase.used_tables = "statement", True
                elif isinstance(other, Namespace) and (
                    other.provider.settings.name != storage.target.entry.name
                ):
                    phase.evidence = "none"
                    phase.elsewhere = f"the database of provider {other.provider.settings.name}"
            if phase.evidence != "none":
                phase.elsewhere = ""

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        """A wrapper, so that the databases go even if another plugin's hook raises."""
        try:
            return (yield)
        finally:
            self._stop_watching()
            for name, cache in self._caches.items():
                try:
                    cache.close()
                except Exception:
                    warn_left_behind(name)


def _close(item: pytest.Item) -> None:
    del item.stash[CLOSING]
    if STORAGE in item.stash:
        item.stash[STORAGE].close()
