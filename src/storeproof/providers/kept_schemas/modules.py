"""Decides which of the project's loaded modules a build depends on.

Everything that the project imported as it started counts, since any of it may patch anything. A
module that only tests imported counts if the build touches it, or if a module that counts imports
it. So an edit to a test, or to code that only tests load, keeps the schema.
"""

import ast
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

from storeproof.observe.callers import frames
from storeproof.providers.kept_schemas.inputs import is_library


def loaded_files() -> dict[str, str]:
    """Gives the file of each loaded module. It wakes no module that loads itself lazily."""
    modules = [(n, m) for n, m in list(sys.modules.items()) if issubclass(type(m), ModuleType)]
    files = {n: ModuleType.__getattribute__(m, "__dict__").get("__file__") for n, m in modules}
    return {name: file for name, file in files.items() if isinstance(file, str)}


def project_files() -> dict[str, str]:
    return {name: file for name, file in loaded_files().items() if not is_library(file)}


def setting_up_tests(modules: dict[str, str]) -> set[str]:
    """Picks those that usually set tests up: conftests, packages, and the build's callers."""
    found = {
        name
        for name, file in modules.items()
        if file.endswith("conftest.py") or (file.endswith("__init__.py") and _has_code(file))
    }
    found |= {frame.f_globals.get("__name__", "") for frame in frames()}
    return found.intersection(modules)


@contextmanager
def noting_use(names: Iterable[str], used: set[str]) -> Iterator[None]:
    """Adds to `used` each of these modules that is read from, or imported in whatever way."""
    watched: dict[int, tuple[str, ModuleType]] = {}

    class Watched(ModuleType):
        def __getattribute__(self, attribute: str) -> Any:
            used.add(watched[id(self)][0])
            return super().__getattribute__(attribute)

    for name in names:
        if type(module := sys.modules[name]) is ModuleType:
            watched[id(module)] = name, module
            module.__class__ = Watched
        else:
            used.add(name)
    try:
        yield
    finally:
        for _, module in watched.values():
            module.__class__ = ModuleType


def with_imports(roots: Iterable[str], among: dict[str, str]) -> set[str]:
    """Gives the roots and all that they import, as far as each is `among` those modules."""
    found: set[str] = set()
    waiting = list(roots)
    while waiting:
        if (name := waiting.pop()) in among and name not in found:
            found.add(name)
            waiting += [name.rpartition(".")[0], *_imports_of(name, among)]
    return found


def _imports_of(name: str, among: dict[str, str]) -> Iterator[str]:
    try:
        tree = ast.parse(Path(among[name]).read_bytes())
    except (OSError, SyntaxError, ValueError):
        yield from among  # What has no source may import anything.
        return
    package = name if among[name].endswith("__init__.py") else name.rpartition(".")[0]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                source = resolve_name("." * node.level + (node.module or ""), package)
                yield from (source, *(f"{source}.{alias.name}" for alias in node.names))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value  # As in `pytest_plugins`, or for `import_module`.


def _has_code(file: str) -> bool:
    with suppress(OSError):
        return bool(Path(file).read_bytes().strip())
    return True
