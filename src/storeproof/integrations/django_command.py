"""Django: runs a project's own test command, with pytest's session in place of unittest's run.

A `TEST_RUNNER` or a runtests.py may prepare its tests anywhere: in a constructor, in a method that
it overrides, or in a `with` block around the whole run. So the command itself runs. It loads the
settings, finds the tests, migrates and checks. When it gives its suite to unittest, the session
runs instead, and when that returns, the command goes on to clean up.
"""

import os
import runpy
import sys
import unittest
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

import pytest
from wrapt import register_post_import_hook

from storeproof.problems import StoreproofError


class Command:
    """One run of `manage.py test`, or of a script that does its work."""

    def __init__(self, argv: list[str], folder: Path) -> None:
        """`argv` starts with the script. If there is no such file, Django's own command runs."""
        self.argv = argv
        self.folder = folder
        self.uses_databases = True
        self.migrates = True
        self.tests: list[unittest.TestCase] | None = None
        """The tests in their order, or None if the command leaves it to pytest to find them."""
        self.pytest_arguments: list[str] = []
        self.loaded_from: dict[int, ModuleType] = {}
        """The module in which the loader found each test, by the test's `id()`."""
        self.warning_filters: list[Any] = []
        self.failed_checks = ""
        self.migration_error: Exception | None = None
        self.has_handed_over = False
        self._set_up_databases: Callable[..., object] | None = None
        self._aliases: set[str] = set()
        self._serialized: set[str] = set()
        self._patches = ExitStack()
        self._is_patched = False

    def run(self, session: Callable[[], None]) -> None:
        """Runs the command, which calls `session` once, unless it fails first."""
        self._session, self._start = session, Path.cwd()
        self._filters = list(warnings.filters)
        register_post_import_hook(self._watch_runners, "django.test.runner")
        with chdir(self.folder), self._patches:
            self._patch()
            if os.path.isfile(self.argv[0]):
                sys.path.insert(0, os.path.dirname(self.argv[0]))
                with self._until_exit():
                    runpy.run_path(self.argv[0], run_name="__main__")
                if self.has_handed_over:
                    return
                self._require_settings()
            with self._until_exit():
                management = import_module("django.core.management")
                management.execute_from_command_line([self.argv[0], "test"])

    def set_up_databases(self, aliases: set[str], are_empty: bool) -> None:
        """Migrates what the command did not: other tests' aliases, or all after a rebuild."""
        if not are_empty and aliases <= self._aliases:
            return
        options = {"aliases": self._aliases | aliases, "serialized_aliases": self._serialized}
        if self._set_up_databases and (are_empty or not self._aliases):
            self._set_up_databases(**options)
        else:
            import_module("django.test.utils").setup_databases(0, False, **options)
        self._aliases |= aliases

    @contextmanager
    def _until_exit(self) -> Iterator[None]:
        """Lets the command exit. After the session, pytest's exit code is the one that counts."""
        try:
            yield
        except SystemExit as ending:
            if ending.code and not self.has_handed_over:
                raise

    def _require_settings(self) -> None:
        conf = sys.modules.get("django.conf")
        if not (conf and conf.settings.configured) and not os.getenv("DJANGO_SETTINGS_MODULE"):
            raise StoreproofError(
                "bad-config",
                f"{Path(self.argv[0]).name} ended, and had neither run tests nor given Django "
                "its settings in its own process.",
                "Set `django` in [tool.storeproof.app] to the settings module.",
            )

    def _patch(self) -> None:
        load = unittest.TestLoader.loadTestsFromModule

        def load_from_module(loader: Any, module: ModuleType, *args: Any, **kwargs: Any) -> Any:
            suite = load(loader, module, *args, **kwargs)
            for test in _flattened(suite):
                self.loaded_from.setdefault(id(test), module)
            return suite

        def run_with_runner(_: object, suite: unittest.TestSuite) -> unittest.TestResult:
            return run_suite(suite, unittest.TestResult())

        def run_suite(suite: object, result: unittest.TestResult, *_: bool) -> unittest.TestResult:
            self._hand_over(list(_flattened(suite)))
            return result

        def run_pytest(args: Iterable[object] | None = None, plugins: object = None) -> int:
            self.pytest_arguments = [str(argument) for argument in args or ()]
            self._hand_over(None)
            return 0

        for owner, name, replacement in (
            (unittest.TestLoader, "loadTestsFromModule", load_from_module),
            (unittest.TextTestRunner, "run", run_with_runner),
            (unittest.TestSuite, "run", run_suite),  # For a runner with a report of its own.
            (unittest, "installHandler", lambda: None),  # It would take Ctrl-C from pytest.
            (pytest, "main", run_pytest),
        ):
            self._patches.enter_context(patch.object(owner, name, replacement))
        self._is_patched = True

    def _hand_over(self, tests: list[unittest.TestCase] | None) -> None:
        if self.has_handed_over:
            raise StoreproofError(
                "bad-config",
                f"{Path(self.argv[0]).name} starts a second run of tests, which did not run.",
                "Give `django` in [tool.storeproof.app] the arguments that choose one run.",
            )
        self.has_handed_over, self.tests, self._is_patched = True, tests, False
        self.warning_filters = [one for one in warnings.filters if one not in self._filters]
        self.folder = Path.cwd()
        self._patches.close()
        with chdir(self._start):
            self._session()
        self._patch()

    def _watch_runners(self, module: Any) -> None:
        construct = module.DiscoverRunner.__init__

        def construct_and_adapt(runner: Any, *args: Any, **kwargs: Any) -> None:
            construct(runner, *args, **kwargs)
            if self._is_patched:
                self._adapt(runner)

        module.DiscoverRunner.__init__ = construct_and_adapt

    def _adapt(self, runner: Any) -> None:
        """Wraps the methods on the instance, so that those of a subclass run inside."""
        build, set_up, check = runner.build_suite, runner.setup_databases, runner.run_checks
        self._set_up_databases = set_up

        def build_suite(*args: Any, **kwargs: Any) -> Any:
            runner.parallel = runner.verbosity = 0  # Both are pytest's business now.
            return build(*args, **kwargs)

        def setup_databases(**options: Any) -> object:
            connections = import_module("django.db").connections
            aliases = options.get("aliases")
            self._aliases = set(connections if aliases is None else aliases)
            self._serialized = set(options.get("serialized_aliases") or ())
            for alias in () if self.migrates else connections:
                connections.settings[alias]["TEST"]["MIGRATE"] = False
            try:
                return set_up(**options) if self.uses_databases else []
            except Exception as error:
                self.migration_error = error
                raise

        def run_checks(*args: Any, **kwargs: Any) -> None:
            try:
                if self.uses_databases:
                    check(*args, **kwargs)
            except import_module("django.core.management.base").SystemCheckError as error:
                self.failed_checks = str(error)

        runner.build_suite, runner.setup_databases = build_suite, setup_databases
        runner.run_checks = run_checks
        if not self.uses_databases:
            runner.teardown_databases = lambda *_, **__: None


def _flattened(suite: Any) -> Iterator[unittest.TestCase]:
    if isinstance(suite, unittest.TestCase):
        yield suite
    elif isinstance(suite, Iterable) and not isinstance(suite, str):
        for part in suite:
            yield from _flattened(part)
