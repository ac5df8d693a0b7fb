"""The pytest plugin, and its entry point.

pytest loads this into every project that has Storeproof installed, so it imports almost nothing.
`startup.py` chooses the process's `Mode` once: plain pytest (`mode.py`), or an existing suite on
one provider (`existing/`). `hooks.py` passes pytest's hooks to the mode's three parts, which are
made only if the project turns out to use Storeproof:

- `collect/` crosses tests with providers, and makes the plan of all that is expected;
- `execute/` gives each test a clean database, guards and watches it, and reads its outcome;
- `output/` starts the servers, gathers the results into a record, and reports the gate.

Under xdist the workers have the first two, and the controller has the third. A command such as
`storeproof mutate` adds a plugin of its own, from `tasks/`.

PYTEST_DONT_REWRITE: `storeproof.bootstrap` may import this before pytest does.
"""

import os
import sys
from collections.abc import Generator

import pytest

from storeproof import realtime  # Before a conftest can freeze the clock.
from storeproof.plugin.exit_code import *  # noqa: F403
from storeproof.plugin.fixtures import *  # noqa: F403  # noqa: F403
from storeproof.plugin.hooks import Hooks
from storeproof.plugin.mode import MODE
from storeproof.plugin.paths import Paths
from storeproof.plugin.run import AT_START, AtStart
from storeproof.plugin.startup import mode_of, provider_in


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("storeproof")
    group.addoption(
        "--storeproof-gate",
        choices=["strict", "local", "shard"],
        help="strict (the default where CI is set) fails on any missing coverage; local only "
        "shows it; shard leaves it to `storeproof check`.",
    )
    group.addoption(
        "--storeproof-require",
        action="append",
        default=[],
        metavar="NAME",
        help="A provider that this run must cover, in any mode. May be repeated.",
    )
    group.addoption(
        "--storeproof-provider",
        metavar="NAME",
        help="Runs every test on this SQL provider, as one process of `storeproof run` does.",
    )
    group.addoption(
        "--storeproof-out",
        metavar="DIR",
        help="Where the record and the matrix go (default: storeproof-report).",
    )
    group.addoption(
        "--storeproof-replay",
        metavar="ORDER",
        help="Runs only the order, crash point or fault that a failure printed.",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    suites = getattr(sys.modules.get("storeproof.declarations.suite"), "DEFINED", ())
    paths = Paths(early_config, early_config.known_args_namespace)
    options, kept = early_config.known_args_namespace, None
    if "PYTEST_XDIST_WORKER" not in os.environ:
        if not options.storeproof_provider and (paths.asked_for or paths.has_old_report):
            from storeproof.observe.guard.scratch import KeptScratch

            kept = KeptScratch(paths.project)  # Before the application can open one of its files.
        paths.set_aside_old_report()
    at_start = AtStart(dict(os.environ), set(suites), paths, realtime.timestamp(), kept)
    early_config.stash[AT_START] = at_start
    if paths.asked_for and not paths.is_dry_run:
        from storeproof.observe.drivers import install

        install()  # Before the application can bind a driver's method to a name of its own.
    mode_of(early_config, provider_in(options)).before_conftests(paths, args)


@pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_load_initial_conftests")
def pytest_load_initial_conftests_choose_mode(early_config: pytest.Config) -> Generator[None]:
    """Chooses the mode ahead of other plugins, since a task overrides some of their options."""
    mode_of(early_config, provider_in(early_config.known_args_namespace)).before_other_plugins()
    return (yield)


@pytest.hookimpl(specname="pytest_load_initial_conftests")
def pytest_load_initial_conftests_after_others(early_config: pytest.Config) -> None:
    early_config.stash[MODE].after_other_plugins()


@pytest.hookimpl(tryfirst=True, specname="pytest_configure")
def pytest_configure_before_others(config: pytest.Config) -> None:
    mode_of(config).before_configure()


@pytest.hookimpl(trylast=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "storeproof(suite, schema, providers, known_failures, unobserved): "
        "settings for tests that ask for provider_db.",
    )
    mode = mode_of(config)
    if config.option.storeproof_provider and not mode.run.is_dry_run and not mode.lent:
        raise pytest.UsageError(
            "--storeproof-provider came too late to set the address: a conftest loads "
            "Storeproof. Let pytest load it, or pass -p storeproof."
        )
    config.pluginmanager.register(Hooks(mode), "storeproof-run")


@pytest.hookimpl(wrapper=True, specname="pytest_cmdline_main")
def pytest_cmdline_main_redact(config: pytest.Config) -> Generator[None, int, int]:
    """Takes passwords out of the files that pytest wrote, all of which are closed only now."""
    try:
        return (yield)
    finally:
        if MODE in config.stash and config.stash[MODE].has("run"):
            config.stash[MODE].run.redact_files()
