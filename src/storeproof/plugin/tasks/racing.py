"""The plugin of a pytest process of `storeproof races`: it records tests, and searches them."""

import os
import sys
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from types import FrameType

import msgspec
import pytest
from msgspec.structs import replace

from storeproof import realtime
from storeproof.findings.model import Finding
from storeproof.findings.places import Places
from storeproof.hazards.actor.environment import Environment
from storeproof.integrations.django import as_request
from storeproof.integrations.forking import before_fork
from storeproof.launch.protocol import Stopped
from storeproof.observe.callers import frames
from storeproof.observe.dispatch import Send, intercepting
from storeproof.observe.guard.access import Access
from storeproof.observe.operations import Operation, Sending
from storeproof.plugin import pytest_private
from storeproof.plugin.execute.failures import replay_command
from storeproof.plugin.existing.modes import OneProvider
from storeproof.plugin.mode import Mode
from storeproof.plugin.tasks.base import TaskPlugin
from storeproof.problems import Problem
from storeproof.providers.api.namespace import Namespace
from storeproof.providers.sql.provider import SqlProvider
from storeproof.races import events, text
from storeproof.races.caller import Replay
from storeproof.races.database import Snapshot, Transactions
from storeproof.races.direct import Stacks, entry_of, replay_of
from storeproof.races.events import CallId, Wanted
from storeproof.races.process import Callers, CannotSearch
from storeproof.races.recording import REQUEST, Chooser, Recording
from storeproof.races.requests import watch_requests
from storeproof.races.search import CallSearch, DoesNotRepeat, Outcome

_SEARCHES_ITSELF = {"race", "interleave", "crash", "faulty"}


class Racing(TaskPlugin):
    def __init__(self, mode: Mode) -> None:
        super().__init__(mode)
        assert isinstance(mode, OneProvider) and mode.job
        self._mode = mode
        self._job = msgspec.convert(self.details, events.Search)
        self._stacks = Stacks(Places(Path(mode.job.root)))
        self._transactions = Transactions()
        self._intercepting = ExitStack()  # It lasts until the process ends.
        self._process = os.getpid()
        self._has_refused = False
        self._known: set[str] = set()
        self._reports: list[pytest.TestReport] = []
        self._item: pytest.Function
        self._recording: Recording | None = None
        self._latest: Access | None = None
        self._searched: set[str] = set()
        self._wanted: dict[CallId, Wanted] = {}
        self._numbers: Counter[str] = Counter()
        self._is_in_body = self._is_in_request = self._is_damaged = False

    def start(self) -> None:
        super().start()
        self.guard.confinement.prepare()
        self.guard.on_refusal = self._stop_for
        self._intercepting.enter_context(intercepting("mutation", self._intercept))
        watch_requests(self._around_request)

    def _stop_for(self, refusal: Problem) -> None:
        self._has_refused = True
        self.channel.post(Stopped(refusal))

    def run_tests(self, items: list[pytest.Function]) -> None:
        app, job = self._mode.app, self._job
        claims, ignored = self.channel.folder.parent / app.name, app.project.config.races.ignore
        self._chooser = Chooser(claims, ignored, job.files, self._database_of)
        items = [item for item in items if _SEARCHES_ITSELF.isdisjoint(item.fixturenames)]
        if job.again is None:
            paths = list(dict.fromkeys(item.path for item in items))[job.share[0] :: job.share[1]]
            items = [item for item in items if item.path in paths]
            self.channel.post(events.Collected(len(items), self.narrowed_by()))
        else:
            items = [item for item in items if item.nodeid in job.again]
        for item, following in zip(items, [*items[1:], None], strict=False):
            if self._has_refused or self.channel.is_asked_to_stop:
                return
            if realtime.timestamp() > job.ends_at:
                return self.channel.post(events.Ended(is_out_of_time=True))
            restore = pytest_private.restorer(item)
            if wanted := job.again[item.nodeid] if job.again else self._record(item):
                restore()
                self._search(item, wanted)
            pytest_private.tear_down_the_rest(item, following)
        self.channel.post(events.Ended(is_out_of_time=False))

    def _record(self, item: pytest.Function) -> list[Wanted]:
        recording = self._recording = Recording(self._stacks)
        has_passed = self._run(item)
        self._recording = None
        calls = [call for call in recording.calls if call.sent and has_passed]
        chosen = list(map(self._chooser.choose, calls))
        left_out = [one for one in chosen if isinstance(one, str)]
        self.channel.post(events.TestEnded(has_passed, len(calls), left_out))
        return [one for one in chosen if isinstance(one, Wanted)]

    def _search(self, item: pytest.Function, wanted: list[Wanted]) -> None:
        """Runs the test again, searches as it reaches each call, and then undoes that run."""
        self._item, self._is_damaged = item, False
        self._wanted = {one.id: one for one in wanted}
        self._searched, before = set(), {}
        with ExitStack() as stack:
            for name in {self._name_of(one.database) for one in wanted}:
                with suppress(Exception):  # The test's own fixture may create it.
                    before[name] = stack.enter_context(closing(Snapshot(self._provider, name)))
            self._run(item)
            was_interrupted = self._end_interrupted_transactions(item)
            try:
                for name in self._searched.intersection(before):
                    with self._transactions.committed(Namespace(self._provider, name)):
                        before[name].restore()
            except Exception:
                self._is_damaged |= was_interrupted
        if self._is_damaged:
            pytest_private.tear_down_the_rest(item, None)
            self._mode.app.django.close()
            self._mode.app.rebuild()
        if self._wanted and self._job.again is None:
            self.channel.post(events.NotReached(item.nodeid, list(self._wanted.values())))
            self._wanted = {}
        self._leave_out("are not made when their test runs alone")

    def _leave_out(self, why: str) -> None:
        for _ in self._wanted:
            self.channel.post(events.LeftOut(self._item.nodeid, why))
        self._wanted = {}

    def _end_interrupted_transactions(self, item: pytest.Function) -> bool:
        """Tears down each fixture that expects its rows to go with a transaction that it holds.

        It says whether the search has committed any such rows.
        """
        for outer in [*reversed(item.listchain()[:-2]), None]:
            if any(one.has_transaction() for one in self._transactions.interrupted):
                pytest_private.tear_down_the_rest(item, outer)
        return self._transactions.forget()

    def _run(self, item: pytest.Function) -> bool:
        """Runs the test, keeps its wider fixtures, and says whether it passed."""
        self._item, self._reports, self._numbers = item, [], Counter()
        self._stacks.begin_test(str(item.path), item.cls or object)
        item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)
        return all(report.passed for report in self._reports)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None]:
        __tracebackhide__ = True
        self._is_in_body, usual = True, sys.getprofile()
        if names := {id.entry.partition(" ")[0] for id in self._wanted} - {REQUEST}:
            self._seen: dict[int, FrameType] = {}
            self._names = names
            sys.setprofile(self._on_call)
        try:
            return (yield)
        finally:
            sys.setprofile(usual)
            self._is_in_body, self._seen = False, {}

    def _on_call(self, frame: FrameType, event: str, _: object) -> None:
        # A coroutine's frame is called again each time that it goes on.
        if event == "call" and frame.f_code.co_name in self._names and id(frame) not in self._seen:
            self._seen[id(frame)] = frame
            if wanted := self._next(entry_of(frame)):
                self._search_call(wanted, replay_of(frame))

    @contextmanager
    def _around_request(self, replay: Replay) -> Iterator[None]:
        __tracebackhide__ = True
        is_the_tests = self._is_in_body and not _is_in_a_live_server()
        if self._is_in_request or not is_the_tests or os.getpid() != self._process:
            yield
            return
        self._is_in_request = True
        try:
            if wanted := self._next(REQUEST):
                self._search_call(wanted, replay)
            with self._recording.request() if self._recording else nullcontext():
                yield
        finally:
            self._is_in_request = False

    def _next(self, entry: str) -> Wanted | None:
        self._numbers[entry] += 1
        return self._wanted.pop(CallId(entry, self._numbers[entry] - 1), None)

    def _intercept(self, send: Send, operation: Operation) -> Sending:
        __tracebackhide__ = True
        self._transactions.note(operation)
        if operation.kind == "statement" and operation.statement.uses_own_tables:
            access = self.guard.databases.of_connection(operation.connection)
            if self._recording and self._is_in_body:
                self._recording.note(operation, access)
            if self._database_of(access) != "":
                self._latest = access
                if self._recording:
                    self._recording.latest = access
        return send(operation)

    def _search_call(self, wanted: Wanted, replay: Replay) -> None:
        latest = self._latest if wanted.is_latest else None
        name = self._name_of(self._database_of(latest) if latest else wanted.database)
        namespace, item = Namespace(self._provider, name), self._item
        self._searched.add(name)
        environment = Environment(namespace, lambda _: [], wrap=as_request, before_fork=before_fork)
        confinement, usual = self.guard.confinement, sys.getprofile()
        sys.setprofile(None)
        callers = Callers(replay, environment, self._stacks, confinement)
        search = CallSearch(callers, environment, self._chooser.counted)
        try:
            with closing(namespace), self._transactions.committed(namespace):
                confinement.set_mode("refusing")
                for in_turn, outcome in search.run(self._is_new):
                    self._report(text.finding_of(in_turn, outcome, replay))
        except CannotSearch as why:
            if isinstance(why, DoesNotRepeat) and self._job.again is None:
                self._wanted[wanted.id] = wanted  # For a new process, whose database is clean.
            else:
                self.channel.post(events.LeftOut(item.nodeid, str(why)))
        except Exception as error:
            self._is_damaged = True
            why_not = f"have rows that cannot be committed and put back ({_name(error)})"
            self.channel.post(events.LeftOut(item.nodeid, why_not))
        else:
            self.channel.post(events.Searched(search.orders, search.crashes))
        finally:
            confinement.set_mode("")
            sys.setprofile(usual)

    def _is_new(self, outcome: Outcome) -> bool:
        """Says no also for one with no line in the project, such as a test's own call of an ORM."""
        return bool(text.place_of(outcome).file) and text.id_of(outcome) not in self._known

    def _report(self, finding: Finding) -> None:
        item, provider = self._item, self._mode.app.name
        options = f" --storeproof-provider={provider} --only {finding.id}"
        replay = replay_command(item, options, "storeproof races")
        self._known.add(finding.id)
        finding = replace(finding, provider=provider, test=item.nodeid, replay=replay)
        self.channel.post(events.Found(finding))

    @property
    def _provider(self) -> SqlProvider:
        provider = self._mode.app.namespace.provider
        assert isinstance(provider, SqlProvider)
        return provider

    def _database_of(self, access: Access) -> int | str:
        app = self._mode.app
        if isinstance(access.namespace, Namespace) and app.is_lent(access):
            return app.namespaces.index(access.namespace)
        is_on_server = app.is_on_provider(access) and access.location.family != "sqlite"
        return access.location.database if is_on_server else ""

    def _name_of(self, database: int | str) -> str:
        if isinstance(database, str):
            return database
        # A new process may have lent fewer. Its search then finds nothing written.
        return self._mode.app.namespaces[: database + 1][-1].name


def _name(error: BaseException) -> str:
    return type(error).__name__


def _is_in_a_live_server() -> bool:
    return any(frame.f_globals.get("__name__") == "socketserver" for frame in frames())
