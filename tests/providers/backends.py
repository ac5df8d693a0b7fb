"""Each provider in each of its modes, on a real server, beside an operator's own data."""

import json
import secrets
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import pytest
from sqlalchemy import NullPool, create_engine, make_url

from storeproof.config import Config, ProviderConfig
from storeproof.providers.backends.oracle.namespaces import RIGHTS
from storeproof.providers.registry import resolve
from tests.support.servers import ENVIRON, live

PASSWORD = "Tr1cky p@ss/w%rd;'&<é€>"
"""Of the logins that these tests make."""


def entry_for(name, value, **table):
    config = Config(provider={name: ProviderConfig(**table)} if table else {})
    return resolve(config, {f"STOREPROOF_{name.upper()}": value}).entries[name]


def provider_for(name, value, **table):
    entry = entry_for(name, value, **table)
    assert entry.problem is None
    return entry.provider_class()(entry.settings)


def new_name():
    return f"storeproof_{secrets.token_hex(8)}"


def execute(url, *statements):
    """The rows of the last."""
    engine = create_engine(url, poolclass=NullPool)
    with engine.begin() as connection:
        if engine.dialect.name == "postgresql":
            connection.connection.driver_connection.autocommit = True
        for statement in statements:
            result = connection.exec_driver_sql(
                statement, execution_options={"no_parameters": True}
            )
        return [tuple(row) for row in result] if result.returns_rows else None


def eventually(condition):
    """A server notices a closed connection a moment later."""
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.05)
    return False


def server(name):
    """PostgreSQL and MariaDB are there in CI. The others run where their variable is set."""
    variable = f"STOREPROOF_{name.upper()}"
    if name in ("postgres", "mariadb"):
        return live(variable)
    if not ENVIRON.get(variable):
        pytest.skip(f"{variable} is not set")
    return ENVIRON[variable]


@dataclass
class Backend:
    name: str
    value: str
    table: dict = field(default_factory=dict)
    login: str | None = None
    admin: object = None
    """The URL of the same database, with every right."""

    def provider(self):
        return provider_for(self.name, self.value, **self.table)

    @property
    def given(self):
        """The URL of the database that the operator named."""
        return self.provider().base

    def configure(self, project):
        lines = [f"{key} = {json.dumps(value)}" for key, value in self.table.items()]
        table = f"[tool.storeproof.provider.{self.name}]"
        project.configure(f'providers = ["{self.name}"]', table, *lines)
        project.env(**{f"STOREPROOF_{self.name.upper()}": self.value})

    @contextmanager
    def namespace(self):
        provider, name = self.provider(), new_name()
        provider.create(name)
        try:
            yield provider, name
        finally:
            provider.drop(name)

    def kill_a_run(self):
        """The name of the namespace that it leaves, with a table in it, as its schema built."""
        name = new_name()
        script = (
            "import os; from tests.providers.backends import *\n"
            f"provider = provider_for({self.name!r}, {self.value!r}, **{self.table!r})\n"
            f"provider.create({name!r})\n"
            f"execute(provider.url({name!r}), 'CREATE TABLE orphan (n INTEGER)')\n"
            f"provider.record_build({name!r})\n"
            "os.kill(os.getpid(), 9)"
        )
        root = __file__.rpartition("tests")[0]
        assert (
            subprocess.run([sys.executable, "-"], input=script.encode(), cwd=root).returncode == -9
        )
        assert eventually(lambda: name in self.provider().leftovers())
        return name


@contextmanager
def backend(name, rights="create", **table):
    """A new login and database. `rights`: "create", "schema", "tables" or "none"."""
    value = server(name)
    if name == "oracle":
        with _oracle(value, table) as found:
            yield found
        return
    if name == "sqlserver":
        with _sql_server(value, table) as found:
            yield found
        return
    root, login = provider_for(name, value).base, f"login_{secrets.token_hex(6)}"
    password = PASSWORD.replace("'", "''")
    with ExitStack() as cleanup:
        if name == "postgres":
            execute(root, f"CREATE ROLE {login} LOGIN PASSWORD '{password}'")
            cleanup.callback(execute, root, f"DROP ROLE {login}")
            grants = {
                "create": [f"ALTER ROLE {login} CREATEDB"],
                "schema": [f"GRANT CREATE ON DATABASE {login} TO {login}"],
            }.get(rights, [])
            grants += [f"GRANT ALL ON SCHEMA public TO {login}"] if rights != "none" else []
            force = " WITH (FORCE)"
        else:
            execute(root, f"CREATE USER {login} IDENTIFIED BY '{password}'")
            cleanup.callback(execute, root, f"DROP USER {login}")
            grants = [f"GRANT {'SELECT' if rights == 'none' else 'ALL'} ON {login}.* TO {login}"]
            grants += [f"GRANT ALL ON `storeproof\\_%`.* TO {login}"] if rights == "create" else []
            force = ""
        execute(root, f"CREATE DATABASE {login}")
        cleanup.callback(execute, root, f"DROP DATABASE {login}{force}")
        admin = root.set(database=login)
        if grants:
            execute(admin, *grants)
        url = make_url(value).set(username=login, password=PASSWORD, database=login)
        yield Backend(name, url.render_as_string(hide_password=False), table, login, admin)


@contextmanager
def _sql_server(value, table):
    """TEST_SQLSERVER_PRODUCT accepts a compatible server."""
    if product := ENVIRON.get("TEST_SQLSERVER_PRODUCT"):
        table = table | {"product": product}
    provider, login = provider_for("sqlserver", value), f"login_{secrets.token_hex(6)}"
    password = f"Aa1_{secrets.token_hex(8)}"
    with provider.connect_as_admin() as admin, ExitStack() as cleanup:
        admin.run(f"CREATE LOGIN {login} WITH PASSWORD = '{password}'")
        cleanup.callback(admin.run, f"DROP LOGIN {login}")
        admin.run(f"CREATE DATABASE {login}")
        cleanup.callback(provider._strategy.remove, admin, login)
        admin.run(f"ALTER AUTHORIZATION ON DATABASE::{login} TO {login}")
        ends_leaks = "VIEW SERVER STATE, ALTER ANY CONNECTION"
        rights = ends_leaks if table.get("disposable") else "CREATE ANY DATABASE"
        admin.run(f"GRANT {rights} TO {login}")
        url = provider.base.set(username=login, password=password, database=login)
        yield Backend("sqlserver", url.render_as_string(hide_password=False), table)


@contextmanager
def _oracle(value, table):
    """Only SYS can grant DBMS_LOCK itself, so the login gets the role that has it."""
    provider, login = provider_for("oracle", value), f"login_{secrets.token_hex(6)}"
    password = f"Aa1_{secrets.token_hex(8)}"
    with provider.connect_as_admin() as admin:
        admin.run(f'CREATE USER {login} IDENTIFIED BY "{password}"')
        try:
            roles = "SELECT_CATALOG_ROLE, EXECUTE_CATALOG_ROLE, UNLIMITED TABLESPACE"
            admin.run(f"GRANT CREATE USER, DROP USER, ALTER SYSTEM, {roles} TO {login}")
            admin.run(f"GRANT {RIGHTS} TO {login} WITH ADMIN OPTION")
            url = provider.base.set(username=login, password=password)
            yield Backend("oracle", url.render_as_string(hide_password=False), table)
        finally:
            provider._strategy.remove(admin, login)


MODES = {
    "postgres": ("postgres", "create", {}),
    "postgres-disposable": ("postgres", "tables", {"disposable": True}),
    "mariadb": ("mariadb", "create", {}),
    "mariadb-disposable": ("mariadb", "tables", {"disposable": True}),
    "mysql": ("mysql", "create", {}),
    "mysql-disposable": ("mysql", "tables", {"disposable": True}),
    "sqlserver": ("sqlserver", "create", {}),
    "sqlserver-disposable": ("sqlserver", "tables", {"disposable": True}),
    "oracle": ("oracle", "create", {}),
}


def in_mode(mode):
    name, rights, table = MODES[mode]
    return backend(name, rights, **table)
