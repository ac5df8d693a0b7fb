"""A Django project's tests run as its own runner would run them."""

import pytest

from storeproof.integrations.django_checks import differences
from storeproof.integrations.django_project import DjangoProject
from storeproof.integrations.django_settings import place_of
from storeproof.problems import StoreproofError

DJANGO = "-p", "pytest_django.plugin"
SQLITE = "django.db.backends.sqlite3"
SETTINGS = f"""
    SECRET_KEY = "x"
    INSTALLED_APPS = ["shop"]
    DATABASES = {{"default": {{"ENGINE": "{SQLITE}", "NAME": "dev.sqlite3"}}}}
    """
MANAGE_PY = """
    import os, sys
    from django.core.management import execute_from_command_line
    os.environ["FROM_DOT_ENV"] = "loaded"
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "site_settings")
    execute_from_command_line(sys.argv)
    """
MODELS = """
    from django.db import models
    class Item(models.Model):
        id = models.AutoField(primary_key=True)
        name = models.CharField(max_length=20)
    """
FAILING_CHECK = """
    from django.core import checks
    @checks.register(checks.Tags.database)
    def fits(databases=None, **kwargs):
        return [checks.Error("Unfit.", id="shop.E001")] if databases else []
    """
ITEMS = """
    from django.test import TestCase
    from shop.models import Item
    class Items(TestCase):
        def test_it(self): Item.objects.create()
    """


def write_shop(project, folder="", models=""):
    project.write(f"{folder}shop/__init__.py", "")
    project.write(f"{folder}shop/models.py", MODELS, models)


def on(project, provider, *arguments):
    return project.pytest(f"--storeproof-provider={provider}", *DJANGO, *arguments)


def outcomes(run, provider):
    return {result["test"]: result["outcome"] for result in run.results(provider=provider)}


def test_the_runner_chooses_the_tests_and_prepares_them(project):
    project.configure("[tool.storeproof.app]", 'django = "site_settings"')
    write_shop(project, "src/")
    project.write("src/manage.py", MANAGE_PY)
    project.write(
        "src/site_settings.py",
        SETTINGS,
        """
        import os, sys
        SEEN = [sys.argv[1], os.environ["FROM_DOT_ENV"]]
        TEST_RUNNER = "runner.Runner"
        DATABASES["replica"] = {**DATABASES["default"], "TEST": {"MIRROR": "default"}}
        DATABASES["other"] = {**DATABASES["default"]}
        """,
    )
    project.write(
        "src/runner.py",
        """
        import pathlib, warnings
        from django.conf import settings
        from django.test import override_settings, runner
        class Runner(runner.DiscoverRunner):
            def __init__(self, **options):
                super().__init__(**options | {"exclude_tags": ["slow"], "parallel": 2})
                warnings.filterwarnings("error", "old", DeprecationWarning)
            def setup_databases(self, **options):
                from shop.models import Item
                old = super().setup_databases(**options)
                Item.objects.create(name="seeded")
                return old
            def run_tests(self, *labels):
                with override_settings(SEEN=[*settings.SEEN, "around"]):
                    super().run_tests(*labels)
                pathlib.Path("cleaned-up").touch()
        """,
    )
    project.write("src/shop/tests/__init__.py", ITEMS, "from .more import *")
    project.write("src/shop/tests/more.py", ITEMS.replace("Items", "More"))
    project.write("src/build/__init__.py", "")
    project.write("src/build/tests.py", ITEMS)
    project.write("src/example/tests.py", ITEMS, "raise RuntimeError")
    project.write(
        "src/shop/testprices.py",
        '''
        """
        >>> Item.objects.count()
        1
        """
        import doctest, os, unittest, warnings
        from django.conf import settings
        from django.db import close_old_connections
        from django.test import TestCase, skipUnlessDBFeature, tag
        from shop.models import Item
        from shop.tests import Items
        def test_view(request): raise RuntimeError
        class TestMixin:
            def test_set_up(self):
                self.assertEqual(settings.SEEN, ["test", "loaded", "around"])
                self.assertRaises(DeprecationWarning, warnings.warn, "old", DeprecationWarning)
                self.assertTrue(os.path.exists("manage.py"))
                close_old_connections()
                self.assertEqual(Item.objects.get().name, "seeded")
        @tag("quick")
        @skipUnlessDBFeature("supports_json_field")
        class Prices(TestMixin, TestCase):
            @tag("slow")
            def test_slow(self): self.fail()
        class Plain(unittest.TestCase):
            def __init__(self, method, count=1):
                super().__init__(method)
                self.count = count
            __eq__, __hash__ = object.__eq__, object.__hash__
            def test_count(self): self.assertEqual(Item.objects.count(), self.count)
        def load_tests(loader, tests, pattern):
            tests.addTests([Plain("test_count", 2), doctest.DocTestSuite()])
            return tests
        ''',
    )
    project.write(
        "src/shop/test_tables.py",
        """
        from django.db import connection
        from django.test import TransactionTestCase
        from shop.models import Item
        def run(sql): connection.cursor().execute(sql)
        class A(TransactionTestCase):
            @classmethod
            def setUpClass(cls):
                super().setUpClass()
                run("CREATE TABLE scratch (n integer)")
                cls.addClassCleanup(run, "DROP TABLE scratch")
            def test_one(self): run("INSERT INTO scratch VALUES (1)")
            def test_two(self): run("INSERT INTO scratch VALUES (2)")
        class B(TransactionTestCase):
            def test_drop(self): run("DROP TABLE shop_item")
            def test_rebuilt(self): self.assertEqual(Item.objects.get().name, "seeded")
        """,
    )
    project.write(
        "src/shop/test_races.py",
        """
        import pytest
        from shop.models import Item
        @pytest.mark.django_db(transaction=True, databases=["default", "other"])
        def test_race(interleave):
            interleave(*[lambda _: Item.objects.create()] * 2)
            assert (Item.objects.count(), Item.objects.using("other").count()) == (3, 0)
        """,
    )
    project.write("src/shop/test_broken.py", "import no_such_module")
    project.write("src/shop/test_skipped.py", "import unittest", "raise unittest.SkipTest('no')")

    run = on(project, "sqlite", "--strict-markers", "-p", "pytest_asyncio.plugin")

    passed = """
        build/tests.py::Items::test_it
        shop/tests/__init__.py::Items::test_it
        shop/tests/more.py::More::test_it
        shop/testprices.py::Prices::test_set_up
        shop/testprices.py::Plain::test_count
        shop/testprices.py::shop.testprices::runTest
        shop/test_tables.py::A::test_one
        shop/test_tables.py::A::test_two
        shop/test_tables.py::B::test_drop
        shop/test_tables.py::B::test_rebuilt
        shop/test_races.py::test_race
        """
    assert outcomes(run, "sqlite") == {f"src/{test}": "passed" for test in passed.split()} | {
        "src/shop/testprices.py::Plain-2::test_count": "failed"
    }
    assert "src/shop/test_broken.py" in run.message("not-collected")
    assert "no_such_module" in run.output
    assert set(run.record["uncollected"]) == {"src/shop/test_broken.py", "src/shop/test_skipped.py"}
    assert ["src/example/tests.py" in remark for remark in run.record["remarks"]] == [True]
    assert (project.path / "src/cleaned-up").exists()
    assert not list(project.path.rglob("*.sqlite3"))


def test_a_runtests_script_with_its_own_driver_and_a_failing_check(project, postgres):
    project.env(STOREPROOF_POSTGRES=postgres)
    project.configure("[tool.storeproof.app]", 'django = "runtests.py shop.some"')
    project.write("requirements.txt", "psycopg2")
    write_shop(project, models=FAILING_CHECK)
    project.write("shop/test_other.py", ITEMS)
    project.write(
        "shop/some.py",
        ITEMS,
        """
        from django.db import connection
        class Driver(TestCase):
            def test_it(self):
                Item.objects.create()
                self.assertEqual(connection.Database.__name__, "psycopg2")
        """,
    )
    project.write(
        "runtests.py",
        """
        import sys, django
        from django.conf import settings
        test = {"CHARSET": "LATIN2", "TEMPLATE": "mine", "MIGRATE": False}
        default = {"ENGINE": "django.db.backends.postgresql", "NAME": "shop", "TEST": test}
        if __name__ == "__main__":
            settings.configure(INSTALLED_APPS=["shop"], DATABASES={"default": default})
            django.setup()
            from django.test.runner import DiscoverRunner
            sys.exit(DiscoverRunner().run_tests(sys.argv[1:]))
        """,
    )

    run = on(project, "postgres")

    assert outcomes(run, "postgres") == {
        "shop/some.py::Items::test_it": "passed",
        "shop/some.py::Driver::test_it": "passed",
    }
    assert run.exit == 1 and "shop.E001" in run.message("system-check")
    remarks = " ".join(run.record["remarks"])
    assert "TEMPLATE in" in remarks and "CHARSET LATIN2" in remarks and "ENGINE" not in remarks


def test_a_project_on_pytest_keeps_its_collection_and_is_told_what_that_leaves_out(
    project, mariadb
):
    project.env(STOREPROOF_MARIADB=mariadb, DJANGO_SETTINGS_MODULE="on_mysql")
    project.configure("[tool.storeproof.app]", 'django = "site_settings"')
    write_shop(project, models=FAILING_CHECK)
    project.write("conftest.py", "")
    project.write("manage.py", MANAGE_PY)
    project.write("site_settings.py", SETTINGS)
    project.write(
        "on_mysql.py",
        SETTINGS,
        """
        DATABASES["default"]["ENGINE"] = "django.db.backends.mysql"
        DATABASES["default"]["TEST"] = {"CHARSET": "latin1", "COLLATION": "latin1_bin"}
        TEST_RUNNER = "runner.Runner"
        """,
    )
    project.write("shop/tests.py", ITEMS)
    project.write(
        "shop/test_case.py",
        """
        from shop.models import Item
        def test_collation(db):
            Item.objects.create(name="a")
            assert not Item.objects.filter(name="A")
        """,
    )

    run = on(project, "mariadb")

    assert outcomes(run, "mariadb") == {"shop/test_case.py::test_collation": "passed"}
    assert run.exit == 1 and "shop.E001" in run.message("system-check")
    remarks = " ".join(run.record["remarks"])
    assert all(one in remarks for one in ("were on_mysql", "runner.Runner", "out shop/tests.py"))


def test_plain_pytest_skips_a_race_that_would_run_on_djangos_own_database(project):
    project.env(CI="true")
    project.configure("[tool.storeproof.app]", 'django = "site_settings"')
    write_shop(project)
    project.write("site_settings.py", SETTINGS)
    project.write("test_shop.py", ITEMS, "def test_race(transactional_db, interleave): 1 / 0")

    run = project.pytest(*DJANGO, "--ds=site_settings", "-rs")

    assert run.exit == 0
    assert "1 passed, 1 skipped" in run.output and "use `storeproof run`" in run.output


def test_a_migration_that_fails_is_one_problem(project):
    project.configure("[tool.storeproof.app]", 'django = "site_settings"')
    write_shop(project)
    project.write("site_settings.py", SETTINGS)
    project.write("shop/tests.py", ITEMS)
    project.write("shop/migrations/__init__.py", "")
    project.write(
        "shop/migrations/0001_initial.py",
        """
        from django.db import migrations
        class Migration(migrations.Migration):
            operations = [migrations.RunSQL("CREATE EXTENSION citext")]
        """,
    )

    run = on(project, "sqlite")

    assert run.exit != 0 and "schema-failed" in run.output and "EXTENSION" in run.output


@pytest.mark.parametrize("key", ["missing.py", "runtests.py 'open"])
def test_a_wrong_script_is_refused(key, tmp_path):
    with pytest.raises(StoreproofError, match="bad-config"):
        DjangoProject(key, tmp_path)


def test_another_products_engine_is_said_once_and_its_test_options_are_not():
    databases = {alias: {"ENGINE": SQLITE, "TEST": {"NAME": "test.db"}} for alias in "ab"}

    [remark] = differences("pg18", "postgresql", databases)

    assert SQLITE in remark and "[tool.storeproof.app.provider.pg18]" in remark
    assert ["NAME in" in one for one in differences("sqlite", "sqlite", databases)] == [True] * 2


@pytest.mark.parametrize(("name", "are_shared"), [(None, False), ("test.db", True)])
def test_aliases_of_one_sqlite_file_share_a_test_database_unless_it_is_in_memory(name, are_shared):
    settings = {"ENGINE": SQLITE, "NAME": "dev.db", "HOST": "", "PORT": "", "TEST": {"NAME": name}}

    assert (place_of("a", settings) == place_of("b", settings)) == are_shared
