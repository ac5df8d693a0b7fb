import secrets
from contextlib import ExitStack

import pytest
from sqlalchemy import make_url

from tests.providers.backends import execute
from tests.support.servers import live

DRIVERS = {"postgres": "postgresql+psycopg", "mariadb": "mariadb+pymysql", "mysql": "mysql+pymysql"}


class Developers:
    """A database that was there before the run, with a row that no test may touch."""

    def __init__(self, url, server=None):
        self.url = url
        self.server = server
        self.text = url.render_as_string(hide_password=False)
        execute(url, "CREATE TABLE precious (n int)", "INSERT INTO precious VALUES (1)")

    @property
    def is_intact(self):
        return execute(self.url, "SELECT n FROM precious") == [(1,)]


@pytest.fixture
def developers(project):
    """Makes one on a provider's server, and gives that server to the project."""
    with ExitStack() as cleanup:

        def make(provider):
            if provider == "sqlite":
                return Developers(make_url(f"sqlite:///{project.path / 'developer.db'}"))
            variable, name = f"STOREPROOF_{provider.upper()}", f"developer_{secrets.token_hex(4)}"
            project.env(**{variable: live(variable)})
            server = make_url(live(variable)).set(drivername=DRIVERS[provider])
            execute(server, f"CREATE DATABASE {name}")
            cleanup.callback(execute, server, f"DROP DATABASE {name}")
            return Developers(server.set(database=name), server)

        yield make
