"""`schema = alembic("alembic.ini")`: a project's migrations, run through its own env.py."""

from __future__ import annotations

import logging.config
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from sqlalchemy import URL, Connection, Engine, event
from sqlalchemy.exc import InvalidRequestError

from storeproof import pyproject
from storeproof.observe.guard.refusals import foreign_database
from storeproof.problems import StoreproofError, abbreviate
from storeproof.providers.api.base import PREFIX
from storeproof.providers.api.optional_packages import OptionalPackage
from storeproof.providers.lifecycle.schema import SharedSchema
from storeproof.providers.sql.engine.async_drivers import async_url, create_async
from storeproof.providers.sql.provider import SqlProvider

if TYPE_CHECKING:
    from alembic.config import Config

    from storeproof.providers.api.database import Database
    from storeproof.providers.api.namespace import Namespace

ALEMBIC = OptionalPackage("alembic.command", "alembic>=1.16", "alembic")
_RETURN_THE_STATEMENT = ("before_execute", "before_cursor_execute")
"""SQLAlchemy keeps each listener of these in a form that does."""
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


def find_configuration(root: Path) -> Migrations | None:
    """Looks for the project's one alembic.ini, as near to its root as there is any."""
    table = root / "pyproject.toml"
    if table.is_file() and "alembic" in pyproject.read_tools(table):
        return Migrations(table)
    for depth in range(4):
        found = [
            file
            for file in sorted(root.glob(f"{'[!.]*/' * depth}alembic.ini"))
            if not {"site-packages", "node_modules"} & set(file.relative_to(root).parts)
        ]
        if len(found) > 1:
            names = abbreviate(file.relative_to(root).as_posix() for file in found)
            cure = "Name one with `alembic` in [tool.storeproof.migrations]."
            raise StoreproofError("bad-migrations", f"There are several: {names}.", cure)
        if found:
            return Migrations(found[0].resolve())
    return None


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
        self.run(db._namespace, lambda config: ALEMBIC.load("alembic()").upgrade(config, "heads"))

    def run(
        self,
        namespace: Namespace,
        command: Callable[[Config], object],
        with_listeners: bool = False,
    ) -> None:
        """Calls a command that runs env.py, and points that at the namespace."""
        provider, name = namespace.provider, namespace.name
        if not isinstance(provider, SqlProvider):
            return
        if not self.path.is_file():
            cause = f"There is no Alembic configuration at {self.path}."
            cure = (
                "Give alembic() the path of alembic.ini, from the test file or a folder above it. "
                "In pyproject.toml, give it from that file."
            )
            raise StoreproofError("bad-migrations", cause, cure)
        ALEMBIC.load("alembic()")
        try:
            self._run(
                command, EngineRedirect(provider, name, with_listeners), provider.engine_url(name)
            )
            return
        except InvalidRequestError as error:
            # An async env.py shows itself only so, and before it has connected.
            if "requires an async driver" not in str(error):
                raise
        self._run(
            command, EngineRedirect(provider, name, with_listeners), async_url(provider, name)
        )

    def _run(self, command: Callable[[Config], object], redirect: EngineRedirect, url: URL) -> None:
        config = self._config(url)
        with chdir(self._working_folder(config)), _preserving_logging_and_path(), redirect.active():
            command(config)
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
        if not config.get_alembic_option("script_location"):  # Flask-Migrate's file names none.
            config.set_main_option("script_location", str(self.path.parent).replace("%", "%%"))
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

    def __init__(self, provider: SqlProvider, namespace: str, with_listeners: bool) -> None:
        self._with_listeners = with_listeners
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
        # An engine that `redirect` has moved here has listeners that were written for SQLite.
        is_moved = (engine.url.database or "").startswith(PREFIX) and engine.driver != "asyncpg"
        if self._with_listeners and engine.name == ours.name and not is_moved:
            _copy_listeners(engine, ours)
        return ours


def _copy_listeners(source: Engine, target: Engine) -> None:
    """Copies the project's listeners, but not those of `do_connect`, which choose the address."""
    pairs: list[tuple[Any, Any]] = [(source, target), (source.pool, target.pool)]
    for old, new in pairs:
        for name in old.dispatch._event_names:
            for listener in getattr(old.dispatch, name).listeners:
                # The pool's other listeners are the dialect's, which the target has for itself.
                if old is source or not getattr(listener, "__module__", "").startswith(
                    "sqlalchemy"
                ):
                    returns = {"retval": True} if name in _RETURN_THE_STATEMENT else {}
                    event.listen(new, name, listener, **returns)
