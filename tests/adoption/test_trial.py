import socket
import sqlite3
import tomllib
from contextlib import closing

import pytest
from click.testing import CliRunner

from storeproof.adoption import trial
from storeproof.cli import main

USES = """
def use(engine):
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE IF NOT EXISTS t (v int)")
    engine.dispose()
"""


@pytest.fixture
def init(project, postgres, monkeypatch):
    for limit in "SECONDS", "SAMPLE_SECONDS":
        monkeypatch.setattr(trial, limit, 600)
    project.env(STOREPROOF_POSTGRES=postgres, DATABASE_URL=None, DJANGO_SETTINGS_MODULE=None)

    def run():
        done = CliRunner().invoke(main, ["init"], catch_exceptions=False)
        settings = tomllib.loads((project.path / "pyproject.toml").read_text())
        return done, settings["tool"]["storeproof"]

    return run


def test_it_writes_the_variable_and_the_redirect_that_it_saw_work(project, init):
    project.write("unused.py", "import os", "os.getenv('OLD_DATABASE_URL')")
    project.write("test_many.py", *(f"def test_{number}(): pass" for number in range(100)))
    project.write(
        "test_shop.py",
        "import os, sqlalchemy as sa",
        USES,
        """
        def test_variable():
            use(sa.create_engine(os.environ.get("SHOP_" + "DB_URL", "sqlite://")))

        def test_own_engine():
            use(sa.create_engine(sa.URL.create("sqlite")))
        """,
    )

    done, table = init()

    assert table["app"] == {"env": {"SHOP_DB_URL": "{url}"}, "redirect": True}
    assert done.output.startswith("Running a sample of the tests")
    assert "postgres: 2 of 22 sampled tests reached the lent database, through" in done.output
    assert "sqlite: 2 of 22" in done.output and "The suite has 102." in done.output
    assert {one.name for one in project.path.iterdir()}.isdisjoint({"tests", "storeproof-report"})


def test_it_tries_another_form_and_leaves_out_a_provider_that_cannot_work(project, init):
    project.write(
        "test_shop.py",
        """
        import os, psycopg, sqlalchemy

        def test_rows():
            with psycopg.connect(os.environ["DATABASE_URL"]) as c:
                c.execute("CREATE TABLE t (v int)")
        """,
    )

    done, table = init()

    assert (table["providers"], table["app"]) == (
        ["postgres"],
        {"env": {"DATABASE_URL": "{plain_url}"}},
    )
    assert "No sampled test worked on SQLite" in done.output


def test_it_harms_neither_the_users_database_nor_another_server(project, init):
    with closing(sqlite3.connect(own := project.path / "own.db")) as connection:
        connection.execute("CREATE TABLE t (v int)")
    before = own.read_bytes()
    project.configure('providers = ["sqlite"]', "[tool.storeproof.app]")
    with socket.create_server(("127.0.0.1", 0)) as cache:
        project.env(STORE=f"sqlite:///{own}", CACHE=str(cache.getsockname()[1]))
        project.write(
            "test_shop.py",
            """
            import os, socket, sqlalchemy as sa

            def test_drop():
                sa.create_engine(os.environ["STORE"]).connect().exec_driver_sql("DROP TABLE t")

            def test_delete():
                os.remove("own.db")

            def test_flush():
                with socket.create_connection(("127.0.0.1", int(os.environ["CACHE"]))) as cache:
                    cache.sendall(b"FLUSHALL")
            """,
        )

        done, table = init()

        with cache.accept()[0] as client:
            assert client.recv(100) == b""
    assert own.read_bytes() == before
    assert (done.exit_code, table) == (1, {"providers": ["sqlite"], "app": {}})
    assert "The guard stopped 2 tests" in done.output
    assert 'Try STORE = "{url}".' in done.output
    assert "The trial kept the tests from sending to tcp://127.0.0.1" in done.output


def test_djangos_settings_take_the_providers_branch(project, init):
    project.env(PYTEST_PLUGINS="storeproof.plugin,xdist.plugin,pytest_django.plugin")
    project.write(
        "site_settings.py",
        """
        import os
        INSTALLED_APPS = ["django.contrib.contenttypes"]
        engine = "postgresql" if os.getenv("DB") == "postgres" else "sqlite3"
        DATABASES = {"default": {"ENGINE": f"django.db.backends.{engine}", "NAME": "shop"}}
        """,
    )
    project.write("unused.py", "import os", "if os.getenv('KIND') == 'postgres': pass")
    project.write(
        "test_shop.py",
        """
        from django.contrib.contenttypes.models import ContentType

        def test_rows(db):
            assert ContentType.objects.count()
        """,
    )

    done, table = init()

    own = {"postgres": {"env": {"DB": "postgres"}}}
    assert table["app"] == {"django": "site_settings", "provider": own}
    assert "postgres: 1 of 1" in done.output and "chose SQLite" not in done.output


def test_a_suite_that_cannot_start_is_told_why_with_no_password(project, init):
    project.write("test_shop.py", "import sqlite3")
    project.write("conftest.py", "raise RuntimeError('no postgresql://me:hunter2@db/shop')")

    done, _ = init()

    assert "RuntimeError: no postgresql://me:***@db/shop" in done.output
    assert "Make `pytest` run by itself first" in done.output


def test_a_test_that_never_ends_is_stopped_in_time(project, init, monkeypatch):
    monkeypatch.setattr(trial, "SECONDS", 1)
    monkeypatch.setattr(trial, "STOP_SECONDS", 0.2)
    project.write("test_shop.py", "import sqlite3, time", "def test_wait(): time.sleep(3600)")

    done, table = init()

    assert "no test ended in the time" in done.output
    assert table["app"] == {}


def test_a_configuration_that_misses_is_kept_and_one_that_works_is_shown(project, init):
    project.configure('providers = ["postgres"]', "[tool.storeproof.app]")
    test = "def test_rows(): use(sa.create_engine('sqlite://'))"
    project.write("test_shop.py", "import sqlalchemy as sa", USES, test)

    done, table = init()

    assert (done.exit_code, table["app"]) == (1, {})
    assert "0 of 1 sampled" in done.output and "Set redirect = true" in done.output
    assert "[tool.storeproof.app]\nredirect = true" in done.output


def test_an_engine_is_redirected_though_its_tests_can_only_fail_on_the_server(project, init):
    project.write(
        "test_shop.py",
        """
        import sqlalchemy as sa

        def test_unnamed_enum():
            table = sa.Table("t", sa.MetaData(), sa.Column("v", sa.Enum("a", "b")))
            table.create(sa.create_engine("sqlite://"))
        """,
    )

    done, table = init()

    assert table["app"] == {"redirect": True} and "ENUM type requires a name" in done.output
