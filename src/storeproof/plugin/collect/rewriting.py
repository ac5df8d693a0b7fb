"""Assertion diffs for suites that live outside test modules."""

import inspect
import linecache
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType

import pytest

from storeproof.declarations.source import function_of
from storeproof.plugin.pytest_private import compile_with_rewritten_asserts, has_rewritten_asserts


def rewrite_asserts(cls: type, config: pytest.Config) -> None:
    """Gives assertion diffs to the modules that a class's clauses come from.

    pytest rewrites a module as it is imported, and only if told beforehand. A suite is known to be
    one only afterwards, so its functions get the rewritten code in place.
    """
    if config.getoption("assertmode") != "rewrite":
        return
    for base in cls.__mro__:
        module = sys.modules.get(base.__module__)
        if module and not has_rewritten_asserts(module) and _has_tests(base):
            _rewrite(module, config)


def _has_tests(cls: type) -> bool:
    return any(name.startswith("test") for name in vars(cls))


def _rewrite(module: ModuleType, config: pytest.Config) -> None:
    file = getattr(module, "__file__", None) or ""
    source = "".join(linecache.getlines(file, vars(module)))
    compiled = compile_with_rewritten_asserts(module, source, file, config)
    codes = {(code.co_qualname, code.co_firstlineno): code for code in _codes(compiled)}
    for function in _functions(module):
        old = function.__code__
        new = codes.get((old.co_qualname, old.co_firstlineno))
        if new and old.co_filename == file and new.co_freevars == old.co_freevars:
            function.__code__ = new


def _codes(code: CodeType) -> Iterator[CodeType]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner
            yield from _codes(inner)


def _functions(module: ModuleType) -> Iterator[FunctionType]:
    for value in list(vars(module).values()):
        is_class = issubclass(type(value), type)
        for member in vars(value).values() if is_class else [value]:
            if inspect.isroutine(member) and (function := function_of(member)):
                yield function
