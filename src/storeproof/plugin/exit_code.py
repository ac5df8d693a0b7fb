"""The last word on the exit code, after pytest.exit(returncode=0) or a hook that sets it."""

import sys
from collections.abc import Generator

import pytest

from storeproof.plugin.mode import MODE
from storeproof.plugin.paths import Paths
from storeproof.plugin.run import AT_START

__all__ = ["pytest_cmdline_main", "pytest_load_initial_conftests_exit"]

_ENDED_EARLY = (
    "storeproof: unfinished: A conftest or a plugin ended pytest before any test ran.\n"
    "  Let it run to its end. To leave a provider out, unset its variable."
)


@pytest.hookimpl(wrapper=True, specname="pytest_load_initial_conftests")
def pytest_load_initial_conftests_exit(early_config: pytest.Config) -> Generator[None]:
    try:
        return (yield)
    except SystemExit as stop:
        if not stop.code and _refuses_early_end(early_config.stash[AT_START].paths):
            stop.code = pytest.ExitCode.TESTS_FAILED
        raise


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, int, int]:
    ending = _Ending()
    config.pluginmanager.register(ending)
    code = yield
    if code not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        return code
    if ending.before_session:
        red = _refuses_early_end(Paths(config, config.option))
    else:
        mode = config.stash.get(MODE, None)
        red = mode is not None and mode.has("controller") and not mode.controller.green
    return pytest.ExitCode.TESTS_FAILED if red else code


class _Ending:
    before_session = False

    def pytest_keyboard_interrupt(self) -> None:
        """Notes an early end.

        pytest also calls this for `pytest.exit`, even from `pytest_configure`.
        """
        self.before_session = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self.before_session = False


def _refuses_early_end(paths: Paths) -> bool:
    if refused := paths.asked_for and not paths.is_dry_run:
        print(_ENDED_EARLY, file=sys.stderr)
    return refused
