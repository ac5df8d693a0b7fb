"""Finds test files that hold tests of ours and gave none. They cannot be imported, only read."""

import ast
import os
from collections import defaultdict
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path

import pytest

from storeproof import pyproject
from storeproof.plugin.pytest_private import autouse_names, fixture_definitions
from storeproof.plugin.run import Run


def skipped_files(run: Run, every_test: bool) -> Iterator[tuple[Path, pytest.CollectReport]]:
    """Yields the files that failed or were skipped whole. With `every_test`, any test is ours."""
    for collector, report in run.failed_collectors:
        path = collector.path
        for file in _test_files(path, run.config) if path.is_dir() else [path]:
            if every_test or _has_our_tests(file, collector, run):
                yield file, report


def unselected_files(run: Run, session: pytest.Session, every_test: bool) -> Iterator[Path]:
    """Yields the test files that the paths or options of this run leave out."""
    config = run.config
    narrowed = ("lf", "ignore", "ignore_glob")
    if not any(config.getoption(option, None) for option in narrowed):
        from_root = config.invocation_params.dir == config.rootpath
        if from_root and config.args_source != pytest.Config.ArgsSource.ARGS:
            return
    project = run.paths.project
    roots = [path for glob in config.getini("testpaths") for path in config.rootpath.glob(glob)]
    roots = roots or [config.rootpath]
    if not config.rootpath.is_relative_to(project):
        # One package of a larger repository answers only for its own tests.
        roots = [root for root in roots if root.is_relative_to(project)] or [project]
    folders = {c.path: c for c in run.opened if isinstance(c, pytest.Directory)}
    collected = {
        file.resolve() for file in (*run.modules, *(c.path for c, _ in run.failed_collectors))
    }
    for root in roots:
        for file in _test_files(root, config) if root.is_dir() else [root]:
            nearest = next((folders[f] for f in file.parents if f in folders), session)
            if file.resolve() not in collected and (
                _has_tests(file) if every_test else _has_our_tests(file, nearest, run)
            ):
                yield file


def _test_files(root: Path, config: pytest.Config) -> Iterator[Path]:
    def is_foreign(folder: Path) -> bool:
        if any(folder.match(glob) for glob in config.getini("norecursedirs") if glob.strip("./")):
            return True
        is_environment = any(os.path.exists(folder / n) for n in ("pyvenv.cfg", "conda-meta"))
        return is_environment or pyproject.has_table(folder / pyproject.NAME)

    for parent, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if not is_foreign(Path(parent, name)))
        for file in (Path(parent, name) for name in sorted(files) if name.endswith(".py")):
            if any(file.match(glob) for glob in config.getini("python_files")):
                yield file


def _nodes(file: Path) -> Iterator[ast.AST]:
    try:
        return ast.walk(ast.parse(file.read_bytes()))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return iter(())


def _has_tests(file: Path) -> bool:
    kinds = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef
    return any(isinstance(n, kinds) and "test" in n.name.lower() for n in _nodes(file))


def _has_our_tests(file: Path, scope: pytest.Collector, run: Run) -> bool:
    asked: set[str] = set()
    for node in _nodes(file):
        match node:
            case ast.Attribute(
                attr="storeproof", value=ast.Attribute(attr="mark") | ast.Name("mark")
            ) if not run.paths.has_app:
                return True
            case ast.ClassDef(bases=[_, *_]) if _looks_enrolled(node):
                return True
            case ast.FunctionDef() | ast.AsyncFunctionDef() if _is_test_or_fixture(node):
                asked.update(_arguments(node))
            case ast.ImportFrom(level=0) if _imports_enrolment(node):
                return True
            case ast.Call(func=ast.Attribute(attr="usefixtures"), args=names):
                asked.update(str(name.value) for name in names if isinstance(name, ast.Constant))
    unloaded: dict[str, list[str]] = defaultdict(list)
    for folder in takewhile(
        lambda folder: not scope.path.parent.is_relative_to(folder), file.parents
    ):
        for node in _nodes(folder / "conftest.py"):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                unloaded[node.name] += _arguments(node)
                if "autouse" in ast.dump(ast.Tuple(node.decorator_list)):
                    asked.add(node.name)
    return _leads_to_our_fixture(asked, scope, unloaded)


def _arguments(node: ast.FunctionDef | ast.AsyncFunctionDef) -> list[str]:
    return [argument.arg for argument in node.args.args + node.args.kwonlyargs]


def _is_test_or_fixture(node: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    return node.name.startswith("test") or "fixture" in ast.dump(ast.Tuple(node.decorator_list))


def _imports_enrolment(node: ast.ImportFrom) -> bool:
    """Says whether it takes an enrolment from another module, whose file is read and not run."""
    names = {alias.name for alias in node.names if alias.name.startswith(("*", "Test"))}
    package, *parts = (node.module or "").split(".")
    try:
        spec = find_spec(package) if names else None
    except (ImportError, ValueError):
        return False
    if spec is None:
        return False
    homes = [Path(folder, *parts) for folder in spec.submodule_search_locations or ()]
    files = [file for home in homes for file in (home.with_suffix(".py"), home / "__init__.py")]
    return any(
        isinstance(found, ast.ClassDef) and names & {"*", found.name} and _looks_enrolled(found)
        for file in files or [Path(spec.origin or "")]
        for found in _nodes(file)
    )


def _looks_enrolled(node: ast.ClassDef) -> bool:
    assigned = {
        name.id
        for line in node.body
        if isinstance(line, ast.Assign | ast.AnnAssign)
        for name in ast.walk(line)
        if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store)
    }
    creates = any(
        isinstance(line, ast.FunctionDef | ast.AsyncFunctionDef)
        and line.name == "create"
        and [argument.arg for argument in line.args.args[1:2]] == ["db"]
        for line in node.body
    )
    named = "providers" in assigned
    return (creates and named) or (
        (creates or named) and "Suite" in ast.dump(ast.Tuple(node.bases))
    )


def _leads_to_our_fixture(
    asked: set[str], scope: pytest.Collector, unloaded: dict[str, list[str]]
) -> bool:
    """Whether one of these fixtures, or an automatic one, leads to ours.

    `unloaded` has the arguments of the fixtures in conftests that pytest had no cause to import.
    """
    pending, seen = [*asked, *autouse_names(scope)], set()
    while pending:
        name = pending.pop()
        if name in ("provider_db", "_storeproof"):
            return True
        if name not in seen:
            seen.add(name)
            found = fixture_definitions(scope, name)
            pending += [argument for definition in found for argument in definition.argnames]
            pending += unloaded.get(name, ())
    return False
