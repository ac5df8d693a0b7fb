"""Chooses the mode of a pytest process, once, and as early as it can."""

import copy
import gc
import os
import signal
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from storeproof import launch
from storeproof.plugin.mode import MODE, Mode
from storeproof.plugin.paths import Paths
from storeproof.systems import receive_termination


def mode_of(config: pytest.Config, provider: str = "") -> Mode:
    """Gives the process's mode. The first call chooses it, and starts the task of its job."""
    if MODE in config.stash:
        return config.stash[MODE]
    job = channel = None
    # The variable is taken away, so that a pytest that a test starts does not get this job.
    if folder := os.environ.pop(launch.VARIABLE, None):
        from storeproof.launch.protocol import JOB, Channel, Job
        from storeproof.plugin.at_exit import stack_until_exit

        channel = Channel(Path(folder))
        job = channel.get(JOB, Job)
        _obey_the_launcher(config)
        receive_termination(folder)
        if "PYTEST_XDIST_WORKER" not in os.environ:
            stack_until_exit().callback(channel.close)
    if provider:
        with _without_garbage_collection():
            from storeproof.plugin.existing.modes import OneProvider, PartOfRun

        kind = PartOfRun if job and job.is_part else OneProvider
        mode: Mode = kind(config, job, channel, provider)
    else:
        mode = Mode(config, job, channel)
    config.stash[MODE] = mode
    mode.start_task()
    return mode


def provider_in(options: Namespace) -> str:
    """Gives the value of `--storeproof-provider`, or a blank if pytest will only print help."""
    return "" if options.help or options.version else options.storeproof_provider or ""


def before_plugins(config: pytest.Config, args: list[str]) -> None:
    """Starts the mode before pytest imports any other plugin. `storeproof.bootstrap` calls this.

    Where that module was not there to call it, the usual hooks do the same later.
    """
    options = _with_our_options(config.known_args_namespace, list(map(os.fspath, args)))
    if provider_in(options) or launch.VARIABLE in os.environ:
        plugins = [*options.plugins, *os.environ.get("PYTEST_PLUGINS", "").split(",")]
        mode_of(config, provider_in(options)).before_plugins(Paths(config, options), plugins, args)


def _with_our_options(known: Namespace, args: list[str]) -> Namespace:
    """Adds two options that pytest does not know yet, and whose values it has taken for paths."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    for name in "provider", "out":
        parser.add_argument(f"--storeproof-{name}", nargs="?")
    options = parser.parse_known_args(args, copy.copy(known))[0]
    values = options.storeproof_provider, options.storeproof_out
    options.file_or_dir = [path for path in options.file_or_dir or () if path not in values]
    return options


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Keeps the collector from searching what the block imports, now and in all later tests."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
        gc.freeze()
    finally:
        if was_on:
            gc.enable()


def _obey_the_launcher(config: pytest.Config) -> None:
    """Makes the launcher's SIGTERM act as Ctrl-C, unless the process is cleaning up already."""
    from storeproof.plugin.at_exit import stack_until_exit
    from storeproof.providers.lifecycle.startup import interrupt_on_termination

    class OneInterrupt:
        def pytest_keyboard_interrupt(self) -> None:
            signal.signal(signal.SIGTERM, lambda *_: None)

    interrupt_on_termination(stack_until_exit())
    config.pluginmanager.register(OneInterrupt())
