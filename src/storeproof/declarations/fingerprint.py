"""A hash of a test's code that ignores comments, docstrings, layout and the Python version."""

import ast
import hashlib
import inspect
from collections.abc import Iterable, Iterator

from storeproof.declarations.source import Function, constants_of, definition, function_of

# Spelling, not behaviour: a u"" prefix, and annotations.
_IGNORED = {"kind", "type_comment", "annotation", "returns", "ctx"}


def fingerprint(test: object, owner: type | None = None) -> str:
    """Covers the test, and the functions, methods and plain constants of its module that it names.

    Those count because emptying a helper, or a list of cases, weakens a test as much as an edit.
    Stored baselines hold this hash, so what it covers is fixed. `data_fingerprint` has the rest.
    """
    pending, shapes = [test], {}
    while pending:
        function = function_of(pending.pop())
        node = definition(function) if function else None
        if function is None or node is None or function.__qualname__ in shapes:
            continue
        shapes[function.__qualname__] = shape_of(node)
        file = function.__code__.co_filename
        for name, on_self in _names(node):
            value = getattr(owner, name, None) if on_self else function.__globals__.get(name)
            if helper := function_of(value):
                if helper.__code__.co_filename == file and not _is_wiring(name, value, on_self):
                    pending.append(helper)
            elif not on_self and name in constants_of(file):
                shapes[name] = shape_of(constants_of(file)[name])
    return hash_of(shapes.values()) if shapes else "no-source"


def hash_of(shapes: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(shapes)).encode()).hexdigest()[:12]


def _is_wiring(name: str, value: object, on_self: bool) -> bool:
    """Says whether a name is wiring, which no fingerprint covers.

    An enrolment's `create` is not the clause's code, nor is a fixture named as an argument.
    """
    return name == "create" if on_self else not inspect.isroutine(value)


def _names(node: Function) -> Iterator[tuple[str, bool]]:
    for inner in ast.walk(node):
        match inner:
            case ast.Attribute(value=ast.Name(id="self" | "cls"), attr=name):
                yield name, True
            case ast.Name(id=name):
                yield name, False


def shape_of(node: object) -> str:
    """Writes a syntax tree as text.

    Unlike `ast.dump`, it leaves out empty fields, which new versions of Python add.
    """
    match node:
        case list():
            return f"[{','.join(shape_of(item) for item in node if not _says_nothing(item))}]"
        case ast.Constant(value=value):
            return ascii(value)
        case ast.JoinedStr(values=parts):
            # Versions differ on where they cut an f-string's text, and on empty pieces of it.
            return "f:" + "".join(
                ascii(part.value)[1:-1] if isinstance(part, ast.Constant) else shape_of(part)
                for part in parts
            )
        case ast.AST():
            fields = (
                f"{name}={shape_of(value)}"
                for name, value in sorted(ast.iter_fields(node), key=lambda field: field[0])
                if name not in _IGNORED and value is not None and value != []
            )
            return f"{type(node).__name__}({','.join(fields)})"
    return ascii(node)


def _says_nothing(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
