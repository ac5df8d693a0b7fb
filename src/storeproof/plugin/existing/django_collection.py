"""Gives pytest the tests that Django's runner found, under pytest's usual ids and in its order.

The runner's suite decides, so its pattern, labels, tags and each `load_tests` count. Tests that
are written for pytest, such as races, are collected beside them.
"""

import re
import sys
import unittest
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from storeproof.integrations.django_command import Command
from storeproof.plugin.pytest_private import GivenModule, GivenTests
from storeproof.problems import Problem, abbreviate, problem

_FOR_PYTEST = re.compile(
    rb"(?m)^(?:(?:import|from) +(?:pytest|storeproof)\b|(?:async +)?def test\w*\([^)]*\b"
    rb"(?:db|\w+_db|django_\w+|(?:admin_|async_)?client|admin_user|live_server|rf|settings|mocker"
    rb"|mailoutbox|tmp_path|monkeypatch|cap(?:sys|log)|race|interleave|crash|faulty)\b)"
)
_TEST_FUNCTION = re.compile(rb"(?m)^(?:async +)?def test\w*\(\)")
_TEST_CLASS = re.compile(rb"(?m)^class \w+\(.*Test(?s:.*)def test")


@dataclass
class _File:
    module: ModuleType | None
    classes: dict[str, list[unittest.TestCase]] = field(default_factory=lambda: defaultdict(list))
    stand_in: unittest.TestCase | None = None
    """What unittest puts in the suite for a module that fails to load, or skips itself."""


class RunnerCollection:
    def __init__(
        self, command: Command, root: Path, unblock: Callable[[], Callable[[], None]]
    ) -> None:
        """`unblock` lifts pytest-django's block on the database, and gives its undoing."""
        self.files: dict[Path, _File] = {}
        self.unblock = unblock
        self._command = command
        self._root = root
        self._order = {id(test): number for number, test in enumerate(command.tests or ())}
        modules = set(command.loaded_from.values())
        self._loaded = {self._in_project(getattr(one, "__file__", None)) for one in modules}
        """The files whose tests the runner saw, even if its tags then left them all out."""
        self._only_for_pytest: set[Path] = set()
        self._unplaced: list[str] = []
        self._left_out: list[Path] = []
        self._seen: Counter[tuple[Path, str, str]] = Counter()
        for test in command.tests or ():
            self._place(test)

    def _place(self, test: unittest.TestCase) -> None:
        """Files a test under the module that defines its class, or else the one that loaded it."""
        cls, method = type(test), test._testMethodName
        if cls.__module__ == "unittest.loader":
            if path := self._file_named(method):
                self.files.setdefault(path, _File(None)).stand_in = test
            else:
                self._unplaced.append(f"{method} ({getattr(test, '_exception', 'skipped')})")
            return
        own, loader = sys.modules.get(cls.__module__), self._command.loaded_from.get(id(test))
        homes = [own, loader] if getattr(own, cls.__name__, None) is cls else [loader, own]
        for module in filter(None, homes):
            if path := self._in_project(getattr(module, "__file__", None)):
                name = _name_in(module, test)
                self._seen[path, name, method] += 1
                if (count := self._seen[path, name, method]) > 1:
                    name += f"-{count}"
                self.files.setdefault(path, _File(module)).classes[name].append(test)
                return
        self._unplaced.append(test.id())

    def _in_project(self, file: str | Path | None) -> Path | None:
        path = self._command.folder / (file or "")
        for one in path, path.resolve():
            if file and one.is_relative_to(self._root) and ".." not in one.parts:
                return None if "site-packages" in one.relative_to(self._root).parts else one
        return None

    def _file_named(self, module: str) -> Path | None:
        stem = module.replace(".", "/")
        names = f"{stem}/__init__.py", f"{stem}.py"
        files = (self._command.folder / folder / name for folder in sys.path for name in names)
        return self._in_project(next((file for file in files if file.is_file()), None))

    def takes(self, file: Path) -> bool:
        """Whether a whole run collects this file."""
        return file in self.files or not self.files or is_for_pytest(file)

    def problems(self) -> Iterator[Problem]:
        if self._unplaced:
            yield problem(
                "not-collected",
                "Django's runner found tests that are in no file of the project: "
                f"{abbreviate(self._unplaced)}.",
                "Correct the label, or install the project in editable mode: pip install -e .",
            )

    def remarks(self) -> Iterator[str]:
        if names := [file.relative_to(self._root).as_posix() for file in self._left_out]:
            yield (
                f"Django's runner finds no test in {abbreviate(names)}, so none ran. To run them, "
                "name their folder as an argument, or import pytest in a file of test functions."
            )

    @cached_property
    def _folders(self) -> set[Path]:
        return {folder for file in self.files for folder in file.parents}

    def pytest_configure(self, config: pytest.Config) -> None:
        config.option.continue_on_collection_errors = True  # As Django's runner does.
        for test in self._command.tests or ():
            method = getattr(test, test._testMethodName, None)
            for tag in (*(getattr(test, "tags", None) or ()), *getattr(method, "tags", ())):
                if isinstance(tag, str) and tag not in config.getini("markers"):
                    config.addinivalue_line("markers", tag)  # pytest-django makes it a mark.

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        """Allows the database, which `skipUnlessDBFeature` on a class asks as it is collected."""
        block = self.unblock()
        try:
            return (yield)
        finally:
            block()

    def pytest_ignore_collect(self, collection_path: Path, config: pytest.Config) -> bool | None:
        """Enters an app with a name such as `build`, which pytest would pass over."""
        names = config.getini("norecursedirs") if collection_path in self._folders else ()
        return False if any(collection_path.match(name) for name in names) else None

    def pytest_collect_directory(self, path: Path, parent: pytest.Collector) -> pytest.Dir | None:
        """Keeps pytest from importing a package again, perhaps under another name."""
        return pytest.Dir.from_parent(parent, path=path) if path in self._folders else None

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(
        self, file_path: Path, parent: pytest.Collector
    ) -> Generator[None, list[pytest.Collector], list[pytest.Collector]]:
        found = yield
        others = [node for node in found if type(node) is not pytest.Module]
        if file_path in self.files:
            return [_Module.from_parent(parent, path=file_path, collection=self), *others]
        is_matched = len(others) < len(found)
        if not is_matched and not file_path.match("test*.py"):
            return found
        if file_path not in self._loaded and self._is_left_to_pytest(file_path, parent.session):
            if not is_matched and has_tests(file_path):
                return [pytest.Module.from_parent(parent, path=file_path), *others]
            return found
        if is_for_pytest(file_path):
            self._only_for_pytest.add(file_path)
            return found
        may_have_tests = file_path not in self._loaded or _TEST_FUNCTION.search(_read(file_path))
        if may_have_tests and self._in_project(file_path) and has_tests(file_path):
            self._left_out.append(file_path)
        return others

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(
        self, collector: pytest.Collector, name: str, obj: object
    ) -> GivenTests | list[pytest.Item] | None:
        """Makes the runner's classes, and keeps pytest from adding any TestCase of its own."""
        if isinstance(collector, _Module):
            if name in collector.file.classes and obj is collector.file.classes[name]:
                return GivenTests.from_parent(collector, name=name, tests=obj)
            if not collector.is_for_pytest:
                return []
        elif collector.path not in self._only_for_pytest:
            return None
        is_case = isinstance(obj, type) and issubclass(obj, unittest.TestCase)
        return [] if is_case else None

    def _is_left_to_pytest(self, file: Path, session: pytest.Session) -> bool:
        """Whether an argument names the file, or a folder of it in which the runner found none."""
        named = next((one for one in (file, *file.parents) if session.isinitpath(one)), None)
        return named is not None and named not in self._folders

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        last = len(self._order)
        items.sort(key=lambda item: self._order.get(id(getattr(item, "given", None)), last))


class _Module(GivenModule):
    def __init__(self, *, collection: RunnerCollection, **arguments: Any) -> None:
        self.file = collection.files[arguments["path"]]
        self.is_for_pytest = is_for_pytest(arguments["path"])
        self._unblock = collection.unblock
        super().__init__(module=self.file.module, **arguments)

    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        if stand_in := self.file.stand_in:
            if error := getattr(stand_in, "_exception", None):
                raise self.CollectError(str(error))
            why = getattr(stand_in, stand_in._testMethodName).__unittest_skip_why__
            pytest.skip(why, allow_module_level=True)
        yield from super().collect()  # It also registers setUpModule.
        for name, tests in self.file.classes.items():
            made = self.ihook.pytest_pycollect_makeitem(collector=self, name=name, obj=tests)
            yield from made if isinstance(made, list) else [made]

    def setup(self) -> None:
        """Allows the database, which Django's runner keeps only from a `SimpleTestCase`."""
        self.addfinalizer(self._unblock())


def _name_in(module: ModuleType, test: unittest.TestCase) -> str:
    """Names a test's class as the module does. A doctest or a function has only its own id."""
    cls = type(test)
    if getattr(module, cls.__name__, None) is not cls:
        if name := next((name for name, value in vars(module).items() if value is cls), None):
            return name
    return test.id() if cls.__module__ in ("doctest", "unittest.case") else cls.__name__


def is_for_pytest(file: Path) -> bool:
    """Whether it imports pytest or asks for a fixture. Elsewhere `test_x` is a view or a helper."""
    return bool(_FOR_PYTEST.search(_read(file)))


def has_tests(file: Path) -> bool:
    text = _read(file)
    return any(kind.search(text) for kind in (_TEST_CLASS, _TEST_FUNCTION, _FOR_PYTEST))


def _read(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""
