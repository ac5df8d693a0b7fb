"""Runs an existing suite's tests: their database, what counts as a body, and their outcomes."""

from collections.abc import Generator
from functools import cached_property

import pytest

from storeproof.coverage_gate.tally import PhaseResult
from storeproof.integrations.django_databases import is_in_test_transaction
from storeproof.observe.evidence import Watch
from storeproof.plugin import pytest_private
from storeproof.plugin.execute import outcomes
from storeproof.plugin.execute.case import CaseStorage
from storeproof.plugin.execute.execution import BODY, STORAGE, Execution
from storeproof.plugin.existing import skips
from storeproof.plugin.existing.app import App
from storeproof.plugin.existing.namespaces import NEEDS_COMMITS, AppNamespaces, ContentChecks
from storeproof.plugin.run import Run
from storeproof.plugin.target import EXPECTED, Target, target_of
from storeproof.problems import Problem, StoreproofError
from storeproof.providers.lifecycle.handoff import Entries


class ExistingExecution(Execution):
    def __init__(self, run: Run, app: App) -> None:
        super().__init__(run, app.guard, lambda: app.entries)
        self._app = app
        self._addresses = app.namespace.url, app.namespace.dsn
        self._lent = AppNamespaces(app)
        self._content = ContentChecks(app.namespace)
        self._skips = skips.Skips()

    def register(self) -> None:
        super().register()
        self.guard.children.before_start = self._content.before_child
        self.guard.children.after_start = self._content.children.append
        self._run.config.pluginmanager.register(_EveryTest(self), "storeproof-existing")

    @cached_property
    def entries(self) -> Entries:
        return dict(self._app.entries)

    def _storage_for(self, request: pytest.FixtureRequest, target: Target) -> CaseStorage:
        __tracebackhide__ = True
        if self._lent.lends_to(request.node, target):
            self._lent.begin(request.node)
            storage = request.node.stash[STORAGE] = CaseStorage(request, target, self._lent)
            self.guard.children.lent_address = storage.namespace.client_variables
        else:
            storage = super()._storage_for(request, target)
        storage.has_django_database = True
        if target.entry.name == self._app.name:
            # A test with a schema of its own must use that database, and no scratch one.
            is_lent = storage.namespace is self._app.namespace
            storage.also_counts = self._app.is_on_provider if is_lent else self._app.is_lent
        return storage

    def _watch_body(self, item: pytest.Function, storage: CaseStorage) -> Watch | None:
        if storage.watch or not self._lent.lends_to(item, storage.target):
            return super()._watch_body(item, storage)
        watch = self._watching.start(storage, item.function)
        self._content.begin_body(watch)
        return watch

    def _end_body(self, storage: CaseStorage, watch: Watch | None) -> None:
        super()._end_body(storage, watch)
        self._content.end_body()

    def _read_outcome(
        self,
        phase: PhaseResult,
        item: pytest.Item,
        target: Target,
        report: pytest.TestReport,
        error: BaseException | None,
    ) -> None:
        if self._app.problems:
            found = self._app.problems.pop()
            phase.refusal = Problem(found.code, self.redact(found.message))
        if target.spec.existing and outcomes.read_own_outcome(phase, report):
            return
        super()._read_outcome(phase, item, target, report, error)
        if target.spec.existing and not target.known_failures(item.stash[EXPECTED].case):
            phase.known_failures = []  # pytest's own `strict` says whether an xfail may pass.

    def _explain_skip(
        self, phase: PhaseResult, item: pytest.Item, when: str, ending: BaseException | None
    ) -> None:
        is_xfail_in_set_up = phase.outcome == "known_failure" and when == "setup"
        is_skip = phase.outcome == "unsupported" or is_xfail_in_set_up
        if is_skip and not phase.skip and when != "teardown":
            phase.skip = self._skips.kind(item, when, ending, BODY in item.stash)

    @pytest.hookimpl(wrapper=True, specname="pytest_runtest_setup")
    def pytest_runtest_setup_count_statements(self) -> Generator[None]:
        __tracebackhide__ = True
        self._skips.begin_test()
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_fixture_setup")
    def pytest_fixture_setup_note_ending(
        self, fixturedef: pytest.FixtureDef[object]
    ) -> Generator[None, object, object]:
        __tracebackhide__ = True
        if fixturedef.scope != "function":
            self._app.django.before_wider_fixture()
        try:
            result = yield
        except skips.ENDINGS as ending:
            self._skips.note_fixture(ending)
            raise
        if fixturedef.scope != "function":
            self._lent.after_wider_fixture(fixturedef.argname)
            self._app.django.after_wider_set_up(fixturedef)
        return result

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[object]) -> None:
        super().pytest_fixture_post_finalizer(fixturedef)
        if fixturedef.scope != "function":
            self._lent.after_wider_fixture()
            self._app.django.after_wider_teardown(fixturedef)

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_parametrize_id(self, val: object, argname: str) -> str | None:
        """Keeps the lent address out of ids, by which workers, providers and runs match tests."""
        lent = self._app.namespace
        if type(val) is str and (lent.name in val.lower() or val in self._addresses):
            return argname
        return None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Function) -> Generator[None]:
        __tracebackhide__ = True
        target = target_of(item)
        if target and self._lent.lends_to(item, target) and is_in_test_transaction():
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


class _EveryTest:
    """Holds the automatic fixture, since pytest would evaluate an `Execution`'s properties."""

    def __init__(self, execution: Execution) -> None:
        self._begin_case = execution.begin

    @pytest.fixture(autouse=True)
    def _storeproof_app(self, request: pytest.FixtureRequest) -> None:
        if not target_of(request.node):
            return
        if "_storeproof" in request.node.fixturenames:
            request.getfixturevalue("_storeproof")
        else:
            self._begin_case(request)  # A second fixture would cost every test its time.
