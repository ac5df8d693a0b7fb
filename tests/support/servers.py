"""The servers that this project's tests can use."""

import atexit
import os
from contextlib import ExitStack
from functools import cache

import pytest

from storeproof.problems import ProviderError
from storeproof.providers.api.base import Settings
from storeproof.providers.backends.postgres.provider import Postgres

# Taken at import, because `project` clears these variables for the runs that it starts.
ENVIRON = dict(os.environ)


def missing(what):
    """Skips on a laptop, and fails in CI."""
    message = f"{what}: run the tests through ci/with-servers"
    if ENVIRON.get("CI"):
        pytest.fail(message, pytrace=False)
    pytest.skip(message)


def available(variable):
    """The server's URL, or None on a laptop that has no such server."""
    if "://" in ENVIRON.get(variable, ""):
        return ENVIRON[variable]
    may_start = not ENVIRON.get("CI") or ENVIRON.get(variable) == "local"
    url = _local_postgres() if may_start and variable == "STOREPROOF_POSTGRES" else None
    if url is None and ENVIRON.get("CI"):
        missing(f"{variable} holds no server's URL")
    return url


def live(variable):
    return available(variable) or missing(f"{variable} holds no server's URL")


@cache
def _local_postgres():
    server = ExitStack()
    atexit.register(server.close)
    try:
        return server.enter_context(Postgres.serve(Settings("postgres", value="local")))
    except ProviderError:
        return None


def require_driver(client):
    try:
        if client == "mysqlclient":
            __import__("MySQLdb")
        if client.startswith("mariadb"):
            __import__("mariadb")
        if client == "pyodbc" and "PostgreSQL Unicode" not in __import__("pyodbc").drivers():
            missing("Debian's odbc-postgresql is not installed")
    except ImportError as error:
        missing(str(error))
