"""Alembic projects as `alembic init` writes them, and as applications then edit them."""

import io
import logging
import sys
from contextlib import chdir

import pytest
from alembic import command
from alembic.config import Config

from storeproof import alembic
from storeproof.problems import StoreproofError
from tests.providers.reset.modes import pool_in
from tests.providers.reset.shop import commit

REVISION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "one", None

def upgrade():
    plans = op.create_table("plans", sa.Column("id", sa.Integer, primary_key=True))
    parent = sa.ForeignKey("plans.id", ondelete="CASCADE")
    perks = op.create_table("perks", sa.Column("plan", sa.Integer, parent))
    op.bulk_insert(plans, [{"id": 1}])
    op.bulk_insert(perks, [{"plan": 1}])
    recreate = "always" if op.get_bind().dialect.name == "sqlite" else "auto"
    with op.batch_alter_table("plans", recreate=recreate) as batch:
        batch.add_column(sa.Column("name", sa.String(9)))
"""
APPLICATION = """
from sqlalchemy import create_engine
from sqlalchemy.ext.asyncio import create_async_engine

URL = "sqlite:///development.db"
engine = create_engine(URL)
async_engine = create_async_engine("sqlite+aiosqlite:///development.db")
"""
CONFIGURED = "config = context.config\n"
CONNECT = "    with connectable.connect() as connection:"
ASYNC_CONNECT = "    async with connectable.connect() as connection:"
OVERWRITE = CONFIGURED + "import shop_app\nconfig.set_main_option('sqlalchemy.url', shop_app.URL)\n"
ENVS = {
    "plain": ("generic", "", ""),
    "toml": ("pyproject", "", ""),
    "async": ("async", "", ""),
    "overwrites-url": ("generic", CONFIGURED, OVERWRITE),
    "async-overwrites-url": ("async", CONFIGURED, OVERWRITE),
    "own-engine": (
        "generic",
        CONNECT,
        f"    from shop_app import engine as connectable\n{CONNECT}",
    ),
    "own-async-engine": (
        "async",
        ASYNC_CONNECT,
        f"    from shop_app import async_engine as connectable\n{ASYNC_CONNECT}",
    ),
}


@pytest.fixture
def mode():
    return "sqlite"


@pytest.fixture
def application(tmp_path):
    def write(template="generic", old="", new="", revision=REVISION):
        with chdir(tmp_path):
            config = Config("alembic.ini", "pyproject.toml", stdout=io.StringIO())
            command.init(config, "migrations", template)
        env = tmp_path / "migrations" / "env.py"
        assert old in env.read_text()
        env.write_text(env.read_text().replace(old, new))
        (tmp_path / "migrations" / "versions" / "one.py").write_text(revision)
        (tmp_path / "shop_app.py").write_text(APPLICATION)
        return alembic(tmp_path / "alembic.ini")

    yield write
    sys.modules.pop("shop_app", None)
    assert list(tmp_path.rglob("*.db")) == []


def assert_migrated(pool, schema):
    engine = pool.take(schema).engine
    assert commit(engine, "SELECT * FROM perks, plans, alembic_version") == [(1, 1, None, "one")]


@pytest.mark.parametrize(
    ("mode", "env"),
    [
        *(("sqlite", env) for env in ENVS),
        *(
            (mode, env)
            for mode in ("postgres", "mariadb")
            for env in ("plain", "async", "own-engine")
        ),
    ],
)
def test_an_ordinary_env_migrates_the_test_database_alone(pool, application, env):
    """The logins of the servers have a % in their password."""
    schema = application(*ENVS[env])
    logger, handlers, path = logging.getLogger("shop"), logging.root.handlers[:], sys.path[:]

    assert_migrated(pool, schema)

    assert (logger.disabled, logging.root.handlers, sys.path) == (False, handlers, path)


def test_an_async_env_runs_on_asyncpg(application):
    with pool_in("postgres", async_driver="asyncpg") as pool:
        assert_migrated(pool, application("async"))


def test_a_revision_that_uses_the_applications_engine_is_refused(pool, application):
    schema = application(revision=f"{REVISION}    import shop_app; shop_app.engine.connect()\n")

    with pytest.raises(StoreproofError, match=r"foreign-database.*development\.db"):
        pool.take(schema)


def test_an_env_that_migrates_nothing_is_refused(pool, application):
    schema = application("generic", "\n    run_migrations_online()", "\n    pass")

    with pytest.raises(StoreproofError, match="without running the migrations"):
        pool.take(schema)


def test_paths_are_found_whatever_the_current_folder(pool, application, tmp_path):
    application()
    ini = tmp_path / "alembic.ini"
    ini.write_text(ini.read_text().replace("%(here)s/migrations", "migrations"))
    module = {"__file__": str(tmp_path / "tests" / "deep" / "test_it.py"), "alembic": alembic}

    schema = eval("alembic('alembic.ini')", module)

    assert {schema} == {alembic(ini), alembic(str(tmp_path / "migrations" / ".." / ini.name))}
    assert_migrated(pool, schema)


def test_a_missing_configuration_is_named(pool):
    with pytest.raises(StoreproofError, match=r"bad-migrations.*nowhere\.ini"):
        pool.take(alembic("nowhere.ini"))
