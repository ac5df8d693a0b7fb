"""Finds the variables on which a project's code chooses a backend, such as `DB=postgres`."""

import ast
import re
from collections.abc import Iterable, Iterator

from storeproof.adoption.sources import Sources
from storeproof.adoption.variables import (
    READS_ENVIRONMENT,
    Read,
    fields_of,
    is_address,
    part_of_address,
    read_by,
    text_of,
)

_NAMES = {
    "postgres": r"postgres\w*|pg(sql)?|psql|postgis",
    "mysql": "mysql",
    "mariadb": "mariadb",
    "sqlserver": "mssql|sqlserver",
    "oracle": "oracle",
    "sqlite": "sqlite3?|spatialite",
}
_DJANGO = "django.db.backends."
_ENGINES = {"sqlite": "sqlite3", "postgres": "postgresql", "mysql": "mysql", "oracle": "oracle"}
_Choice = tuple[str, str, str]
"""A variable, a provider, and the value that chooses it."""


def find_selectors(sources: Sources) -> dict[str, dict[str, str]]:
    """Gives each variable's value by provider."""
    found: dict[str, dict[str, str]] = {}
    for _, tree in sources.trees(READS_ENVIRONMENT):
        for name, provider, value in _File(tree).choices():
            if not is_address(name):
                found.setdefault(name, {}).setdefault(provider, value)
    for values in found.values():
        if "mysql" in values:
            values.setdefault("mariadb", values["mysql"])
    return found


class _File:
    def __init__(self, tree: ast.Module) -> None:
        self._nodes = list(ast.walk(tree))
        self._reads: dict[str, Read] = {}
        """The names that hold a variable's value."""
        self._tables: dict[str, ast.Dict] = {}
        for node in self._nodes:
            match node:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                    if isinstance(value, ast.Dict):
                        self._tables[name] = value
                    elif value and (read := self._read(value)):
                        self._reads[name] = read
                case ast.ClassDef():
                    self._reads.update(fields_of(node))

    def choices(self) -> Iterator[_Choice]:
        for node in self._nodes:
            match node:
                case ast.If(test, body, otherwise):
                    yield from self._branches(test, body, otherwise)
                case ast.IfExp(test, body, otherwise):
                    yield from self._branches(test, [body], [otherwise])
                case ast.Match(subject, cases) if read := self._read(subject):
                    yield from _by_name(read, _texts(case.pattern for case in cases))
                case ast.Subscript(table, key) | ast.Call(ast.Attribute(table, "get"), [key, *_]):
                    known = self._tables.get(table.id) if isinstance(table, ast.Name) else table
                    if isinstance(known, ast.Dict) and (read := self._read(key)):
                        yield from _by_name(read, _texts(filter(None, known.keys)))
                case ast.Dict(keys, values):
                    for name, value in zip(keys, values, strict=True):
                        yield from self._engine(value) if text_of(name) == "ENGINE" else ()

    def _branches(
        self, test: ast.expr, body: Iterable[ast.AST], otherwise: Iterable[ast.AST]
    ) -> Iterator[_Choice]:
        match test:
            case ast.BoolOp(ast.Or(), tests):
                for one in tests:
                    yield from self._branches(one, body, [])
            case ast.UnaryOp(ast.Not(), inner):
                yield from self._branches(inner, otherwise, body)
            case ast.Compare(left, [ast.NotEq() | ast.NotIn()], right):
                yield from self._branches(ast.Compare(left, [ast.Eq()], right), otherwise, body)
            case ast.Compare(left, [ast.Eq() | ast.In()], [right]) if not read_by(test):
                if read := self._read(left) or self._read(right):
                    values = _texts([right if self._read(left) else left])
                    yield from _by_name(read, values)
                    if values and (provider := _provider_of(body)):
                        yield read.name, provider, _literal(values[0])
                        if _provider_of(otherwise) == "sqlite" and read.default != values[0]:
                            yield read.name, "sqlite", _literal(read.default or "")
            case ast.Call(ast.Attribute(owner, "startswith"), given) if read := self._read(owner):
                yield from _by_name(read, _texts(given))
            case _ if (read := self._read(test)) and (provider := _provider_of(body)):
                part = part_of_address(read.name) if provider != "sqlite" else ""
                yield read.name, provider, part or "true"

    def _engine(self, value: ast.expr) -> Iterator[_Choice]:
        """Gives the values of a variable that holds Django's ENGINE, or the end of it."""
        is_whole = self._read(value) is not None
        if is_whole or _DJANGO in _texts([value]) or f"{_DJANGO}%s" in _texts([value]):
            for read in filter(None, map(self._read, ast.walk(value))):
                for provider, engine in _ENGINES.items():
                    engine = f"{_DJANGO}{engine}" if is_whole else engine
                    is_own = provider == _provider_named((read.default or "").rpartition(".")[2])
                    yield read.name, provider, (read.default or "") if is_own else engine

    def _read(self, node: ast.AST) -> Read | None:
        """Gives the variable whose value the expression has, perhaps tidied."""
        match node:
            case ast.Name(name) | ast.Attribute(_, name):
                return self._reads.get(name)
            case ast.Call(ast.Attribute(inner, "lower" | "strip" | "casefold"), []):
                return self._read(inner)
            case ast.Call(ast.Name("bool" | "str"), [inner]) | ast.NamedExpr(_, inner):
                return self._read(inner)
            case ast.Compare(inner, [ast.IsNot()], [ast.Constant(None)]):
                return self._read(inner)
        return read_by(node)


def _by_name(read: Read, values: list[str]) -> Iterator[_Choice]:
    """Gives the values that name a product. The default is among them, once another is."""
    named = [(provider, value) for value in values if (provider := _provider_named(value))]
    if named and (provider := _provider_named(read.default or "")):
        named.append((provider, read.default or ""))
    yield from ((read.name, provider, value) for provider, value in named)


def _provider_named(value: str) -> str:
    name = value.removeprefix(_DJANGO).lower()
    return next((provider for provider, names in _NAMES.items() if re.fullmatch(names, name)), "")


def _provider_of(nodes: Iterable[ast.AST]) -> str:
    """Gives the provider whose Django engine or URL these statements hold, if it is only one."""
    pattern = re.compile(r"[\w.]*db\.backends\.(\w+)|(\w+)(?:\+\w+)?://.*")
    found = (pattern.fullmatch(text) for text in _texts(nodes))
    providers = {_provider_named(one[1] or one[2]) for one in found if one} - {""}
    return providers.pop() if len(providers) == 1 else ""


def _texts(nodes: Iterable[ast.AST]) -> list[str]:
    inner = (one for node in nodes for one in ast.walk(node))
    return [n.value for n in inner if isinstance(n, ast.Constant) and isinstance(n.value, str)]


def _literal(text: str) -> str:
    """Doubles the braces, which `env` would take for placeholders."""
    return text.replace("{", "{{").replace("}", "}}")
