"""Lends the databases and starts the guard before pytest imports any other plugin.

`storeproof.bootstrap` calls this. Where it was not there to, the usual hooks do the same later.
"""

import copy
import os
import sys
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

import pytest

from storeproof.config import load_project
from storeproof.plugin.paths import Paths
from storeproof.plugin.run import APP
from storeproof.problems import StoreproofError


def start(config: pytest.Config, args: list[str]) -> None:
    options = _with_our_options(config.known_args_namespace, args)
    if "storeproof.plugin.mutating" in args:
        from storeproof.plugin.mutating import start_mutating

        start_mutating(config)
    name, paths = options.storeproof_provider, Paths(config, options)
    if name and not (options.help or options.version) and _is_set(name, paths):
        from storeproof.plugin.existing.app import start_app

        if "PYTEST_XDIST_WORKER" not in os.environ:
            paths.set_aside_old_report()
        app = config.stash[APP] = start_app(config, paths, name)
        plugins = [*options.plugins, *os.environ.get("PYTEST_PLUGINS", "").split(",")]
        if any(_is_the_projects(plugin.strip(), app.project.root) for plugin in plugins):
            app.call_hook()


def _with_our_options(known: Namespace, args: list[str]) -> Namespace:
    """pytest does not know them yet, and so has taken their values for paths."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    for name in "provider", "out":
        parser.add_argument(f"--storeproof-{name}", nargs="?")
    options = parser.parse_known_args(args, copy.copy(known))[0]
    values = options.storeproof_provider, options.storeproof_out
    options.file_or_dir = [path for path in options.file_or_dir or () if path not in values]
    return options


def _is_set(name: str, paths: Paths) -> bool:
    """A plugin such as pytest-env may yet set the variable. Any error is reported later."""
    from storeproof.providers.registry import resolve

    try:
        entry = resolve(load_project(paths.project).config, os.environ).entries.get(name)
    except StoreproofError:
        return False
    return entry is not None and entry.status != "unset"


def _is_the_projects(plugin: str, root: Path) -> bool:
    """Only such a plugin imports the application, and so needs the `hook` called before it."""
    package = plugin.partition(".")[0]
    if not package.isidentifier() or package in sys.modules or not (spec := find_spec(package)):
        return False
    home = Path(spec.origin or next(iter(spec.submodule_search_locations or [""])))
    return home.is_relative_to(root) and "site-packages" not in home.parts
