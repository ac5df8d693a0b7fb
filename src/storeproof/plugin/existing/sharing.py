"""Lets a child of `storeproof run` share the cores, pytest's cache and coverage with the others."""

import os
import shutil
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest
from filelock import FileLock

from storeproof import realtime
from storeproof.launch.protocol import Advanced, Channel, LastFailed, NeedsMore, Share
from storeproof.observe.dispatch import own_work
from storeproof.plugin.output.excerpts import Excerpts
from storeproof.plugin.pytest_private import cache_file

PROGRESS_SECONDS = 0.1
_LAST_FAILED = "cache/lastfailed"


def share_with_others(config: pytest.Config, share: Share, channel: Channel, provider: str) -> None:
    """Registers the plugins for that. It must come before pytest-cov reads its options."""
    options, register = vars(config.known_args_namespace), config.pluginmanager.register
    if share.only is not None:
        options["cov_source"] = []
        register(_SecondTry(set(share.only)))
    if "PYTEST_XDIST_WORKER" in os.environ:
        return
    if needs := _needs_more(options, share):
        channel.post(needs)
        raise pytest.UsageError("It cannot run beside another provider.")
    register(_Reporting(share, channel))
    if not share.has_terminal:
        register(Excerpts(config, channel))
    if options.get("cov_source") and not options.get("no_cov"):
        register(_SharedCoverage(config, share, channel.folder, provider))


def _needs_more(options: dict[str, Any], share: Share) -> NeedsMore | None:
    if not share.has_terminal and any(map(options.get, ("usepdb", "trace", "stepwise"))):
        return NeedsMore()
    workers = options.get("numprocesses") or 0
    if not isinstance(workers, int):  # "auto" or "logical"
        workers = options.get("maxprocesses") or os.cpu_count() or 1
    return NeedsMore(workers) if 0 < share.cores < workers else None


class _Reporting:
    """Tells the command of the tests' progress, of a debugger, and of what failed."""

    def __init__(self, share: Share, channel: Channel) -> None:
        self._share = share
        self._channel = channel
        self._done = 0
        self._posted_at = 0.0

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_runtest_logfinish(self) -> None:
        self._done += 1
        total, now = self._session.testscollected, realtime.perf_counter()
        if self._done >= total or now > self._posted_at + PROGRESS_SECONDS:
            self._posted_at = now
            self._channel.post(Advanced(min(self._done, total), total, self._session.testsfailed))

    def pytest_enter_pdb(self) -> None:
        if not self._share.has_terminal:
            self._channel.post(NeedsMore())
            pytest.exit("The debugger needs the terminal.")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        """Leaves `--lf`'s list to the command, or a pass here would take another's failure off."""
        if cache := getattr(session.config, "cache", None):
            store, file = cache.set, str(cache_file(cache, _LAST_FAILED))

            def post(tests: Any) -> None:
                self._channel.post(LastFailed(file, list(tests)))

            post(cache.get(_LAST_FAILED, {}))  # pytest sets the list only if it has changed.
            cache.set = lambda key, value: post(value) if key == _LAST_FAILED else store(key, value)
        return (yield)


class _SecondTry:
    """Runs only some tests again, and leaves the files of the first try as they are."""

    def __init__(self, tests: set[str]) -> None:
        self._tests = tests

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, int, int]:
        vars(config.option).update(xmlpath=None, htmlpath=None, cov_source=[])
        return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if item.nodeid in self._tests]


class _SharedCoverage:
    """Has pytest-cov measure into a private file, and add that to what other providers covered.

    Only the provider that ends last writes the reports and applies `fail_under`, to the total.
    """

    def __init__(self, config: pytest.Config, share: Share, folder: Path, provider: str) -> None:
        from coverage import Coverage

        self._options = config.known_args_namespace
        named = Coverage(config_file=self._options.cov_config).get_option("run:data_file")
        self._total = Path(str(named)).absolute()
        self._own = folder / ".coverage"
        self._finished = folder.parent / "covered"
        self._parts, self._provider = share.parts, provider
        self._locked = ExitStack()
        os.environ["COVERAGE_FILE"] = str(self._own)

    @pytest.hookimpl(wrapper=True, trylast=True, specname="pytest_runtestloop")
    def pytest_runtestloop_before_combining(self) -> Generator[None, object, object]:
        result = yield
        self._finished.mkdir(exist_ok=True)
        self._locked.enter_context(FileLock(self._finished.with_suffix(".lock")))
        finished = set(os.listdir(self._finished))
        if (finished or self._options.cov_append) and self._total.is_file():
            shutil.copyfile(self._total, f"{self._own}.others")
        if len(finished | {self._provider}) < self._parts:
            self._options.cov_report, self._options.cov_fail_under = {}, None
        return result

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_runtestloop")
    def pytest_runtestloop_after_combining(self) -> Generator[None, object, object]:
        with self._locked:
            result = yield
            if self._own.is_file():
                self._total.parent.mkdir(parents=True, exist_ok=True)
                with own_work():  # The guard would take the earlier file for a user's database.
                    shutil.copyfile(self._own, self._total)
            (self._finished / self._provider).touch()
        return result
