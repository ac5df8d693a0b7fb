"""Reads a test's code as it was written. Each file is parsed once."""

import ast
import inspect
import linecache
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import FunctionType
from typing import NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef
_WRAPPED = ("__func__", "__wrapped__")


def function_of(value: object) -> FunctionType | None:
    """The function that was written, under any decorators."""
    # A lazy object runs the application's code when asked for an attribute, and a proxy may raise.
    if any(inspect.getattr_static(value, name, None) is not None for name in _WRAPPED):
        with suppress(Exception):
            value = getattr(value, "__func__", value)
            value = inspect.unwrap(value) if callable(value) else None
    return value if type(value) is FunctionType else None


def asserts_something(value: object) -> bool:
    function = function_of(value)
    node = definition(function) if function else None
    return node is not None and any(isinstance(inner, ast.Assert) for inner in ast.walk(node))


def is_redefinition(value: object) -> bool:
    """Whether an earlier `def` of the same block has its name, as after a copy and paste."""
    function = function_of(value)
    node = definition(function) if function else None
    return function is not None and node in _module(function.__code__.co_filename).repeats


def definition(function: FunctionType) -> Function | None:
    code = function.__code__
    linecache.lazycache(code.co_filename, function.__globals__)
    return _module(code.co_filename).functions.get(code.co_firstlineno)


def constants_of(file: str) -> dict[str, ast.expr]:
    return _module(file).constants


def statements_of(file: str, holder: str, name: str) -> list[ast.stmt]:
    """Gives the statements that give `name` its value.

    `holder` is a class's qualified name, or else blank.
    """
    return _module(file).statements.get((holder, name), [])


def forget_sources() -> None:
    linecache.checkcache()
    _module.cache_clear()


class _Module(NamedTuple):
    functions: dict[int, Function]
    """By their first line."""
    constants: dict[str, ast.expr]
    repeats: set[Function]
    statements: dict[tuple[str, str], list[ast.stmt]]


@lru_cache(maxsize=64)
def _module(file: str) -> _Module:
    tree = ast.parse("".join(linecache.getlines(file)))
    functions = {
        min(line.lineno for line in [node, *node.decorator_list]): node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    }
    constants = {
        target.id: node.value
        for node in tree.body
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value
        # What a call builds, such as a Table or an engine, belongs to the application.
        if not isinstance(node.value, ast.Call)
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        if isinstance(target, ast.Name)
    }
    statements = defaultdict(list)
    for holder, statement in _statements(tree, ""):
        for name in set(_changed_names(statement)):
            statements[holder, name].append(statement)
    return _Module(functions, constants, set(_repeats(tree)), statements)


def _statements(block: ast.AST, holder: str) -> Iterator[tuple[str, ast.stmt]]:
    """Yields the statements of the module and of every class, each with its holder's name."""
    for node in ast.iter_child_nodes(block):
        if isinstance(node, ast.ClassDef | Function):
            name = f"{holder}.{node.name}".lstrip(".")
            yield from _statements(
                node, name if isinstance(node, ast.ClassDef) else f"{name}.<locals>"
            )
        else:
            if isinstance(block, ast.Module | ast.ClassDef) and isinstance(node, ast.stmt):
                yield holder, node
            if not isinstance(node, ast.expr):
                yield from _statements(node, holder)


def _changed_names(node: ast.AST) -> Iterator[str]:
    """What a statement assigns, deletes or calls a method of. `S.CASES = []` gives `S.CASES`."""
    match node:
        case ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef() | ast.comprehension():
            pass
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=target))):
            yield ast.unparse(target).partition("[")[0]
        case ast.Name(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store() | ast.Del()):
            yield ast.unparse(node)
        case ast.Subscript(ctx=ast.Store() | ast.Del()):
            yield ast.unparse(node).partition("[")[0]
        case _ if not isinstance(node, ast.expr) or isinstance(
            node, ast.Tuple | ast.List | ast.Starred
        ):
            for child in ast.iter_child_nodes(node):
                yield from _changed_names(child)


def _repeats(block: ast.Module | ast.ClassDef) -> Iterator[Function]:
    seen = set()
    for node in block.body:
        if isinstance(node, ast.ClassDef):
            yield from _repeats(node)
        elif isinstance(node, Function):
            if node.name in seen:
                yield node
            seen.add(node.name)
