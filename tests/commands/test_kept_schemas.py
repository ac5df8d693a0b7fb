"""A built schema that is kept between runs is never stale, and leaves nothing but on request."""

import random
from pathlib import Path

import pytest

from storeproof.providers.api.base import Settings
from storeproof.providers.backends.postgres.provider import Postgres
from storeproof.providers.kept_schemas import store
from storeproof.providers.kept_schemas.inputs import Inputs
from storeproof.providers.sql.reset import KEPT_PREFIX, Copy

REUSED, NOT_KEPT = "The migrations did not run", "is not kept"
SETTINGS = """
    import os
    INSTALLED_APPS = ["shop", "other"]
    DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "dev.db"}}
    FROM_VARIABLE = os.environ.get("SHOP_AT_START", "")
    from own_settings import *
"""
MODELS = """
    import pathlib
    from django.db import models
    AT_IMPORT = pathlib.Path("at_import.txt").read_text()
    class Seed(models.Model):
        value = models.CharField(max_length=40, primary_key=True)
"""
MIGRATION = """
    from django.db import migrations
    def seed(apps, editor):
        import glob, importlib, os
        from django.conf import settings
        for value in filter(None, {values}):
            apps.get_model("shop", "Seed").objects.create(value=value)
    class Migration(migrations.Migration):
        dependencies = {after}
        operations = [{first}migrations.RunPython(seed)]
"""
CREATE = (
    'migrations.CreateModel("Seed", [("value", __import__("django.db").db.models'
    ".CharField(max_length=40, primary_key=True))]), "
)
READS = """[
            __import__("helper").VALUE, open("data.txt").read(), os.environ.get("SHOP_LATER"),
            settings.FROM_VARIABLE, settings.FROM_FILE, settings.FROM_FIXTURE,
            importlib.import_module("shop.models").AT_IMPORT,
            importlib.import_module("loaded_" + "by_tests").value(),
            os.path.exists("flag") and open("flag").read(),
            *(os.path.basename(name) for name in glob.glob("seeds/*")),
            __import__("importlib.metadata").metadata.version("library"),
        ]"""
TEST = """
    import os, pytest, loaded_by_tests, view
    from shop.models import Seed
    @pytest.mark.django_db
    def test_seeds():
        values = Seed.objects.values_list("value", flat=True)
        with open("found", "w") as found: print(*values, file=found)
"""
FIXTURE = """
    import pytest
    @pytest.fixture(scope="session", autouse=True)
    def django_db_modify_db_settings():
        from django.conf import settings
        settings.FROM_FIXTURE = {!r}
"""
RECEIVER = """
    from django.db.models.signals import post_migrate
    def seed(**_): __import__("shop.models").models.Seed.objects.get_or_create(value={!r})
    post_migrate.connect(seed)
"""


def migration(values, after=(("shop", "m0"),), first=""):
    return MIGRATION.format(values=values, after=list(after), first=first)


def install_library(project, version):
    for old in project.path.glob("library-*.dist-info"):
        old.rename(old.with_name(f"library-{version}.dist-info"))
    project.write(f"library-{version}.dist-info/METADATA", f"Name: library\nVersion: {version}\n")


def add_migrations_to_other(project, value):
    project.write("other/migrations/__init__.py")
    project.write("other/migrations/m0.py", migration([value]))


def writes(name, text="{}"):
    return lambda project, value: project.write(name, text.replace("{}", value))


EDITS = {
    "a migration": lambda p, value: p.write("shop/migrations/m1.py", migration([value])),
    "a new migration": lambda p, value: p.write(
        "shop/migrations/m2.py", migration([value], [("shop", "m1")])
    ),
    "an application's first migration": add_migrations_to_other,
    "a module that it imports": writes("helper.py", "VALUE = '{}'"),
    "a module that tests had imported": writes("constants.py", "VALUE = '{}'"),
    "a data file": writes("data.txt"),
    "a file that was read at import": writes("at_import.txt"),
    "a file that was missing": writes("flag"),
    "a folder": lambda p, value: p.write(f"seeds/{value}"),
    "a variable": lambda p, value: p.env(SHOP_LATER=value),
    "a variable of the settings": lambda p, value: p.env(SHOP_AT_START=value),
    "a setting": writes("own_settings.py", "FROM_FILE = '{}'"),
    "a fixture's setting": lambda p, value: p.write("conftest.py", FIXTURE.format(value)),
    "a receiver that tests import": lambda p, value: p.write("view.py", RECEIVER.format(value)),
    "a package's version": install_library,
}


@pytest.fixture
def shop(project):
    project.configure("[tool.storeproof.app]", 'django = "settings"')
    project.env(PYTEST_ADDOPTS="-p pytest_django.plugin", PYTHONPYCACHEPREFIX=None)
    files = {
        "settings.py": SETTINGS,
        "own_settings.py": "FROM_FILE = ''",
        "conftest.py": FIXTURE.format(""),
        "shop/models.py": MODELS,
        "shop/migrations/m0.py": migration(READS, [], CREATE),
        "shop/migrations/m1.py": migration([]),
        "helper.py": "VALUE = ''",
        "constants.py": "VALUE = ''",
        "loaded_by_tests.py": "from constants import VALUE\ndef value(): return VALUE",
        "test_shop.py": TEST,
    }
    empty = "shop/__init__.py", "shop/migrations/__init__.py", "other/__init__.py", "view.py"
    for name, text in (files | dict.fromkeys((*empty, "data.txt", "at_import.txt"), "")).items():
        project.write(name, text)
    install_library(project, "0")
    return project


def run_on(project, provider, *arguments):
    run = project.pytest(f"--storeproof-provider={provider}", *arguments)
    assert run.exit == 0, run.output
    return run.output, set((project.path / "found").read_text().split())


def test_no_edit_of_any_input_is_served_a_stale_schema(shop):
    chance = random.Random(32)
    run_on(shop, "sqlite")
    for kind in chance.sample(sorted(EDITS), len(EDITS)):
        value = str(chance.randrange(10**8, 10**9))
        EDITS[kind](shop, value)
        output, seeds = run_on(shop, "sqlite")
        assert value in seeds and REUSED not in output, kind
        assert NOT_KEPT not in output, output

    shop.write("test_shop.py", TEST, "def test_another(): pass")
    output, again = run_on(shop, "sqlite")

    assert REUSED in output and again == seeds
    assert REUSED not in run_on(shop, "sqlite", "--create-db")[0]
    assert REUSED not in run_on(shop, "sqlite", "--storeproof-gate=shard")[0]


def test_a_build_that_a_copy_would_not_repeat_is_not_kept(shop):
    shop.write("helper.py", "VALUE = open('made', 'w').close()")

    output, _ = run_on(shop, "sqlite")

    assert f"{NOT_KEPT} on sqlite: they wrote to {shop.path / 'made'}" in output


REVISION = """
    from alembic import op
    revision, down_revision = "a", None
    def upgrade():
        op.execute("CREATE TABLE seeds (value varchar(40) PRIMARY KEY, n int CHECK (n > 0))")
        op.execute("INSERT INTO seeds VALUES ('{}', 2)")
"""


@pytest.fixture
def with_alembic(project):
    app = "[tool.storeproof.app]", 'env = { DATABASE_URL = "{url}" }'
    project.configure('schema = "alembic.ini"', *app)
    project.write("alembic.ini", "[alembic]\nscript_location = %(here)s/db")
    project.write(
        "db/env.py",
        """
        import os, sqlalchemy
        from alembic import context
        with sqlalchemy.create_engine(os.environ["DATABASE_URL"]).begin() as connection:
            context.configure(connection=connection)
            context.run_migrations()
        """,
    )
    project.write("db/versions/a.py", REVISION.format("first"))
    project.write(
        "test_seeds.py",
        """
        import os, sqlalchemy
        def test_seeds():
            with sqlalchemy.create_engine(os.environ["DATABASE_URL"]).begin() as connection:
                values = connection.exec_driver_sql("SELECT value FROM seeds").scalars()
                with open("found", "w") as found: print(*values, file=found)
        """,
    )
    return project


def test_alembics_schema_is_kept_for_mariadb(with_alembic, mariadb):
    with_alembic.env(STOREPROOF_MARIADB=mariadb)
    run_on(with_alembic, "mariadb")

    output, seeds = run_on(with_alembic, "mariadb")

    assert REUSED in output and seeds == {"first"}


def test_only_reuse_db_leaves_a_template_and_clean_knows_it(with_alembic, postgres):
    project, server = with_alembic, Postgres(Settings("postgres", value=postgres))
    project.env(STOREPROOF_POSTGRES=postgres)

    def templates():
        return {name for name in server.server_objects().databases if KEPT_PREFIX in name} - others

    others = set()
    others = templates()
    run_on(project, "postgres")
    assert not templates()
    output, seeds = run_on(project, "postgres", "--reuse-db")
    assert REUSED in output and seeds == {"first"}
    [first] = templates()

    project.write("db/versions/a.py", REVISION.format("the_second"))
    output, seeds = run_on(project, "postgres", "--reuse-db")
    assert REUSED not in output and seeds == {"the_second"}
    [second] = templates()
    output, seeds = run_on(project, "postgres", "--reuse-db")

    assert REUSED in output and seeds == {"the_second"} and templates() == {second} != {first}
    assert "--reuse-db kept" in server.describe(second).removable[0]
    assert server.drop(second) and not templates()


def test_the_cache_is_bounded_and_a_damaged_file_is_only_a_miss(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for number in range(store.MAX_KEPT + 3):
        store.keep(f"key{number}", store.Kept(Inputs(), "same", 0, Copy(script=f"rows {number}")))
    files = list(Path(tmp_path).rglob("*.schema"))
    assert len(files) == store.MAX_KEPT
    key, content = files[0].name.partition("-")[0], files[0].read_bytes()
    assert store.find(key, lambda _: "same") and not store.find(key, lambda _: "another")

    for damaged in b"", content[:-3], content.replace(b"rows", b"cows"):
        files[0].write_bytes(damaged)
        assert store.find(key, lambda _: "same") is None
