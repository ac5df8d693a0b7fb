"""The pytest plugin's entry point.

pytest loads this into every project that has Storeproof installed. It therefore imports almost
nothing, and `Hooks` loads the rest only once the project turns out to use it.

PYTEST_DONT_REWRITE: `early.py` may import this before pytest does.
"""

import os
import sys
from collections.abc import Generator

import pytest

from storeproof import realtime  # Before a conftest can freeze the clock.
from storeproof.plugin.exit_code import *  # noqa: F403
from storeproof.plugin.fixtures import *  # noqa: F403  # noqa: F403
from storeproof.plugin.hooks import HOOKS, Hooks
from storeproof.plugin.paths import Paths
from storeproof.plugin.run import APP, AT_START, AtStart, Run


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
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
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
    if options.storeproof_provider and not (options.help or options.version):
        from storeproof.plugin.existing.app import start_app

        if APP not in early_config.stash:
            early_config.stash[APP] = start_app(early_config, paths, options.storeproof_provider)
        early_config.stash[APP].configure(early_config, paths)


@pytest.hookimpl(specname="pytest_load_initial_conftests")
def pytest_load_initial_conftests_after_others(early_config: pytest.Config) -> None:
    """A plugin such as pytest-env may have set the same variables since."""
    if APP in early_config.stash:
        early_config.stash[APP].set_environment()


@pytest.hookimpl(tryfirst=True, specname="pytest_configure")
def pytest_configure_before_others(config: pytest.Config) -> None:
    """Or the last provider's JUnit file would hide the failures of the others."""
    app = config.stash.get(APP, None)
    if app and app.handoff.is_part and config.getoption("xmlpath", None):
        stem, suffix = os.path.splitext(config.option.xmlpath)
        config.option.xmlpath = f"{stem}-{app.name}{suffix}"


@pytest.hookimpl(trylast=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "storeproof(suite, schema, providers, known_failures, unobserved): "
        "settings for tests that ask for provider_db.",
    )
    config.stash[HOOKS] = Hooks(Run(config))
    config.pluginmanager.register(config.stash[HOOKS], "storeproof-run")


@pytest.hookimpl(wrapper=True, specname="pytest_cmdline_main")
def pytest_cmdline_main_redact(config: pytest.Config) -> Generator[None, int, int]:
    """Only here has pytest closed every file that it writes."""
    try:
        return (yield)
    finally:
        if HOOKS in config.stash:
            config.stash[HOOKS].run.redact_files()
