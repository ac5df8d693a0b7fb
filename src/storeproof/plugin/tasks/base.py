"""The base of a plugin that makes its own use of a project's tests, as `storeproof mutate` does."""

from collections.abc import Generator

import pytest

from storeproof.launch.protocol import Stopped
from storeproof.plugin.mode import Mode
from storeproof.problems import problem

_ONE_PROCESS = {"numprocesses": 0, "dist": "no", "tx": [], "maxfail": 0, "usepdb": False}
_NO_OUTPUT: dict[str, object] = {
    "cov_source": [],
    "xmlpath": None,
    "htmlpath": None,
    "tbstyle": "line",
}
_NARROWING = {"keyword": "-k", "markexpr": "-m", "deselect": "--deselect", "ignore": "--ignore"}


class TaskPlugin:
    """Takes over pytest's loop, and switches off the project's workers and report files."""

    def __init__(self, mode: Mode) -> None:
        assert mode.job and mode.job.task and mode.channel and mode.guard
        self.mode = mode
        self.config = mode.config
        self.details = mode.job.task.details
        self.channel = mode.channel
        self.guard = mode.guard

    def start(self) -> None:
        """Runs before the application is imported. A subclass adds its interceptors here."""
        self._override(self.config.known_args_namespace)
        self.config.pluginmanager.register(self, "storeproof-task")

    def run_tests(self, items: list[pytest.Function]) -> None:
        """Does the task, with the tests that pytest has selected."""
        raise NotImplementedError

    def narrowed_by(self) -> list[str]:
        """Lists what leaves some of the project's tests out of this run, such as `-k`."""
        config = self.config
        found = [flag for name, flag in _NARROWING.items() if config.getoption(name, None)]
        whole = [config.rootpath / path for path in (".", "tests", *config.getini("testpaths"))]
        paths = [config.invocation_params.dir / path for path in config.args]
        is_whole = config.args_source == config.ArgsSource.TESTPATHS or set(paths) <= set(whole)
        return found if is_whole else [*found, "only some paths"]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self) -> Generator[None]:
        self._override(self.config.known_args_namespace)  # pytest has parsed them again.
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self) -> Generator[None, int, int]:
        self._override(self.config.option)
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if session.testsfailed and not self.config.option.continue_on_collection_errors:
            raise session.Interrupted("errors during collection")
        if self.config.option.collectonly:
            cause = "--collect-only runs no test, so there is no SQL to look at."
            self.channel.post(Stopped(problem("bad-config", cause, "Leave it out.")))
        else:
            self.run_tests([item for item in session.items if isinstance(item, pytest.Function)])
        return True

    def _override(self, options: object) -> None:
        vars(options).update(_ONE_PROCESS | _NO_OUTPUT)
