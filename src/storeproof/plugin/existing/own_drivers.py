"""Chooses the drivers that a project declares, since Storeproof's own are installed beside them."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from storeproof.providers.connection_strings.urls import named_driver
from storeproof.providers.registry import ConfiguredProvider


class _Choice(NamedTuple):
    key: str
    """The setting that names it."""
    driver: str
    module: str
    package: str
    unless: str = ""
    """The default driver's package. A project that declares both gets the default."""


_POSTGRES = (
    _Choice("driver", "psycopg2", "psycopg2", "psycopg2", unless="psycopg"),
    _Choice("async_driver", "asyncpg", "asyncpg", "asyncpg"),
)
_MYSQL = (
    _Choice("driver", "mysqldb", "MySQLdb", "mysqlclient", unless="pymysql"),
    _Choice("async_driver", "asyncmy", "asyncmy", "asyncmy", unless="aiomysql"),
)
_SQLSERVER = (_Choice("driver", "mssqlpython", "mssql_python", "mssqlpython", unless="pyodbc"),)
_CHOICES = {"postgres": _POSTGRES, "mysql": _MYSQL, "mariadb": _MYSQL, "sqlserver": _SQLSERVER}
_RUNTIME_FILES = ("requirements.txt", "requirements.in", "requirements/base.*", "Pipfile")
_OTHER_FILES = ("*requirements*.txt", "requirements/*", "setup.cfg", "setup.py", "tox.ini")


def with_own_drivers(entry: ConfiguredProvider, root: Path) -> ConfiguredProvider:
    """Fills in `driver` and `async_driver`, unless the settings or the variable name one.

    What the project always needs outweighs its extras and groups. A driver that is named only
    there counts only if it is installed.
    """
    choices = _CHOICES.get(entry.kind, ())
    if not choices or named_driver(entry.settings.value):
        return entry
    runtime, optional = _declared(root)
    for choice in choices:
        always = runtime & {choice.package, choice.unless}
        is_declared = (always or optional & {choice.package, choice.unless}) == {choice.package}
        if is_declared and (always or find_spec(choice.module)):
            if getattr(entry.settings, choice.key) is None:
                settings = replace(entry.settings, **{choice.key: choice.driver})  # type: ignore[arg-type]
                entry = replace(entry, settings=settings)
    return entry


def _declared(root: Path) -> tuple[set[str], set[str]]:
    """Gives the words of the project's own requirements, and those of its optional ones."""
    runtime, optional = list(_texts(root, _RUNTIME_FILES)), list(_texts(root, _OTHER_FILES))
    with suppress(OSError, ValueError, AttributeError):
        settings = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8-sig"))
        project, tools = settings.get("project", {}), settings.get("tool", {})
        poetry = tools.get("poetry", {})
        runtime.append(str(project.get("dependencies")))
        for name, details in poetry.get("dependencies", {}).items():
            is_optional = isinstance(details, dict) and details.get("optional")
            (optional if is_optional else runtime).append(f"{name} {details}")
        groups = [project.get("optional-dependencies", {}), settings.get("dependency-groups", {})]
        optional += [str(list(group.values())) for group in groups]
        optional += [str(poetry.get("group")), str(poetry.get("dev-dependencies"))]
        optional.append(str(tools.get("uv", {}).get("dev-dependencies")))
    return _words(runtime), _words(optional)


def _texts(root: Path, patterns: tuple[str, ...]) -> Iterator[str]:
    for file in (file for pattern in patterns for file in root.glob(pattern)):
        with suppress(OSError):
            # Windows' shells write `pip freeze` as UTF-16, whose letters survive this.
            text = file.read_bytes().replace(b"\0", b"").decode("ascii", "ignore")
            yield re.sub(r"#.*", "", text)


def _words(texts: list[str]) -> set[str]:
    """Splits requirements, so that `psycopg2-binary` and `sqlalchemy[asyncpg]` name drivers."""
    text = re.sub(r"\b(types|storeproof)[-_\[][\w,-]+", "", " ".join(texts).lower())
    return set(re.findall(r"[a-z0-9]+", re.sub(r"mssql[-_.]python", "mssqlpython", text)))
