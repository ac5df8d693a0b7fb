"""Django: points `DATABASES` at the lent databases, in a pytest process and in its children."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from wrapt import register_post_import_hook

from storeproof.observe.guard.access import KnownDatabases
from storeproof.observe.guard.children import DJANGO_VARIABLE
from storeproof.observe.locations import DEFAULT_PORTS, Location, family_of, odbc_keywords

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
    r"|config_dir|wallet_.*|service_name|sid|protocol|params|mode|access_token|proxy_user"
)
"""Options that belong to the project's own server. A pool would keep connections past a rebuild."""
_ODBC_BEHAVIOUR = re.compile(
    r"mars_connection|language|app|wsid|quotedid|ansinpw|autotranslate|regional|columnencryption"
    r"|usefmtonly|longasmax|keepalive.*|packetsize|tds_version|clientcharset"
)
"""The keywords in mssql-django's `extra_params` that are known to be no part of an address."""

Databases = dict[str, dict[str, Any]]


def replace_databases(
    choose: Callable[[Databases], dict[str, str]], prepare: Callable[[Any], None] = lambda _: None
) -> None:
    """Patches Django, for good, to use other databases.

    `choose` gets the project's aliases, and gives a URL for each one to replace. `prepare` gets
    the connection of each, before Django migrates it.
    """
    urls: dict[str, str] = {}

    def replace_settings(module: Any) -> None:
        configure = module.ConnectionHandler.configure_settings

        def configure_settings(handler: object, given: object) -> Any:
            databases = configure(handler, given)
            if given is None and not urls:
                real = {a: s for a, s in databases.items() if not s["ENGINE"].endswith(".dummy")}
                urls.update(choose(real))
                for alias, url in urls.items():
                    new, test = database_settings(url, real[alias]), real[alias]["TEST"]
                    if new["ENGINE"] != real[alias]["ENGINE"]:
                        test = test | {"CHARSET": None, "COLLATION": None}
                    real[alias].update(new, TEST=test | {"NAME": new["NAME"]})
            return databases

        module.ConnectionHandler.configure_settings = configure_settings

    def replace_creation(module: Any) -> None:
        create = module.BaseDatabaseCreation.create_test_db

        def create_test_db(creation: Any, *args: Any, **kwargs: Any) -> Any:
            """Migrates, and neither creates nor drops: the database is Storeproof's."""
            if creation.connection.alias in urls:
                name = creation.connection.settings_dict["NAME"]
                creation._get_test_db_name = lambda: name
                creation._create_test_db = creation._destroy_test_db = lambda *_, **__: None
                prepare(creation.connection)
            return create(creation, *args, **kwargs)

        module.BaseDatabaseCreation.create_test_db = create_test_db

    register_post_import_hook(replace_settings, "django.db.utils")
    register_post_import_hook(replace_creation, "django.db.backends.base.creation")


def use_driver_of(url: str) -> None:
    """Has Django use psycopg2 if the URL names it. It prefers psycopg, which Storeproof brings."""

    def import_without_psycopg(package: Any) -> None:
        psycopg = sys.modules.get("psycopg")
        sys.modules["psycopg"] = None  # type: ignore[assignment]
        try:
            import_module(f"{package.__name__}.base")
        finally:
            del sys.modules["psycopg"]
            sys.modules.update({"psycopg": psycopg} if psycopg else {})

    if url.startswith("postgresql+psycopg2:"):
        register_post_import_hook(import_without_psycopg, "django.db.backends.postgresql")


def tell_children(lent: dict[str, tuple[str, str]]) -> None:
    """Tells child processes each alias's lent URL and `place_of`.

    It uses a variable, since a password must not go in the journal.
    """
    os.environ[DJANGO_VARIABLE] = json.dumps(lent)


def point_child(databases: KnownDatabases, is_child: Callable[[], bool]) -> None:
    """Gives a child, such as `manage.py`, the databases of its pytest process.

    Settings of its own that name a scratch or an allowed database are left as they are.
    """
    lent = json.loads(os.environ.get(DJANGO_VARIABLE, "{}"))

    def choose(aliases: Databases) -> dict[str, str]:
        return {
            alias: lent[alias][0]
            for alias, settings in aliases.items()
            if is_child() and alias in lent
            if lent[alias][1] == place_of(alias, settings)
            or databases.of(_location(settings)).kind == "foreign"
        }

    if lent:
        use_driver_of(next(iter(lent.values()))[0])
        replace_databases(choose)


def family_of_engine(engine: str) -> str:
    return next((family for family, (_, mark) in _ENGINES.items() if re.search(mark, engine)), "")


def is_in_memory(settings: dict[str, Any]) -> bool:
    """Whether Django would make this alias's test database in memory."""
    name = str(settings["TEST"]["NAME"] or ":memory:")
    is_sqlite = family_of_engine(settings["ENGINE"]) == "sqlite"
    return is_sqlite and (name == ":memory:" or "mode=memory" in name)


def _location(settings: dict[str, Any]) -> Location:
    family = family_of_engine(settings["ENGINE"])
    name, port = str(settings["NAME"]), str(settings["PORT"])
    if family == "sqlite":
        return Location(family, "" if "memory" in name else name)
    number = int(port) if port.isdecimal() else DEFAULT_PORTS.get(family)
    return Location(family, name, settings["HOST"], number)


def place_of(alias: str, settings: dict[str, Any]) -> str:
    """Gives a key that is equal for two aliases that would share a test database."""
    name = str(settings["TEST"]["NAME"] or settings["NAME"])
    apart = alias if not name or is_in_memory(settings) else ""
    if family_of_engine(settings["ENGINE"]) == "oracle":  # There a user is what has the tables.
        apart += settings["TEST"].get("USER") or f"test_{settings['USER']}"
    return "{ENGINE} {HOST} {PORT} {} {}".format(name, apart, **settings)


def database_settings(address: str, old: dict[str, Any]) -> dict[str, Any]:
    """Gives an alias's settings for this address.

    The project's engine and options are kept only on the product that they were written for.
    """
    from sqlalchemy import create_engine, make_url  # Slow to import, and most children need none.

    url = make_url(address)
    family = family_of(url.get_backend_name())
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
        if url.get_driver_name() == "mssqlpython":
            options["python_driver"] = "mssql_python"
        own = old["OPTIONS"].get("extra_params") if engine == old["ENGINE"] else None
        options["extra_params"] = _extra_params(own or "", query)
    elif family == "oracle":
        given = dict(create_engine(url).dialect.create_connect_args(url)[1])
        name, host, port = given.pop("dsn"), "", ""
        options |= {key: given[key] for key in given if key not in ("user", "password")}
    elif family == "postgresql":
        options |= query
    login = {"USER": url.username or "", "PASSWORD": url.password or ""}
    return {"ENGINE": engine, "NAME": name, "HOST": host, "PORT": port, "OPTIONS": options} | login


def _extra_params(own: str, lent: Mapping[str, object]) -> str:
    """Joins the lent address's ODBC keywords, and the project's own that are no address."""
    kept = {k: v for k, v in odbc_keywords(own).items() if _ODBC_BEHAVIOUR.fullmatch(k.lower())}
    pairs = {key.lower(): (key, str(text)) for key, text in (*kept.items(), *lent.items())}
    return ";".join(
        f"{key}={{{text.replace('}', '}}')}}}" if re.search(r"[;{}]", text) else f"{key}={text}"
        for key, text in pairs.values()
    )
