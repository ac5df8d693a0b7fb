"""Finds the environment variables from which a project may take its database's address."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from storeproof.adoption.guess import LIBPQ, Variable
from storeproof.adoption.sources import Sources, is_test_code

READS_ENVIRONMENT = r"(?i)environ|getenv|\benv\w*[.(]|\bconfig\(|Settings\)"
_READER = re.compile(
    r"(.*\.)?(getenv|environ\.(get|setdefault)|_?(get_?)?env\w*|env\.\w+)|(decouple\.)?config", re.I
)
_OF_A_DATABASE = r"DATABASES?|DB|SQL|SQLALCHEMY|SQLITE|POSTGRES(QL)?|PG|PSQL|MYSQL|MARIADB"
_OF_AN_ADDRESS = r"URLS?|URIS?|DSNS?|CONN|CONNINFO|CONNSTR(ING)?|CONNECTION(_STRING)?"
_OF_SOMETHING_ELSE = (
    r"MONGO\w*|REDIS|SENTRY|INFLUX\w*|DYNAMO\w*|NEO4J|ELASTIC\w*|VECTOR|GRAPH|CLICKHOUSE|GEOIP"
    r"|MAX|AGE|TIMEOUT|RETRY|RETRIES|POOL|LIMIT|ARGS|OPTIONS|FILE|HEALTH"
)
_PARTS = {
    "HOST|HOSTNAME|SERVER": "{host}",
    "PORT": "{port}",
    "USER|USERNAME": "{user}",
    "PASSWORD|PASS|PASSWD|PWD": "{password}",
    "NAME|DB|DATABASE|DBNAME": "{database}",
}
_PRODUCTS = {
    "postgres": "POSTGRES(QL)?|PG|PSQL",
    "mysql": "MYSQL",
    "mariadb": "MARIADB",
    "sqlite": "SQLITE",
    "sqlserver": "MSSQL|SQLSERVER",
    "oracle": "ORACLE",
}
_SQL_URL = re.compile(r"(sqlite|postgres(?:ql)?|mysql|mariadb|mssql|oracle)(?:\+(\w+))?://")
_IN_MEMORY = re.compile(r"sqlite(\+\w+)?://(/:memory:)?")
_SQLITE_FILE = re.compile(r"[^:]*\.(db|sqlite3?)")
_ASYNC_DRIVERS = ("aiosqlite", "asyncpg", "aiomysql", "asyncmy", "psycopg_async", "aioodbc")
_REWRITES_SCHEME = r"""(replace|startswith|sub)\(\s*r?["']\^?postgres(ql)?:|drivername\s*="""
_ASKS_FOR_THE_LENT_ONE = r"def test\w*\([^)]*\b(provider_db|race|interleave|crash|faulty)\b"
_FORMS = ("{url}", "{async_url}", "{plain_url}")


class Read(NamedTuple):
    """One place where the code reads a variable."""

    name: str
    default: str | None = None
    is_required: bool = False
    may_be_blank: bool = False
    """Whether an `or` follows it, so that a blank is the same as no value."""


def read_by(node: ast.AST) -> Read | None:
    """Gives the variable that this very expression reads, if any."""
    match node:
        case ast.Call(func, [ast.Constant(str(name)), *rest], keywords) if _is_variable(name):
            if _READER.fullmatch(ast.unparse(func)):
                given = [*rest[:1], *(one.value for one in keywords if one.arg == "default")]
                is_required = not given and not ast.unparse(func).endswith(("get", "getenv"))
                return Read(name, text_of(given[0]) if given else None, is_required)
        case ast.Subscript(owner, ast.Constant(str(name)), ast.Load()) if _is_variable(name):
            if ast.unparse(owner).endswith("environ"):
                return Read(name, is_required=True)
        case ast.Compare(ast.Constant(str(name)), [ast.In()], [owner]) if _is_variable(name):
            if ast.unparse(owner).endswith("environ"):
                return Read(name)
        case ast.BoolOp(ast.Or(), [first, second, *_]) if found := read_by(first):
            return Read(found.name, text_of(second), may_be_blank=True)
    return None


def text_of(node: ast.AST | None) -> str | None:
    """Gives a string's text. Of one that is put together, it gives the constant start."""
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr([first, _, *_]) | ast.BinOp(first, ast.Add() | ast.Mod()):
            start = text_of(first)
            return f"{start}..." if start else None
    return None


def fields_of(settings: ast.ClassDef) -> Iterator[tuple[str, Read]]:
    """Gives the fields of a class of pydantic's settings, each with the variable that it reads."""
    if not any("Settings" in ast.unparse(base) for base in settings.bases):
        return
    prefix = re.search(r"""env_prefix['"]?\s*[=:]\s*['"](\w*)""", ast.unparse(settings))
    for field in settings.body:
        if isinstance(field, ast.AnnAssign) and isinstance(field.target, ast.Name):
            name, default = f"{prefix[1] if prefix else ''}{field.target.id}", field.value
            if isinstance(call := field.value, ast.Call):
                options = {one.arg: one.value for one in call.keywords}
                aliases = (
                    text_of(options.get(key)) for key in ("validation_alias", "alias", "env")
                )
                name = next(filter(None, aliases), name)
                default = options.get("default", next(iter(call.args), None))
            yield field.target.id, Read(name.upper(), text_of(default))


def is_address(name: str) -> bool:
    """Says whether a variable is named as one that holds a SQL database's whole address."""
    is_named_so = _has(name, _OF_A_DATABASE) and _has(name, _OF_AN_ADDRESS)
    return bool(is_named_so or _has(name, "DSN")) and not _has(name, _OF_SOMETHING_ELSE)


def part_of_address(name: str) -> str:
    """Gives the placeholder for a variable such as DB_HOST, or else a blank."""
    start, _, end = name.upper().rpartition("_")
    if _has(start, _OF_A_DATABASE) and not _has(start, _OF_SOMETHING_ELSE):
        return next((part for ends, part in _PARTS.items() if re.fullmatch(ends, end)), "")
    return ""


class Variables:
    """Every read of a variable in the project."""

    def __init__(self, sources: Sources, is_django: bool) -> None:
        self._sources = sources
        self._is_django = is_django
        self._reads: dict[str, list[tuple[Path, Read]]] = {}
        for file, tree in sources.trees(READS_ENVIRONMENT):
            for read in _reads_in(tree):
                self._reads.setdefault(read.name, []).append((file, read))

    def candidates(self) -> dict[str, Variable]:
        found = {}
        for name, reads in sorted(self._reads.items()):
            defaults = [read.default for _, read in reads if read.default]
            is_other_url = any("://" in one and not _SQL_URL.match(one) for one in defaults)
            is_in_tests = any(is_test_code(file) for file, _ in reads)
            if any(map(_SQL_URL.match, defaults)) or (is_address(name) and not is_other_url):
                found[name] = self.address(name)
            elif any(map(_SQLITE_FILE.fullmatch, defaults)) and not self._is_django:
                found[name] = Variable(("{dsn}",), "sqlite", is_in_tests=is_in_tests)
            elif (part := part_of_address(name)) and name not in LIBPQ:
                # Django's address is replaced whole, so its settings need only not to fail.
                if not self._is_django or any(read.is_required for _, read in reads):
                    found[name] = Variable((part,), self._server_of(name), None, is_in_tests)
        return found

    def address(self, name: str) -> Variable:
        """Gives the candidate for a variable that holds a whole address."""
        reads = self._reads.get(name, [])
        on_sqlite = None
        for file, read in reads:
            if _IN_MEMORY.fullmatch(read.default or ""):
                on_sqlite = read.default
            elif read.may_be_blank and read.default is None and is_test_code(file):
                on_sqlite = on_sqlite or ""
        only = _product_in(name)
        if self._is_django or only or self._sources.mentions(_ASKS_FOR_THE_LENT_ONE):
            on_sqlite = None
        is_in_tests = any(is_test_code(file) for file, _ in reads)
        return Variable(self._forms(name), only, on_sqlite, is_in_tests)

    def drivers(self, name: str) -> list[tuple[str, str]]:
        """Gives the product and driver of each value that the project has for the variable."""
        values = [read.default or "" for _, read in self._reads.get(name, [])]
        values += re.findall(rf"\b{re.escape(name)}\b[\"']?\s*[:=](.*)", self._sources.set_up)
        return [found for value in values for found in _SQL_URL.findall(value)]

    def _forms(self, name: str) -> tuple[str, ...]:
        """Gives the placeholders that could fit, the likeliest first."""
        sources = self._sources
        if self._is_django and not {"sqlalchemy", "sqlmodel"} & sources.imported:
            return ("{plain_url}",)
        if not any(map(re.compile("sqlalchemy|sqlmodel|alembic").search, sources.imported)):
            takes_url = {"peewee", "playhouse", "tortoise", "databases", "dataset"}
            is_url = takes_url & sources.imported or ("sqlite", "") in self.drivers(name)
            return (
                ("{plain_url}", "{dsn}", "{url}") if is_url else ("{dsn}", "{plain_url}", "{url}")
            )
        near = "\n".join(sources.code[file] for file, _ in self._reads.get(name, []))
        drivers = [driver for _, driver in self.drivers(name)]
        is_async = sources.mentions("create_async_engine|async_engine_from_config")
        if any(driver in _ASYNC_DRIVERS for driver in drivers[:1]) or _has(name, "ASYNC"):
            first = "{async_url}"
        elif is_async and not _has(name, "SYNC") and re.search(_REWRITES_SCHEME, near):
            first = "{plain_url}"
        elif any(driver in _ASYNC_DRIVERS for driver in drivers):
            first = "{async_url}"
        elif is_async and not _has(name, "SYNC"):
            first = "{plain_url}" if drivers and not any(drivers) else "{async_url}"
        else:
            first = "{url}"
        return (first, *(form for form in _FORMS if form != first))

    def _server_of(self, name: str) -> str:
        """Gives the provider that a part of an address is for."""
        is_mysql = any("mysql" in package.lower() for package in self._sources.imported)
        has_postgres = self._sources.mentions("(?i)postgres|psycopg|asyncpg")
        return _product_in(name) or ("mysql" if is_mysql and not has_postgres else "postgres")


def _reads_in(tree: ast.Module) -> Iterator[Read]:
    for node in ast.walk(tree):
        if read := read_by(node):
            yield read
        elif isinstance(node, ast.ClassDef):
            yield from (read for _, read in fields_of(node))
        elif isinstance(node, ast.Call) and not node.args:
            if re.fullmatch(r"dj_database_url\.config|env\.db(_url)?", ast.unparse(node.func)):
                options = {one.arg: text_of(one.value) for one in node.keywords}
                yield Read(options.get("env") or "DATABASE_URL", options.get("default"))


def _product_in(name: str) -> str:
    return next((provider for provider, words in _PRODUCTS.items() if _has(name, words)), "")


def _is_variable(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def _has(name: str, words: str) -> bool:
    return bool(re.search(rf"(^|_)({words})(_|$)", name.upper()))
