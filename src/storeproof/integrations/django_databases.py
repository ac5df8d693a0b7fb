"""Django: a namespace for each alias of `DATABASES`, and the reset in place of the flush."""

import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

from sqlalchemy import URL, create_engine, make_url
from wrapt import register_post_import_hook

from storeproof.observe.dispatch import own_work
from storeproof.providers.namespace import Namespace

_ENGINES = {
    "sqlite": ("django.db.backends.sqlite3", "sqlite|spatialite"),
    "postgresql": ("django.db.backends.postgresql", "postg|psql|psycopg"),
    "mysql": ("django.db.backends.mysql", "mysql|mariadb"),
    "mssql": ("mssql", "mssql|sql_server"),
    "oracle": ("django.db.backends.oracle", "oracle"),
}
"""Django's engine, and what marks one that a project has derived from it."""
_ADDRESS_OPTIONS = re.compile(
    r"host.*|port|user|passw.*|passfile|db|dbname|database|service|dsn|unix_socket|read_default_.*"
    r"|ssl.*|assume_role|pool|extra_params|channel_binding"
)
"""Options that belong to the project's own server. A pool would keep connections past a rebuild."""


class DjangoDatabases:
    """Does nothing unless the project imports Django."""

    def __init__(self, first: Namespace, lend: Callable[[], Namespace], cleanup: ExitStack) -> None:
        self._first, self._lend, self._cleanup = first, lend, cleanup
        self._aliases: dict[str, Namespace] = {}
        self._is_active = True
        cleanup.callback(setattr, self, "_is_active", False)
        register_post_import_hook(self._replace_settings, "django.db.utils")
        register_post_import_hook(self._replace_creation, "django.db.backends.base.creation")
        register_post_import_hook(self._replace_flush, "django.test.testcases")

    def close(self) -> None:
        if self._aliases:
            sys.modules["django.db"].connections.close_all()

    def keep(self) -> None:
        """Makes the present rows those that a transactional test is followed by."""
        self.close()
        with own_work():
            for namespace in set(self._aliases.values()):
                namespace.keep()

    def _patch(self, owner: object, name: str, new: object) -> None:
        if self._is_active:
            self._cleanup.enter_context(patch.object(owner, name, new))

    def _replace_settings(self, module: Any) -> None:
        configure = module.ConnectionHandler.configure_settings

        def configure_settings(handler: object, given: object) -> Any:
            databases = configure(handler, given)
            if given is None and not self._aliases:
                self._point(databases)
            return databases

        self._patch(module.ConnectionHandler, "configure_settings", configure_settings)

    def _point(self, databases: dict[str, dict[str, Any]]) -> None:
        real = {a: s for a, s in databases.items() if s["ENGINE"] != "django.db.backends.dummy"}
        # As in Django, two aliases of one database share its test database.
        places = {alias: _place(alias, settings) for alias, settings in real.items()}
        lent: dict[object, Namespace] = {}
        for alias in sorted(real, key=lambda alias: alias != "default"):
            place = places.get(real[alias]["TEST"]["MIRROR"], places[alias])
            if place not in lent:
                lent[place] = self._lend() if lent else self._first
            self._aliases[alias] = lent[place]
            real[alias].update(database_settings(make_url(lent[place].url), real[alias]))
            real[alias]["TEST"] = {**real[alias]["TEST"], "NAME": real[alias]["NAME"]}

    def _replace_creation(self, module: Any) -> None:
        create = module.BaseDatabaseCreation.create_test_db

        def create_test_db(creation: Any, *args: Any, **kwargs: Any) -> Any:
            """Only migrates: the database is there, and is Storeproof's to remove."""
            if creation.connection.alias in self._aliases:
                name = creation.connection.settings_dict["NAME"]
                creation._get_test_db_name = lambda: name
                creation._create_test_db = creation._destroy_test_db = lambda *_, **__: None
            return create(creation, *args, **kwargs)

        self._patch(module.BaseDatabaseCreation, "create_test_db", create_test_db)
        if self._is_active:
            signal = import_module("django.db.backends.signals").connection_created
            signal.connect(_spare_the_disk)
            self._cleanup.callback(signal.disconnect, _spare_the_disk)

    def _replace_flush(self, module: Any) -> None:
        case = module.TransactionTestCase
        flush, restart_sequences = case._fixture_teardown, case._reset_sequences

        def fixture_teardown(test: Any) -> None:
            if not self._reset(test._databases_names(include_mirrors=False)):
                flush(test)

        def reset_sequences(alias: str) -> None:
            """Django's own would start below the ids of the rows that migrations seeded."""
            if not self._reset([alias]):
                restart_sequences(alias)

        self._patch(case, "_fixture_teardown", fixture_teardown)
        self._patch(case, "_reset_sequences", staticmethod(reset_sequences))

    def _reset(self, aliases: list[str]) -> bool:
        """If it cannot, Django's way serves until the rebuild that follows the test."""
        self.close()
        namespaces = {self._aliases[alias] for alias in aliases if alias in self._aliases}
        with own_work():
            for namespace in namespaces:
                namespace.reset()
        return not any(namespace.needs_build for namespace in namespaces)


def manage_py_folders(root: Path, settings: str) -> list[Path]:
    """Those with this settings module. manage.py has its own folder on the import path."""
    module = settings.replace(".", "/")
    found = [file.parent for up in ("", "*/", "*/*/") for file in root.glob(f"{up}manage.py")]
    return [one for one in found if (one / f"{module}.py").is_file() or (one / module).is_dir()]


def _place(alias: str, settings: dict[str, Any]) -> object:
    name = str(settings["TEST"]["NAME"] or settings["NAME"])
    is_apart = not name or ("sqlite" in settings["ENGINE"] and "memory" in name)
    return alias if is_apart else (settings["ENGINE"], settings["HOST"], settings["PORT"], name)


def database_settings(url: URL, old: dict[str, Any]) -> dict[str, Any]:
    """The project's engine and options are kept only on the product that they were written for."""
    family = url.get_backend_name().replace("mariadb", "mysql")
    engine, derived = _ENGINES[family]
    options: dict[str, Any] = {}
    if re.search(derived, old["ENGINE"]):
        engine = old["ENGINE"]
        options = {k: v for k, v in old["OPTIONS"].items() if not _ADDRESS_OPTIONS.fullmatch(k)}
    name, host, port, query = url.database or "", url.host or "", url.port or "", dict(url.query)
    if family == "mysql":
        if "MySQLdb" not in sys.modules and not find_spec("MySQLdb"):
            import_module("pymysql").install_as_MySQLdb()
        mysqldb = url.set(drivername="mysql+mysqldb")
        given = create_engine(mysqldb).dialect.create_connect_args(mysqldb)[1]
        options |= {key: given[key] for key in given if key in query or key == "ssl"}
    elif family == "mssql":
        options |= {"driver": query.pop("driver")} if "driver" in query else {}
        options["extra_params"] = ";".join(f"{key}={value}" for key, value in query.items())
    elif family == "oracle":
        name = create_engine(url).dialect.create_connect_args(url)[1]["dsn"]
        host = port = ""
    elif family == "postgresql":
        options |= query
    login = {"USER": url.username or "", "PASSWORD": url.password or ""}
    return {"ENGINE": engine, "NAME": name, "HOST": host, "PORT": port, "OPTIONS": options} | login


def _spare_the_disk(connection: Any, **_: object) -> None:
    """Django's own test database on SQLite is in memory, and ours is a file."""
    if connection.vendor == "sqlite":
        with own_work():
            connection.connection.execute("PRAGMA synchronous = OFF")
            if connection.connection.execute("PRAGMA journal_mode").fetchone() == ("delete",):
                connection.connection.execute("PRAGMA journal_mode = MEMORY")


def is_django_test(item: Any) -> bool:
    """Whether Django cleans up after it, with a rollback or with what stands in for its flush."""
    if "django.db" not in sys.modules:
        return False
    cases = sys.modules.get("django.test.testcases")
    if cases and issubclass(getattr(item, "cls", None) or object, cases.TransactionTestCase):
        return True
    fixtures = {"_django_db_helper", "live_server"}.intersection(getattr(item, "fixturenames", ()))
    return bool(fixtures or item.get_closest_marker("django_db"))


def is_transactional(item: Any) -> bool:
    """Whether a pytest function has asked pytest-django for real commits."""
    mark = item.get_closest_marker("django_db")
    is_marked = mark and (mark.kwargs.get("transaction") or any(mark.args[:1]))
    return bool(is_marked or {"transactional_db", "live_server"}.intersection(item.fixturenames))


def is_in_test_transaction() -> bool:
    if "django.test.testcases" not in sys.modules:
        return False
    opened = sys.modules["django.db"].connections.all(initialized_only=True)
    return any(connection.in_atomic_block for connection in opened)
