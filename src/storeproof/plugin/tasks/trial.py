"""The plugin of a pytest process of `storeproof init`: it runs a sample of tests, and watches."""

import inspect
import os
import random
import re
import sys
from collections.abc import Callable, Generator
from contextlib import ExitStack
from functools import cache
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import msgspec
import pytest
from wrapt import register_post_import_hook

from storeproof.adoption import events
from storeproof.config import STAND_IN, Project
from storeproof.observe.callers import dialect, is_cache, is_connection_set_up, source_line
from storeproof.observe.dispatch import Send, intercepting
from storeproof.observe.locations import location_in_text
from storeproof.observe.operations import Operation, Sending
from storeproof.plugin import pytest_private
from storeproof.plugin.execute.outcomes import read_phase
from storeproof.plugin.mode import Mode
from storeproof.plugin.tasks.base import TaskPlugin
from storeproof.problems import Problem

SAMPLE = 40
_NOT_THE_PROJECT = ("storeproof", "_pytest", "pytest_env", "unittest", "wsgiref")
"""These copy the whole environment, whatever the project needs."""
_PASS_ON_A_READ = ("os", "collections.abc", "_collections_abc")


class Trying(TaskPlugin):
    def __init__(self, mode: Mode) -> None:
        super().__init__(mode)
        self._sample = msgspec.convert(self.details, events.Sample)
        self._test = events.Tried("")
        self._has_ended = False
        self._errors: list[str] = []
        self._posted: set[bytes] = set()
        self._intercepting = ExitStack()  # It lasts until the process ends.

    def start(self) -> None:
        super().start()
        STAND_IN.append(Project(Path(self._sample.root), self._sample.config, configured=True))
        # The guard knows only SQL. A test could still empty the user's Redis, or send mail.
        self.guard.confinement.prepare()
        self.guard.confinement.set_mode("refusing servers")
        self.guard.on_refusal = self._find_variable
        self._intercepting.enter_context(intercepting("mutation", self._note_statement))
        self._watch_variables()
        sys.addaudithook(self._note_process)
        register_post_import_hook(self._watch_django, "django.db.utils")

    def run_tests(self, items: list[pytest.Function]) -> None:
        self.channel.post(events.Collected(len(items), self._errors))
        first_files = {Path(self._sample.root, name) for name in self._sample.first_files}
        by_id = {item.nodeid: item for item in items}
        chosen = [by_id[test] for test in self._sample.tests if test in by_id]
        sample, rest = (chosen, []) if chosen else sample_of(items, first_files)
        order, has_seen_database = [*sample, *rest], False
        for number, (item, following) in enumerate(zip_longest(order, order[1:]), 1):
            self._test = test = events.Tried(item.nodeid)
            item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
            self._post_blocked()
            self.channel.post(test)
            has_seen_database |= test.shows_something
            if self.channel.is_asked_to_stop or (has_seen_database and number >= len(sample)):
                break
        self._has_ended = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Saves the time to import the files that have none of the chosen tests."""
        if not self._sample.tests or not collection_path.is_file():
            return None
        names = {Path(test.partition("::")[0]).name for test in self._sample.tests}
        return collection_path.name not in names or None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            lines = re.findall(r"(?m)^E +(\S.*)", report.longreprtext)
            named = [line for line in lines if re.match(r"[\w.]+: ", line)]
            last = (named or lines or report.longreprtext.splitlines() or [""])[-1]
            self._errors.append(f"{report.nodeid}: {last}")

    @pytest.hookimpl(wrapper=True, specname="pytest_load_initial_conftests")
    def pytest_load_initial_conftests_report_blocked(self) -> Generator[None]:
        try:
            return (yield)
        finally:
            self._post_blocked()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        test, phase = self._test, read_phase(report)
        if test.outcome == "passed" and not report.passed:
            test.outcome = "failed" if report.failed else "skipped"
            test.reason = phase.reason if phase else ""
        if phase:
            test.refusal = test.refusal or phase.refusal
            test.has_evidence |= phase.evidence in ("statement", "change")
            test.elsewhere = test.elsewhere or phase.elsewhere
            test.drivers = sorted({*test.drivers, *(phase.dialects or phase.drivers)})

    def _note_statement(self, send: Send, operation: Operation) -> Sending:
        __tracebackhide__ = True
        if operation.kind == "statement" and operation.statement.uses_own_tables:
            access, test = self.guard.databases.of_connection(operation.connection), self._test
            if access.namespace or access.location.family != "sqlite":
                if not test.has_connected or not test.is_raw:
                    test.has_connected = True
                    test.is_raw = not dialect() and not is_connection_set_up()
            elif access.kind == "scratch" and not test.has_own_engine:
                test.has_own_engine = "+" in dialect() and not is_cache(source_line())
        return send(operation)

    def _watch_variables(self) -> None:
        """Patches `os.environ`, for good, to report each variable that is looked for."""
        kind: Any = type(os.environ)
        get = kind.__getitem__

        def get_and_note(environ: object, name: str) -> object:
            is_set = False
            try:
                value = get(environ, name)
                is_set = True
                return value
            finally:
                frame: Any = sys._getframe(1)
                while frame.f_back and frame.f_globals.get("__name__") in _PASS_ON_A_READ:
                    frame = frame.f_back
                package = frame.f_globals.get("__name__", "").partition(".")[0]
                if package not in _NOT_THE_PROJECT and type(name) is str and name.isascii():
                    self._post_once(events.Read(name, is_set))

        kind.__getitem__ = get_and_note

    def _watch_django(self, module: Any) -> None:
        """Reports the settings' own engine. This patch is beneath the one that replaces it."""
        configure = module.ConnectionHandler.configure_settings

        def configure_settings(handler: object, given: object) -> Any:
            databases = configure(handler, given)
            if given is None:
                self._post_once(events.ChoseEngine(str(databases["default"]["ENGINE"])))
            return databases

        module.ConnectionHandler.configure_settings = configure_settings

    def _note_process(self, event: str, _: object) -> None:
        if event in ("subprocess.Popen", "os.system") and not self._has_ended:
            self._post_once(events.StartedProcess())

    def _find_variable(self, refusal: Problem) -> None:
        """Reports each variable that holds the address of the refused database."""
        for name, value in os.environ.items():
            location = location_in_text(value) if "://" in value else None
            if location and name.isascii() and f" {location}," in refusal.cause:
                if not name.startswith(("STOREPROOF_", "_STOREPROOF_")):
                    self._post_once(events.LedAstray(name))

    def _post_blocked(self) -> None:
        for step in self.guard.confinement.steps:
            self._post_once(events.Blocked(step))

    def _post_once(self, event: events.AnyEvent) -> None:
        if (key := msgspec.json.encode(event)) not in self._posted:
            self._posted.add(key)
            self.channel.post(event)


def sample_of(
    items: list[pytest.Function], first_files: set[Path]
) -> tuple[list[pytest.Function], list[pytest.Function]]:
    """Gives tests from all over the suite, and then the others.

    The time may end at any test, so the files are shuffled, the same way in each run. A suite that
    is small enough keeps its order.
    """
    if len(items) <= SAMPLE:
        return items, []
    by_file: dict[Path, list[pytest.Function]] = {}
    for item in sorted(items, key=lambda item: item.path):
        by_file.setdefault(item.path, []).append(item)
    files = random.Random(0).sample(list(by_file), len(by_file))
    first = [file for file in files if file in first_files][: SAMPLE // 8]
    files = [*first, *(file for file in files if file not in first)]
    each = max(2, SAMPLE // len(files))
    spread = (by_file[file][:: max(1, len(by_file[file]) // each)][:each] for file in files)
    on_sqlite = sorted(filter(_names_sqlite, items), key=lambda item: len(item.fixturenames))
    sample = list(dict.fromkeys([*on_sqlite[:3], *chain.from_iterable(spread)]))[:SAMPLE]
    return sample, [item for file in files for item in by_file[file] if item not in sample]


def _names_sqlite(item: pytest.Function) -> bool:
    """Says whether a fixture of the test's has a SQLite URL written in it."""
    found = (pytest_private.fixture_definitions(item, name) for name in item.fixturenames)
    return any(_has_sqlite_url(nearest.func) for *_, nearest in filter(None, found))


@cache
def _has_sqlite_url(function: Callable[..., object]) -> bool:
    try:
        return bool(re.search(events.SQLITE_URL, inspect.getsource(function)))
    except (OSError, TypeError):
        return False
