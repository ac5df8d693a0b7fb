"""Finds every implementation of the suites' contracts in the packages that `scan` names."""

import inspect
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType

from storeproof.coverage_gate.record import Implementation
from storeproof.declarations.handles import class_name
from storeproof.problems import Problem, problem


def scan(
    packages: Iterable[str], exempt: Mapping[str, str], contracts: Callable[[], Mapping[type, str]]
) -> tuple[list[Implementation], list[Problem]]:
    """Finds the contracts' implementations in the packages.

    `contracts` maps each to its suite's name. It is asked last, as imports may add suites.
    """
    modules: dict[str, ModuleType] = {}
    broken: dict[str, BaseException] = {}
    for package in packages:
        _import_all(package, modules, broken)
    classes = {cls for module in modules.values() for cls in _classes(module, module.__name__)}
    found = sorted(
        Implementation(class_name(cls), class_name(contract), suite)
        for contract, suite in contracts().items()
        for cls in classes
        if _implements(cls, contract)
    )

    def is_exempt(name: str) -> bool:
        return any(_within(name, excused) for excused in exempt)

    problems = [
        problem(
            "scan-import-failed",
            f"{name} cannot be imported, so it cannot be searched: {type(error).__name__}: {error}",
            "Fix the import or the name in `scan`, or give the module a reason under `exempt`.",
        )
        for name, error in broken.items()
        if not is_exempt(name)
    ]
    # Against the modules too: one that is exempt for an optional import may import well today.
    present = [*modules, *broken, *(implementation.name for implementation in found)]
    problems += [
        problem(
            "stale-exemption",
            f"`exempt` names {excused}, which is no implementation or module that `scan` finds.",
            "Remove it, or correct it to the dotted name of the class where it is defined.",
        )
        for excused in exempt
        if excused not in present and not any(_within(excused, name) for name in broken)
    ]
    return [one for one in found if not is_exempt(one.name)], problems


def _within(name: str, parent: str) -> bool:
    return name == parent or name.startswith(f"{parent}.")


def _import_all(
    name: str, modules: dict[str, ModuleType], broken: dict[str, BaseException]
) -> None:
    if name in modules:
        return
    try:
        modules[name] = import_module(name)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # A module may call sys.exit or pytest.importorskip.
        broken[name] = error
        return
    folders = list(getattr(modules[name], "__path__", []))
    children = {child.name for child in pkgutil.iter_modules(folders)}
    # pkgutil leaves out folders that have no __init__.py, which import all the same.
    children |= {
        child.name
        for folder in map(Path, folders)
        for child in folder.glob("*/")
        if child.name.isidentifier() and any(child.rglob("*.py"))
    }
    # Importing __main__ would run the program.
    for child in sorted(children - {"__main__"}):
        _import_all(f"{name}.{child}", modules, broken)


def _classes(holder: ModuleType | type, module: str) -> Iterator[type]:
    inside = f"{holder.__qualname__}." if isinstance(holder, type) else ""
    for value in list(vars(holder).values()):
        if issubclass(type(value), type) and value.__module__ == module:
            if value.__qualname__.startswith(inside):
                yield value
                yield from _classes(value, module)


def _is_protocol(cls: type) -> bool:
    return bool(vars(cls).get("_is_protocol"))


def _implements(cls: type, contract: type) -> bool:
    if cls is contract or inspect.isabstract(cls) or _is_protocol(cls):
        return False
    if not _is_protocol(contract):
        return issubclass(cls, contract)
    if contract in cls.__mro__:
        return True
    methods = {
        name: method
        for base in reversed(contract.__mro__)
        if _is_protocol(base) and base.__module__ not in ("typing", "typing_extensions")
        for name, method in vars(base).items()
        if inspect.isfunction(method)
        and name not in ("__init__", "__subclasshook__", "__annotate_func__")
    }
    return bool(methods) and all(_fits(cls, name, method) for name, method in methods.items())


def _fits(cls: type, name: str, promised: Callable[..., object]) -> bool:
    """Whether the class has the method, with room for the arguments that the contract requires."""
    if not any(name in vars(base) for base in cls.__mro__):
        return False
    method = inspect.getattr_static(cls, name)
    if not inspect.isfunction(method):
        return method is not None
    required = [
        parameter
        for parameter in inspect.signature(promised).parameters.values()
        if parameter.default is parameter.empty
        and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
    ]
    try:
        inspect.signature(method).bind_partial(*required)
    except TypeError:
        return False
    return True
