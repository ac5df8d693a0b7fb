"""A configuration that may work, with what else could stand in each of its places."""

import re
from dataclasses import dataclass, field
from typing import Any

import msgspec

from storeproof.config import Config

LIBPQ = {
    "PGHOST": "{host}",
    "PGPORT": "{port}",
    "PGUSER": "{user}",
    "PGPASSWORD": "{password}",
    "PGDATABASE": "{database}",
}


@dataclass(frozen=True)
class Variable:
    """One that may hold the database's address, or a part of it."""

    values: tuple[str, ...]
    """The one in use, and then the others to try."""
    only: str = ""
    """The provider that gets it, if not all do."""
    on_sqlite: str | None = None
    """A value that leaves the tests the SQLite database that they have without Storeproof."""
    is_in_tests: bool = False


@dataclass(frozen=True)
class Guess:
    variables: dict[str, Variable] = field(default_factory=dict)
    selectors: dict[str, dict[str, str]] = field(default_factory=dict)
    """The variables that choose a backend, each with its value by provider."""
    args: tuple[tuple[str, ...], ...] = ()
    """pytest's arguments on PostgreSQL: those in use, and then the others to try."""
    django: tuple[str, ...] = ()
    """Django's settings: those in use, and then the others to try. A blank means no key."""
    schemas: tuple[str, ...] = ("",)
    drivers: dict[str, str] = field(default_factory=dict)
    """Keys of `[tool.storeproof.provider.postgres]`."""
    has_libpq_variables: bool = False
    redirect: bool = False
    only: str = ""
    """The one provider that the project can run on, if so."""

    def table(self) -> dict[str, Any]:
        """Gives the content of `[tool.storeproof]`."""
        env: dict[str, dict[str, str]] = {"": {}, "sqlite": {}, "postgres": {}}
        for name, variable in self.variables.items():
            env.setdefault(variable.only, {})[name] = variable.values[0]
            if variable.on_sqlite is not None and not self.schemas[0]:
                env["sqlite"][name] = variable.on_sqlite
        for name, values in self.selectors.items():
            for provider, value in values.items():
                env.setdefault(provider, {})[name] = value
        env["postgres"] |= LIBPQ if self.has_libpq_variables else {}
        own: dict[str, dict[str, Any]] = {name: {"env": env[name]} for name in env if name}
        own["postgres"]["args"] = list(self.args[0]) if self.args else []
        app = {
            "django": self.django[0] if self.django else "",
            "env": env[""],
            "redirect": self.redirect,
            "provider": {n: _filled(keys) for n, keys in own.items() if self.only in ("", n)},
        }
        has_our_url = self.redirect or self.schemas[0] or re.search(r"{(async_)?url}", str(app))
        table = {
            "providers": [self.only] if self.only else [],
            "require": [self.only or "sqlite"],
            "schema": self.schemas[0],
            "provider": {"postgres": self.drivers} if has_our_url and self.only != "sqlite" else {},
        }
        return _filled(table) | {"app": _filled(app)}

    def config(self) -> Config:
        return msgspec.convert(self.table(), Config)


def _filled(table: dict[str, Any]) -> dict[str, Any]:
    """Leaves out the keys that have their default, and the providers that have no key."""
    if "provider" in table:
        table = table | {"provider": {name: one for name, one in table["provider"].items() if one}}
    return {key: value for key, value in table.items() if value}
