import os

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support.exhaustive import is_exhaustive  # noqa: E402
from tests.support.project import Project  # noqa: E402
from tests.support.servers import live  # noqa: E402

# No test needs the system's certificates, which PyMySQL would read again for each connection.
os.environ["SSL_CERT_FILE"] = os.devnull


@pytest.fixture
def project(pytester, monkeypatch):
    """An empty project of a user's, with none of this run's variables."""
    return Project(pytester, monkeypatch)


@pytest.fixture
def postgres():
    """The connection string of a live PostgreSQL server, as a superuser."""
    return live("STOREPROOF_POSTGRES")


@pytest.fixture
def mariadb():
    """The connection string of a live MariaDB server, with every right."""
    return live("STOREPROOF_MARIADB")


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="Run every test, as CI does.")


def pytest_collection_modifyitems(config, items):
    """Leaves the exhaustive tests to CI, unless the command line selects some tests itself."""
    is_narrowed = config.option.keyword or config.args_source == config.ArgsSource.ARGS
    if not (os.environ.get("CI") or config.getoption("exhaustive") or is_narrowed):
        config.hook.pytest_deselected(items=[item for item in items if is_exhaustive(item)])
        items[:] = [item for item in items if not is_exhaustive(item)]
