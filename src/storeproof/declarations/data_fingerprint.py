"""A hash of the statements that give a test its data, such as a class's list of cases.

It reads source and not values, which may hold the time, a path or a variable of the environment.
"""

import ast
import inspect
import sys
from enum import EnumType
from functools import cached_property
from typing import Any

from storeproof.declarations.fingerprint import hash_of, shape_of
from storeproof.declarations.source import Function, definition, function_of, statements_of
from storeproof.declarations.suite import Suite

Globals = dict[str, Any]


def data_fingerprint(test: object, owner: type | None = None) -> str:
    """Hashes the data that a test names. It is blank for a test that names none."""
    reader = _Reader(owner)
    if (function := function_of(test)) and (node := definition(function)):
        reader.follow(node, function.__globals__, function.__qualname__.rpartition(".")[0])
        reader.follow_fixtures(node, set())
    return hash_of(reader.shapes.values()) if reader.shapes else ""


class _Reader:
    def __init__(self, owner: type | None) -> None:
        self.shapes: dict[ast.AST, str] = {}
        self._owner = owner

    def follow(self, node: ast.AST, module: Globals, holder: str) -> None:
        """Adds what the code names. `holder` is the qualified name of the class that it is in."""
        for inner in ast.walk(node):
            match inner:
                case ast.Attribute(value=subject, attr=name) | ast.Call(
                    ast.Name("getattr"), [subject, ast.Constant(str(name)), *_]
                ):
                    if cls := self._class_named(subject, module):
                        self._attribute(cls, name, module)
                case ast.Name(id=name, ctx=ast.Load()):
                    self._name(name, module, holder)

    def follow_fixtures(self, node: Function, seen: set[str]) -> None:
        """Adds the settings that its class's fixtures read, such as a search's bound.

        The fixtures' own code is wiring, which changes as coverage is added.
        """
        for name in {one.arg for one in ast.walk(node.args) if isinstance(one, ast.arg)} - seen:
            seen.add(name)
            fixture = function_of(inspect.getattr_static(self._owner, name, None))
            if not (self._owner and fixture and (written := definition(fixture))):
                continue
            self.follow_fixtures(written, seen)
            for inner in ast.walk(written):
                match inner:
                    case ast.Attribute(ast.Name("self"), attr):
                        if not callable(getattr(self._owner, attr, None)):
                            self._attribute(self._owner, attr, fixture.__globals__)

    def _add(self, node: ast.AST, module: Globals, holder: str) -> None:
        if node not in self.shapes:
            self.shapes[node] = shape_of(node)
            self.follow(node, module, holder)

    def _class_named(self, node: ast.expr, module: Globals) -> type | None:
        match node:
            case (
                ast.Name("self" | "cls")
                | ast.Attribute(attr="__class__" | "cls" | "instance")
                | ast.Call(ast.Name("type" | "super"))
            ):
                return self._owner
            case ast.Name(name):
                found = module.get(name)
            case ast.Attribute(subject, name) if outer := self._class_named(subject, module):
                found = inspect.getattr_static(outer, name, None)
            case _:
                return None
        if not issubclass(type(found), type):
            return None
        assert isinstance(found, type)
        return found if self._is_base(found) or found.__module__ == module["__name__"] else None

    def _is_base(self, cls: type) -> bool:
        return self._owner is not None and cls in self._owner.__mro__

    def _attribute(self, cls: type, name: str, module: Globals) -> None:
        # An enrolment's wiring changes as coverage is added, which is no edit of a clause.
        if name == "create" or name in vars(Suite):
            return
        for base in cls.__mro__[:-1]:
            its = vars(sys.modules[base.__module__]) if base.__module__ in sys.modules else module
            file, holder = _file(its), base.__qualname__
            for statement in statements_of(file, "", f"{holder}.{name}"):
                self._add(statement, its, "")
            if name in vars(base):
                for statement in statements_of(file, holder, name):
                    self._add(statement, its, holder)
                # Another class's methods are the application's.
                if self._is_base(cls):
                    self._helper(vars(base)[name], module)
                return

    def _name(self, name: str, module: Globals, holder: str) -> None:
        file, value = _file(module), module.get(name)
        for statement in statements_of(file, holder, name) if holder else ():
            self._add(statement, module, holder)
        statements = statements_of(file, "", name)
        if _is_data(value, module) or all(map(_is_literal, statements)):
            for statement in statements:
                self._add(statement, module, "")
        if function_of(value) and inspect.isroutine(value):
            self._helper(value, module)
        elif type(value) is EnumType and value.__module__ == module["__name__"]:
            for member in getattr(value, "__members__", ()):
                self._attribute(value, member, module)

    def _helper(self, value: object, module: Globals) -> None:
        if isinstance(value, property | cached_property):
            value = value.fget if isinstance(value, property) else value.func
        function = function_of(value)
        if function and function.__globals__ is module and (node := definition(function)):
            self._add(node, module, function.__qualname__.rpartition(".")[0])


def _file(module: Globals) -> str:
    return module.get("__file__") or ""


def _is_data(value: object, module: Globals) -> bool:
    """Says whether a value is a test's data.

    What a library builds, such as a Table or an engine, belongs to the application.
    """
    homes = [cls.__module__ for cls in type(value).__mro__[:-1]] or ["builtins"]
    is_standard = homes[0].partition(".")[0] in sys.stdlib_module_names
    return is_standard or homes[0] == module["__name__"] or "builtins" in homes


def _is_literal(statement: ast.stmt) -> bool:
    """Whether it reads no variable, apart from the names of what it calls."""
    nodes = list(ast.walk(getattr(statement, "value", None) or statement))
    callees = {part for node in nodes if isinstance(node, ast.Call) for part in ast.walk(node.func)}
    return not any(isinstance(node, ast.Name) and node not in callees for node in nodes)
