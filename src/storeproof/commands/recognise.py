"""Reads an existing project, without importing it, to see how its tests get their database."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_NOT_SOURCE = ("node_modules", "site-packages", "build", "dist", "__pycache__")
_TEST_FILE = re.compile(r"(test_(?!storeproof\.).*|.*_test|tests)\.py")
_ADDRESS = r"\w*(?:DATABASE|DB|POSTGRES)_(?:URL|URI|DSN)S?"
_READ_FROM_ENVIRONMENT = re.compile(rf"""(?:env\w*|config)(?:\.\w+)?[(\[]\s*["']({_ADDRESS})["']""")
_FIELD_OF_SETTINGS = re.compile(rf"(?im)^ +({_ADDRESS}) *:")
_SETTINGS_MODULE = re.compile(
    r"""(?:DJANGO_SETTINGS_MODULE["']?\s*[,=]|--ds[= ])\s*["']?([\w.]+)"""
)
_DRIVERS = dict.fromkeys(("sqlite3", "aiosqlite"), "sqlite")
_DRIVERS |= dict.fromkeys(("psycopg", "psycopg2", "asyncpg", "pg8000", "aiopg"), "postgres")


class Recognised(NamedTuple):
    config: str
    is_django: bool
    found: str


def recognise() -> Recognised | None:
    """Gives the configuration for this project, or None if it has no tests on a known database."""
    sources = {file: _read(file) for file in _python_files()}
    if not any(_TEST_FILE.fullmatch(file.name) for file in sources):
        return None
    lines = ["[tool.storeproof]", 'require = ["sqlite"]']
    if settings := _django_settings(sources):
        lines += ["", "[tool.storeproof.app]", f"django = {json.dumps(settings)}", ""]
        return Recognised("\n".join(lines), True, f"Django, with the settings {settings}")
    if any("settings.configure(" in sources[f] for f in sources if f.name == "conftest.py"):
        lines += ["", "[tool.storeproof.app]", "# Django needs no key here.", ""]
        return Recognised("\n".join(lines), True, "Django, configured in a conftest.py")
    variables = sorted({name for text in sources.values() for name in _variables(text)})
    found = list(variables)
    if Path("alembic.ini").is_file():
        lines.append('schema = "alembic.ini"')
        found += ["Alembic"] if variables else ["Alembic, but no variable: check `env`"]
    if not found:
        return None
    code = "\n".join(text for file, text in sources.items() if file.name != "env.py")
    is_raw = not re.search("sqlalchemy|sqlmodel", code) and not Path("alembic.ini").is_file()
    address = "async_url" if "create_async_engine" in code else "dsn" if is_raw else "url"
    imported = re.findall(r"(?m)^\s*(?:import|from) +(\w+)", code)
    products = {_DRIVERS[name] for name in imported if name in _DRIVERS}
    if is_raw and len(products) == 1 and not re.search("(?i)peewee|tortoise|mysql", code):
        # Code that is written for one driver can run on no other product.
        lines[1:2] = [f"{key} = {json.dumps([*products])}" for key in ("providers", "require")]
    env = ", ".join(f'{name} = "{{{address}}}"' for name in variables or ["DATABASE_URL"])
    lines += ["", "[tool.storeproof.app]", f"env = {{ {env} }}"]
    lines += ["# A clean database for each test:", "# reset = true", ""]
    return Recognised("\n".join(lines), False, " and ".join(found))


def _variables(text: str) -> Iterator[str]:
    yield from (name for name in _READ_FROM_ENVIRONMENT.findall(text) if name.isascii())
    if "BaseSettings" in text:
        prefix = re.search(r"""env_prefix\s*=\s*["'](\w*)""", text)
        for name in _FIELD_OF_SETTINGS.findall(text):
            yield f"{prefix[1] if prefix else ''}{name}".upper()


def _django_settings(sources: dict[Path, str]) -> str | None:
    """Finds Django's settings module. What pytest is given comes before what manage.py uses."""
    names = "pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg"
    managers = [file for file in sources if file.name == "manage.py" and len(file.parts) <= 3]
    for file in *map(Path, names), *sorted(managers, key=lambda file: len(file.parts)):
        if found := _SETTINGS_MODULE.search(_read(file)):
            return found[1]
    modules = [file for file, text in sources.items() if re.search("(?m)^INSTALLED_APPS", text)]
    modules.sort(key=lambda file: ("test" not in str(file), len(file.parts)))
    return ".".join(modules[0].with_suffix("").parts) if modules else None


def _python_files() -> Iterator[Path]:
    for parent, folders, files in os.walk("."):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NOT_SOURCE)
        yield from (Path(parent, name) for name in sorted(files) if name.endswith(".py"))


def _read(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""
