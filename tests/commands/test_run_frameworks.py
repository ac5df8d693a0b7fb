"""`storeproof run` on Django and Flask projects."""

import shutil

import pytest
from sqlalchemy import make_url

from storeproof.integrations.django_settings import database_settings
from tests.providers.backends import in_mode
from tests.support.project import REPOSITORY


def test_django_settings_are_found_beside_a_manage_py_in_a_subfolder(project):
    project.configure("[tool.storeproof.app]", 'django = "shop.settings"')
    project.write("src/manage.py", "")
    project.write(
        "src/shop/settings.py", "DATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3'}}"
    )
    project.write(
        "test_shop.py",
        "from django.db import connection",
        "def test_it(db): connection.cursor().execute('CREATE TABLE notes (id int)')",
    )

    run = project.storeproof("run", "-p", "pytest_django.plugin")

    assert (run.exit, run.by_provider("test_it")) == (0, {"sqlite": "passed"})


def test_a_second_alias_on_a_disposable_database_is_refused_plainly(project, postgres):
    table = "[tool.storeproof.provider.postgres]", "disposable = true"
    project.configure("[tool.storeproof.app]", 'django = "two"', *table)
    project.write(
        "two.py",
        "DATABASES = {a: {'ENGINE': 'django.db.backends.sqlite3'} for a in ('default', 'other')}",
        "INSTALLED_APPS = ['django.contrib.auth', 'django.contrib.contenttypes']",
    )

    with in_mode("postgres-disposable") as login:
        project.env(STOREPROOF_POSTGRES=login.value)
        run = project.storeproof(
            "run", "--storeproof-provider=postgres", "-p", "pytest_django.plugin"
        )

    assert run.exit == 1 and "ERROR: in-use: postgres is disposable" in run.output
    assert "Traceback" not in run.output


def copy_example(project, name, postgres, mariadb):
    ignore = shutil.ignore_patterns("storeproof-report", "__pycache__")
    shutil.copytree(REPOSITORY / "examples" / name, project.path, dirs_exist_ok=True, ignore=ignore)
    project.env(STOREPROOF_POSTGRES=postgres, STOREPROOF_MARIADB=mariadb, CI="true")


def test_the_flask_example(project, postgres, mariadb):
    copy_example(project, "flask", postgres, mariadb)

    run = project.storeproof("run")

    assert (run.exit, run.verdict) == (0, "pass")
    assert len(run.results(outcome="passed")) == 9


def test_the_django_example_and_what_is_refused_there(project, postgres, mariadb):
    copy_example(project, "django", postgres, mariadb)
    project.write(
        "tests/test_more.py",
        """
        import pytest
        from storeproof import SQL, Suite
        from tickets.models import Show

        @pytest.mark.django_db
        def test_wrapped(crash): pass

        def test_time_zone(db, settings):
            settings.TIME_ZONE, settings.USE_TZ = "Asia/Tokyo", False

        class Shows(Suite):
            def test_with_a_user(self, store, admin_user, db):
                assert (store.count(), admin_user.pk > 0, db.provider != "") == (1, True, True)

        class TestShows(Shows):
            providers = SQL
            def create(self, db): return Show.objects
        """,
    )

    run = project.storeproof("run", "-p", "pytest_django.plugin")

    failed = run.results(outcome="failed")
    assert {(r["clause"], "in-transaction" in r["reason"]) for r in failed} == {
        ("test_wrapped", True)
    }
    assert run.codes == {"clause-failed"}
    assert len(run.results(outcome="passed")) == 3 * 8
    assert set(run.by_provider("test_time_zone").values()) == {"no_database"}
    assert list(project.path.rglob("*.db")) == []


@pytest.mark.parametrize(
    ("url", "engine", "name", "options"),
    [
        (
            "postgresql://u:p@h/lent?sslmode=disable",
            "postgis",
            "lent",
            {"sslmode", "isolation_level"},
        ),
        ("mssql+pyodbc://u:p@h/lent?driver=D", "mssql", "lent", {"driver", "extra_params"}),
        ("oracle+oracledb://u:p@h/?service_name=lent", "oracle", "SERVICE_NAME=lent", set()),
    ],
)
def test_djangos_settings_keep_nothing_of_the_projects_own_address(url, engine, name, options):
    own = {"service": "live", "hostaddr": "live", "isolation_level": 4}
    old = {"ENGINE": "django.contrib.gis.db.backends.postgis", "OPTIONS": own}

    new = database_settings(make_url(url), old)

    assert new["ENGINE"].endswith(engine) and name in new["NAME"]
    assert (set(new["OPTIONS"]), new["USER"], new["PASSWORD"]) == (options, "u", "p")
