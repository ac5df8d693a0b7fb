"""Which providers a run has, from the configuration and the environment. It does no I/O."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Literal

from storeproof.config import Config, ProviderConfig
from storeproof.observe.guard.journal import ServerObjects
from storeproof.problems import Problem, StoreproofError, choices, problem
from storeproof.providers.api.base import Provider, Settings

KINDS = {
    "memory": "storeproof.providers.backends.memory:Memory",
    "files": "storeproof.providers.backends.memory:Files",
    "sqlite": "storeproof.providers.backends.sqlite.provider:Sqlite",
    "postgres": "storeproof.providers.backends.postgres.provider:Postgres",
    "sqlserver": "storeproof.providers.backends.sqlserver.provider:SqlServer",
    "oracle": "storeproof.providers.backends.oracle.provider:Oracle",
    "mysql": "storeproof.providers.backends.mysql.provider:MySql",
    "mariadb": "storeproof.providers.backends.mysql.provider:MariaDb",
}
ALWAYS = ("memory", "files", "sqlite")
DEFAULT = ("memory", "sqlite", "postgres", "sqlserver", "oracle")
EXPERIMENTAL = ("sqlserver", "oracle")
"""The kinds that have never run on the real product."""

_PLACEHOLDER = re.compile(
    r"""
      \$\{\{.*\}\} | ^(?i:null|none|nil|undefined|todo|tbd|changeme|\$\w+|\$env:\w+)$
    # Otherwise only as a whole field, since a password may hold any of these characters.
    | (?<![^:/@=;,'"\s])
      (?: \$\{[A-Za-z_][^{}]*\} | \$\([A-Za-z_][\w.-]*\) | \#\{[\w.]+\}\#? | \{\{\s*[\w. ]+\}\}
        | %[A-Za-z_]\w{2,}% | __[A-Z]\w*__ | <[A-Za-z][A-Za-z_ -]*> | \*{3,}
        | \$(?=[A-Z_]*(?:_|PASS|PWD|HOST|PORT|USER))[A-Z][A-Z0-9_]*
        | [\[{](?i:your[-_ ][a-z_ -]+)[\]}] )
      (?![^:/@;,?&'"\s])
    """,
    re.VERBOSE,
)

Status = Literal["ready", "unset", "blocked", "error"]


@dataclass(frozen=True)
class ConfiguredProvider:
    settings: Settings
    kind: str
    status: Status
    listed: bool
    """Whether the project tests on it. The others are shown only once set or named."""
    is_set: bool = False
    reason: str = ""
    problem: Problem | None = None
    server: str = ""
    before_run: ServerObjects | None = None

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def sql(self) -> bool:
        # Asking a built-in server's class would import its dialect.
        return (self.kind in KINDS and self.kind not in ALWAYS) or self.provider_class().sql

    @property
    def support(self) -> Literal["supported", "experimental", "third-party"]:
        if self.kind not in KINDS:
            return "third-party"
        is_untried = self.kind in EXPERIMENTAL or self.settings.product
        return "experimental" if is_untried else "supported"

    def provider_class(self) -> type[Provider]:
        try:
            found = resolve_name(KINDS.get(self.kind, self.kind))
        except Exception as error:
            found = error
        if isinstance(found, type) and issubclass(found, Provider):
            return found
        raise StoreproofError(
            "bad-config",
            f"The kind of provider {self.name}, {self.kind}, is not a Provider class: {found!r}.",
            'Name an importable subclass of storeproof.Provider, as "package.module:Class".',
        )

    def failed(self, why: Problem) -> "ConfiguredProvider":
        return replace(self, status="error", problem=why, reason=why.cause)


@dataclass(frozen=True)
class Registry:
    entries: dict[str, ConfiguredProvider]
    problems: list[Problem]
    """Those that belong to no one provider."""

    def require_sql(self, name: str) -> None:
        """Refuses a value of `--storeproof-provider` that names no SQL provider."""
        sql = [entry.name for entry in self.entries.values() if entry.sql]
        if name not in sql:
            cause = f"--storeproof-provider names {name!r}, which is no SQL provider."
            raise StoreproofError("bad-config", cause, choices(name, sql))

    def sql_names(self) -> list[str]:
        return [name for name, entry in self.entries.items() if entry.listed and entry.sql]


def resolve(config: Config, environ: Mapping[str, str]) -> Registry:
    known = [*KINDS, *config.provider]
    for key, names in (
        ("providers", config.providers or []),
        ("require", config.require),
        ("app.provider", config.app.provider),
    ):
        for name in names:
            if name not in known:
                cause = f"`{key}` in [tool.storeproof] names an unknown provider, {name}."
                raise StoreproofError("bad-config", cause, choices(name, known))
    order = dict.fromkeys([*(config.providers or []), *known])
    entries = {name: _entry(name, config, environ) for name in order}
    return Registry(entries, list(_unknown_variables(entries, environ)))


def _entry(name: str, config: Config, environ: Mapping[str, str]) -> ConfiguredProvider:
    table = config.provider.get(name, ProviderConfig())
    kind = _kind(name, table)
    variable = None if kind in ALWAYS else table.variable or f"STOREPROOF_{name.upper()}"
    is_set = variable is not None and variable in environ
    value = _unquoted(environ[variable]) if variable and is_set else ""
    settings = Settings(
        name,
        variable,
        value,
        table.product,
        table.async_driver,
        table.disposable,
        table.driver,
        table.dedicated,
        table.read_committed_snapshot,
        table.grants,
    )
    if config.providers is not None:
        listed = name in config.providers
    else:
        listed = name in DEFAULT or name in config.provider or name in config.require or is_set
    entry = ConfiguredProvider(settings, kind, "ready", listed, is_set)
    if table.blocked:
        return replace(entry, status="blocked", reason=table.blocked)
    if variable and not is_set:
        return replace(entry, status="unset", reason=f"{variable} is not set")
    if variable and not value:
        cause = f"{variable} is set but empty, so this job tests nothing on {name}."
        cure = (
            "Give it a connection string, or unset it. "
            "An undefined CI secret arrives as an empty string."
        )
        return entry.failed(problem("empty-variable", cause, cure))
    if _PLACEHOLDER.search(value):
        cause = f"{variable} holds a placeholder that nothing filled in, such as ${{NAME}}."
        cure = (
            "Define the secret or variable that it stands for. "
            "If it is really part of a password, percent-encode it in a URL."
        )
        return entry.failed(problem("placeholder-variable", cause, cure))
    return entry


def _kind(name: str, table: ProviderConfig) -> str:
    where = f"[tool.storeproof.provider.{name}]"
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        cause = f"{where} has a name that cannot be part of a variable's name or a test's id."
        raise StoreproofError("bad-config", cause, "Use letters, digits and underscores.")
    kind = table.kind or name
    if kind not in KINDS and ":" not in kind:
        cause = f"{where} has {f'an unknown kind, {kind}' if table.kind else 'no kind'}."
        cure = f'{choices(kind, KINDS)} A provider of your own has kind = "package.module:Class".'
        raise StoreproofError("bad-config", cause, cure)
    if name in KINDS and kind in KINDS and kind != name:
        cause = f"{where} has kind {kind}, so the matrix would credit {name} with tests on {kind}."
        raise StoreproofError("bad-config", cause, "Give the provider another name.")
    if kind in ALWAYS and table.variable:
        cause = f"{where} has a variable, but {kind} always runs and reads none."
        raise StoreproofError("bad-config", cause, "Remove `variable`.")
    for key, owner, is_given in (
        ("read_committed_snapshot", "sqlserver", table.read_committed_snapshot is not None),
        ("grants", "oracle", table.grants),
    ):
        if is_given and kind in KINDS and kind != owner:
            cause = f"{where} has `{key}`, which only {owner} reads."
            raise StoreproofError("bad-config", cause, "Remove it.")
    return kind


def _unquoted(value: str) -> str:
    """Strips a value's quotes and line ends.

    Env files and secret stores keep the quotes and line ends that a shell would remove.
    """
    value = value.strip().removeprefix("\ufeff")
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        return value[1:-1].strip()
    return value


def _unknown_variables(
    entries: dict[str, ConfiguredProvider], environ: Mapping[str, str]
) -> Iterator[Problem]:
    variables = {entry.settings.variable for entry in entries.values() if entry.settings.variable}
    for name in sorted(environ):
        if name.upper().startswith("STOREPROOF_") and name not in variables:
            cause = f"{name} is set, but no provider reads it."
            yield problem("unknown-variable", cause, f"{choices(name, variables)} Or unset it.")
