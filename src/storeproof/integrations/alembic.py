"""`schema = alembic("alembic.ini")`: a project's migrations, run through its own env.py."""

from __future__ import annotations

import logging.config
import os
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from sqlalchemy import URL, Connection, Engine
from sqlalchemy.exc import InvalidRequestError

from storeproof.observe.guard.refusals import foreign_database
from storeproof.problems import StoreproofError
from storeproof.providers.api.optional_packages import OptionalPackage
from storeproof.providers.lifecycle.schema import SharedSchema
from storeproof.providers.sql.engine.async_drivers import async_url, create_async
from storeproof.providers.sql.provider import SqlProvider

if TYPE_CHECKING:
    from alembic.config import Config

    from storeproof.providers.api.database import Database

_ALEMBIC = OptionalPackage("alembic.command", "alembic>=1.16", "alembic")
_ONE_DATABASE = "Give each database a `schema` of its own."


def alembic(path: str | os.PathLike[str] = "alembic.ini") -> Migrations:
    """A `schema` that upgrades to every head.

    A relative path is looked for beside the calling file, then in each folder above it as far as
    the repository's root, then in the current folder.
    """
    caller = sys._getframe(1).f_globals.get("__file__")
    folders = [*_upwards(Path(caller).resolve()), Path.cwd()] if caller else [Path.cwd()]
    places = (folder / Path(path).expanduser() for folder in folders)
    return Migrations(next(filter(Path.is_file, places), Path(path).expanduser()).resolve())


def _upwards(file: Path) -> Iterator[Path]:
    for folder in file.parents:
        yield folder
        if (folder / ".git").exists():
            return


@dataclass(frozen=True)
class Migrations(SharedSchema):
    path: Path

    @property
    def key(self) -> str:
        return f"alembic {self.path}"

    def __call__(self, db: Database) -> None:
        provider, namespace = db._namespace.provider, db._namespace.name
        if not isinstance(provider, SqlProvider):
            return
        if not self.path.is_file():
            cause = f"There is no Alembic configuration at {self.path}."
            cure = (
                "Give alembic() the path of alembic.ini, from the test file or a folder above it."
            )
            raise StoreproofError("bad-migrations", cause, cure)
        try:
            self._upgrade(provider, namespace, provider.engine_url(namespace))
            return
        except InvalidRequestError as error:
            # An async env.py shows itself only so, and before it has connected.
            if "requires an async driver" not in str(error):
                raise
        self._upgrade(provider, namespace, async_url(provider, namespace))

    def _upgrade(self, provider: SqlProvider, namespace: str, url: URL) -> None:
        command = _ALEMBIC.load("alembic()")
        config, redirect = self._config(url), EngineRedirect(provider, namespace)
        with chdir(self._working_folder(config)), _preserving_logging_and_path(), redirect.active():
            command.upgrade(config, "heads")
        if not redirect.migrated:
            cause = f"The env.py of {self.path} ended without running the migrations."
            cure = "Have it call context.run_migrations() on a connection, also under pytest."
            raise StoreproofError("bad-migrations", cause, cure)

    def _config(self, url: URL) -> Config:
        from alembic.config import Config

        class Pinned(Config):
            def set_section_option(self, section: str, name: str, value: str) -> None:
                if name != "sqlalchemy.url":
                    super().set_section_option(section, name, value)

        ini, toml = self.path, self.path.with_name("pyproject.toml")
        if self.path.suffix == ".toml":
            ini, toml = self.path.with_name("alembic.ini"), self.path
        config = Pinned(ini if ini.is_file() else None, toml if toml.is_file() else None)
        text = url.render_as_string(hide_password=False).replace("%", "%%")
        Config.set_section_option(config, config.config_ini_section, "sqlalchemy.url", text)
        return config

    def _working_folder(self, config: Config) -> Path:
        """The folder that `alembic` is run from, against which its relative paths are written."""
        scripts = config.get_alembic_option("script_location") or ""
        folders = (folder for folder in _upwards(self.path) if (folder / scripts).is_dir())
        return next(folders, self.path.parent)


@contextmanager
def _preserving_logging_and_path() -> Iterator[None]:
    """Keeps pytest's logging and the import path as they are."""
    file_config, search_path, active = logging.config.fileConfig, list(sys.path), True

    def ignore(*args: Any, **kwargs: Any) -> None:
        # A module that env.py imports may keep this function for good.
        if not active:
            file_config(*args, **kwargs)

    try:
        with patch.object(logging.config, "fileConfig", ignore):
            yield
    finally:
        active = False
        for entry in set(sys.path) - set(search_path):
            # The finder for `prepend_sys_path = .` remembers this project's folder.
            sys.path_importer_cache.pop(entry, None)
        sys.path[:] = search_path


class EngineRedirect:
    """Gives env.py the test database, whichever engine it asks for a connection.

    A revision that opens a connection of its own is not redirected, so the guard refuses it.
    """

    def __init__(self, provider: SqlProvider, namespace: str) -> None:
        self._provider = provider
        self._namespace = namespace
        self._migrating = False
        self._foreign: URL | None = None
        self.migrated = False

    @contextmanager
    def active(self) -> Iterator[None]:
        from alembic.runtime.migration import MigrationContext

        connect, run_migrations = Engine.connect, MigrationContext.run_migrations

        def redirected(engine: Engine) -> Connection:
            return connect(self._engine_for(engine))

        def migrate(context: MigrationContext, **options: Any) -> None:
            self._migrating, self.migrated = True, not context.as_sql
            try:
                run_migrations(context, **options)
            finally:
                self._migrating = False

        with (
            patch.object(Engine, "connect", redirected),
            patch.object(MigrationContext, "run_migrations", migrate),
        ):
            yield

    def _engine_for(self, engine: Engine) -> Engine:
        provider, namespace = self._provider, self._namespace
        if provider.owns(namespace, provider.locate(engine.url)):
            # asyncpg cannot connect from the URL alone.
            if engine.driver != "asyncpg":
                return engine
        elif self._migrating:
            return engine
        elif (self._foreign or engine.url).database != engine.url.database:
            # An env.py for several databases would pour them all into one.
            raise foreign_database(
                provider.locate(engine.url), "A second connection of env.py", _ONE_DATABASE
            )
        else:
            self._foreign = engine.url
        # Not db.engine: with foreign keys on, SQLite's batch migrations would delete child rows.
        if engine.dialect.is_async:
            ours = create_async(provider, namespace).sync_engine
        else:
            ours = provider.connector(namespace).unpooled_engine()
        ours.update_execution_options(**engine.get_execution_options())
        if getattr(engine.dialect, "_on_connect_isolation_level", None) == "AUTOCOMMIT":
            ours.update_execution_options(isolation_level="AUTOCOMMIT")
        return ours
