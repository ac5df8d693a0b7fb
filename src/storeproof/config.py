"""The `[tool.storeproof]` table of pyproject.toml."""

import re
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec.structs import replace

from storeproof import pyproject
from storeproof.problems import StoreproofError, choices

Text = Annotated[str, msgspec.Meta(pattern=r"\S")]
ImportName = Annotated[str, msgspec.Meta(pattern=r"^[\w.]+:[\w.]+$")]
PLACEHOLDERS = (
    "url",
    "async_url",
    "plain_url",
    "dsn",
    "host",
    "port",
    "user",
    "password",
    "database",
    "provider",
)
T = TypeVar("T", bound=msgspec.Struct)


class ProviderConfig(msgspec.Struct, frozen=True):
    kind: Text | None = None
    variable: Text | None = None
    blocked: Text | None = None
    product: Text | None = None
    async_driver: Text | None = None
    driver: Text | None = None
    disposable: bool = False
    dedicated: bool = False
    read_committed_snapshot: bool | None = None
    grants: tuple[Annotated[str, msgspec.Meta(pattern=r"^\w[\w$#. ]*\Z")], ...] = ()


class AppSettings(msgspec.Struct, frozen=True):
    """The keys of `[tool.storeproof.app]` that one provider may have its own values for."""

    env: dict[Annotated[str, msgspec.Meta(pattern=r"^[^=\0]+$")], str] = {}
    args: list[str] = []
    django: Text | None = None


class AppConfig(AppSettings, frozen=True):
    hook: ImportName | None = None
    reset: bool = False
    redirect: bool = False
    in_turn: bool = False
    provider: dict[str, AppSettings] = {}

    def on(self, provider: str) -> "AppConfig":
        """Gives the settings for one provider. Its `args` come last, where they win."""
        own = self.provider.get(provider, AppSettings())
        env, args = self.env | own.env, [*self.args, *own.args]
        return replace(self, env=env, args=args, django=own.django or self.django, provider={})

    @property
    def advice(self) -> str:
        """The cure for an application that did not use the database that it was lent."""
        given = [name for name, text in self.env.items() if "{" in text]
        if given:
            return (
                f"The application did not take its address from {', '.join(given)}, which `env` in "
                "[tool.storeproof.app] sets. Name the variable that it reads, and see that no .env "
                "file or conftest overrides it. An address written in code needs `hook`."
            )
        return (
            "Give the application its address in [tool.storeproof.app]: with `env` for a variable, "
            'as in env = { DATABASE_URL = "{url}" }, with `hook` for an address written in code, '
            "or with `django` for a settings module."
        )


class RacesConfig(msgspec.Struct, frozen=True):
    ignore: list[Text] = []


class MigrationsConfig(msgspec.Struct, frozen=True):
    alembic: Text | None = None
    app: ImportName | None = None
    start: ImportName | None = None
    rows: ImportName | None = None
    create_all: bool = False


class Config(msgspec.Struct, frozen=True):
    providers: Annotated[list[Text], msgspec.Meta(min_length=1)] | None = None
    require: list[Text] = []
    scan: list[Text] = []
    exempt: dict[str, Text] = {}
    out_of_scope: dict[str, Text] = {}
    allow: dict[str, Text] = {}
    baseline: Text | None = None
    schema: Text | None = None
    provider: dict[str, ProviderConfig] = {}
    app: AppConfig = AppConfig()
    races: RacesConfig = RacesConfig()
    migrations: MigrationsConfig = MigrationsConfig()


class Project(msgspec.Struct, frozen=True):
    root: Path
    config: Config = Config()
    configured: bool = False

    @property
    def baseline(self) -> Path | None:
        return self.root / self.config.baseline if self.config.baseline else None


STAND_IN: list[Project] = []
"""In a process of `storeproof init`, the settings that it tries before it writes them."""


def load_project(start: Path) -> Project:
    """Reads the nearest pyproject.toml at or above `start`."""
    if STAND_IN:
        return STAND_IN[-1]
    path = pyproject.nearest(start)
    if path is None:
        return Project(start)
    try:
        tools = pyproject.read_tools(path)
    except (OSError, ValueError) as error:
        raise StoreproofError(
            "bad-config", f"{path} cannot be read: {error}.", "Correct it, and save it as UTF-8."
        ) from None
    if "storeproof" not in tools:
        return Project(path.parent)
    table = tools["storeproof"]
    if isinstance(table, dict) and isinstance(table.get("provider"), dict):
        for name, settings in table["provider"].items():
            _convert(settings, ProviderConfig, f"[tool.storeproof.provider.{name}]")
    if isinstance(table, dict) and "app" in table:
        app, where = table["app"], "[tool.storeproof.app]"
        if isinstance(app, dict) and isinstance(app.get("provider"), dict):
            for name, settings in app["provider"].items():
                own = f"[tool.storeproof.app.provider.{name}]"
                _check_placeholders(_convert(settings, AppSettings, own), own)
        _check_placeholders(_convert(app, AppConfig, where), where)
    if isinstance(table, dict) and "races" in table:
        _convert(table["races"], RacesConfig, "[tool.storeproof.races]")
    if isinstance(table, dict) and "migrations" in table:
        _convert(table["migrations"], MigrationsConfig, "[tool.storeproof.migrations]")
    return Project(path.parent, _convert(table, Config, "[tool.storeproof]"), configured=True)


def _check_placeholders(app: AppSettings, where: str) -> None:
    texts = [("env", name, text) for name, text in app.env.items()]
    texts += [("args", f"item {number}", text) for number, text in enumerate(app.args, 1)]
    for key, name, text in texts:
        try:
            text.format(**dict.fromkeys(PLACEHOLDERS, ""))
        except (LookupError, ValueError, AttributeError) as error:
            cause = f"`{key}` in {where} has a wrong placeholder in {name}."
            cure = choices(f"{{{error.args[0]}}}", (f"{{{one}}}" for one in PLACEHOLDERS))
            raise StoreproofError("bad-config", cause, f"{cure} Write a brace twice.") from None


_EXAMPLES = {
    "env": '{ DATABASE_URL = "{url}", DEBUG = "0" }',
    "django": '"mysite.settings"',
    "hook": '"storeproof_hook:use_database"',
    "reset": "true",
    "redirect": "true",
    "in_turn": "true",
    "args": '["--db-url={url}"]',
    "ignore": '["audit_log", "*_version"]',
    "alembic": '"migrations/alembic.ini"',
    "app": '"myapp:create_app"',
    "start": '"myapp.legacy:metadata"',
    "rows": '"tests.migration_rows:rows"',
    "create_all": "true",
    "providers": '["memory", "sqlite", "postgres"]',
    "require": '["postgres"]',
    "scan": '["myapp.stores"]',
    "exempt": '{ "myapp.stores.Cached" = "wraps another store" }',
    "out_of_scope": '{ "tests/load" = "runs nightly", "mark:benchmark" = "only measures" }',
    "baseline": '"ci/storeproof-baseline.json"',
    "schema": '"alembic.ini", or "myapp.models:Base.metadata"',
    "provider": '{ pg18 = { kind = "postgres" } }',
    "kind": '"postgres"',
    "variable": '"MYAPP_PG18"',
    "blocked": '"our driver has no release for it"',
    "product": '"CockroachDB"',
    "async_driver": '"asyncpg"',
    "driver": '"psycopg2"',
    "disposable": "true",
    "dedicated": "true",
    "read_committed_snapshot": "false",
    "grants": '["CREATE JOB", "EXECUTE ON SYS.DBMS_LOCK"]',
    "allow": '{ "postgresql://127.0.0.1/reports" = "a read-only copy" }',
}


def _convert(table: Any, shape: type[T], where: str) -> T:
    for key in table if isinstance(table, dict) else ():
        if key not in shape.__struct_fields__:
            cause = f"{where} in pyproject.toml has an unknown key, {key}."
            raise StoreproofError("bad-config", cause, choices(key, shape.__struct_fields__))
    try:
        return msgspec.convert(table, shape)
    except msgspec.ValidationError as error:
        at = re.search(r"`\$\.(\w+)", str(error))
        cure = f"Write it like this: {at[1]} = {_EXAMPLES[at[1]]}" if at else "Make it a table."
        cause = f"{where} in pyproject.toml has a wrong or blank value: {error}."
        raise StoreproofError("bad-config", cause, cure) from None
