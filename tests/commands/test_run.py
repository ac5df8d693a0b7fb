"""`storeproof run`, on suites that were written without Storeproof in mind."""

import json
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from storeproof.providers.api.base import Settings
from storeproof.providers.backends.postgres.provider import Postgres

APP = ("[tool.storeproof.app]", 'env = { DATABASE_URL = "{url}" }')
ENGINE = """
    import os, unittest, pytest
    from sqlalchemy import create_engine, text

    engine = create_engine(os.environ["DATABASE_URL"])
    on_sqlite = engine.name == "sqlite"

    def send(sql):
        with engine.begin() as connection:
            result = connection.execute(text(sql))
            return result.scalar() if result.returns_rows else None

    send("CREATE TABLE IF NOT EXISTS notes (id int)")
"""
COUNT = 'send("SELECT count(*) FROM notes")'


def write_suite(project, tests, *config):
    project.configure(*APP, *config)
    project.write("shop.py", ENGINE)
    project.write("test_shop.py", "from shop import *", tests)


def test_each_kind_of_test_gets_its_true_outcome_on_each_provider(project, postgres):
    project.env(STOREPROOF_POSTGRES=postgres)
    write_suite(
        project,
        f"""
        def test_everywhere(): assert {COUNT} == 0
        def test_pure(): assert 1 + 1 == 2
        def test_loose_typing(): send("SELECT id FROM notes WHERE id = 'x'")
        def test_skips_itself():
            if on_sqlite: pytest.skip("needs a server")
            {COUNT}
        @pytest.mark.xfail
        def test_may_fail(): assert {COUNT} == on_sqlite
        def test_agrees(agree): agree(send("SELECT 7 / 2.0 FROM (SELECT 1) one") > 0)
        if not on_sqlite:
            def test_defined_on_a_server(): {COUNT}

        class Old(unittest.TestCase):
            def setUp(self): {COUNT}
            def test_only_set_up(self): pass
            def test_subtests(self):
                for number in 0, 1:
                    with self.subTest(number): self.assertTrue({COUNT} == number or on_sqlite)
            @unittest.expectedFailure
            def test_expected(self): self.fail()

        class Async(unittest.IsolatedAsyncioTestCase):
            async def test_async(self): {COUNT}
        """,
    )
    skip = "pytest.skip('no', allow_module_level=True)"
    project.write(
        "test_server.py", "from shop import *", f"if on_sqlite: {skip}", f"def test_it(): {COUNT}"
    )
    project.write("test_never.py", "import pytest", skip)
    project.write(
        "test_contract.py",
        """
        from storeproof import Suite
        class Lists(Suite):
            def test_starts_empty(self, store): assert store == []
        class TestList(Lists):
            providers = ["memory"]
            def create(self, db): return []
        """,
    )

    run = project.storeproof("run", "--storeproof-gate=strict", "--junitxml=junit.xml")

    expected = {
        "test_everywhere": ("passed", "passed"),
        "test_pure": ("no_database", "no_database"),
        "test_loose_typing": ("passed", "failed"),
        "test_skips_itself": ("unsupported", "passed"),
        "test_may_fail": ("known_failure", "passed"),
        "test_agrees": ("passed", "passed"),
        "test_defined_on_a_server": ("unsupported", "passed"),
        "Old.test_only_set_up": ("no_database", "no_database"),
        "Old.test_subtests": ("passed", "failed"),
        "Old.test_expected": ("known_failure", "known_failure"),
        "Async.test_async": ("passed", "passed"),
        "test_it": ("unsupported", "passed"),
        "(the whole file)": ("unsupported", "unsupported"),
    }
    assert {name: run.by_provider(name) for name in expected} == {
        name: {"sqlite": one, "postgres": other} for name, (one, other) in expected.items()
    }
    assert run.by_provider("test_starts_empty") == {"memory": "passed"}
    assert (run.exit, run.codes) == (1, {"clause-failed"})
    assert sorted(f.name for f in project.path.glob("*.xml")) == [
        "junit-postgres.xml",
        "junit-sqlite.xml",
    ]


def test_habits_that_plain_pytest_allows_are_allowed(project, postgres):
    project.env(STOREPROOF_POSTGRES=postgres)
    write_suite(
        project,
        f"""
        import asyncio, gc, weakref
        from sqlalchemy.ext.asyncio import create_async_engine

        class Proxy:
            __wrapped__ = property(lambda self: 1 / 0)
            def __getattr__(self, name): raise RuntimeError("outside a request")
            def __call__(self): pass

        request_proxy = Proxy()
        on_asyncpg = engine.url.set(drivername="postgresql+asyncpg", query={{}})
        never_disposed = create_async_engine(on_asyncpg)

        def test_names_a_proxy(): assert request_proxy and {COUNT} == 0

        @pytest.mark.parametrize("url", [os.environ["DATABASE_URL"]])
        def test_drops_an_engine(url, request):
            assert request.node.name == "test_drops_an_engine[url]"
            with create_engine(url).connect() as connection:
                connection.execute(text("SELECT id FROM notes"))
                driver = weakref.ref(connection.connection.driver_connection)
            del connection
            gc.collect()
            assert driver() is None

        def test_closes_its_loop():
            async def read():
                async with never_disposed.connect() as connection:
                    await connection.execute(text("SELECT id FROM notes"))
            asyncio.run(read())
        """,
    )

    run = project.storeproof("run", "--storeproof-provider=postgres")

    assert (run.exit, run.outcomes(provider="postgres")) == (0, {"passed"})
    assert "Traceback" not in run.output


def test_a_connection_that_was_closed_unused_is_not_asked_where_it_led(project):
    project.configure("[tool.storeproof.app]", 'env = { FILE = "{dsn}" }')
    project.write(
        "test_raw.py",
        """
        import os, sqlite3
        unused = sqlite3.connect(":memory:")
        unused.close()
        def test_it(): sqlite3.connect(os.environ["FILE"]).execute("CREATE TABLE notes (id)")
        """,
    )

    run = project.pytest("--storeproof-provider=sqlite")

    assert (run.exit, run.by_provider("test_it")) == (0, {"sqlite": "passed"})


def test_a_new_skip_is_a_fall_from_the_baseline(project):
    write_suite(project, f"def test_a(): {COUNT}\ndef test_b(): {COUNT}")
    project.configure('baseline = "baseline.json"', *APP)
    assert project.storeproof("run").exit == project.storeproof("baseline").exit == 0
    project.write(
        "conftest.py",
        "import pytest",
        "def pytest_runtest_setup(item): item.name == 'test_b' and pytest.skip()",
    )

    run = project.storeproof("run", "--storeproof-gate=strict")

    assert (run.exit, run.codes) == (1, {"new-gap"})
    assert project.storeproof("check", "storeproof-report").exit == 1


def test_the_reset_keeps_what_wider_fixtures_made_and_serves_searches(project, postgres):
    project.env(STOREPROOF_POSTGRES=postgres)
    tests = f"""
        @pytest.fixture(scope="module", autouse=True)
        def seed(): send("INSERT INTO notes VALUES (1)")

        @pytest.mark.parametrize("again", range(4))
        def test_adds(again):
            send("INSERT INTO notes VALUES (2)")
            assert {COUNT} == 2

        def test_crash(crash, provider_db):
            def add(_):
                with engine.begin() as connection:
                    connection.execute(text("INSERT INTO notes VALUES (3)"))
                    connection.execute(text("INSERT INTO notes VALUES (4)"))
            crash(add)
            with provider_db.engine.connect() as connection:
                assert connection.scalar(text("SELECT count(*) FROM notes")) in (1, 3)
    """
    write_suite(project, tests, "reset = true")

    run = project.storeproof("run", "-n2", "--storeproof-gate=strict")

    assert (run.exit, run.verdict) == (0, "pass")
    assert all(
        result["orders"] > 1 for result in run.results(clause="test_crash", outcome="passed")
    )


def test_what_the_reset_cannot_undo_is_rebuilt_with_the_wider_fixtures(project, postgres):
    project.env(STOREPROOF_POSTGRES=postgres)
    tests = f"""
        @pytest.fixture(scope="session", autouse=True)
        def seed(): send("INSERT INTO notes VALUES (1)")
        def test_drops(): send("DROP TABLE notes")
        def test_next(): assert {COUNT} == 1
    """
    write_suite(project, tests)
    project.write("build.py", "def tables(db): import shop; shop.send(shop.CREATE)")
    project.write("shop.py", ENGINE.replace('send("CREATE', 'CREATE = ("CREATE'))
    project.write("conftest.py", "from shop import *", COUNT)
    project.configure('schema = "build:tables"', *APP, "reset = true")

    run = project.pytest("--storeproof-provider", "postgres")

    assert (run.exit, run.outcomes(provider="postgres")) == (0, {"passed"})


def test_the_developers_database_is_guarded_during_import(project):
    with closing(sqlite3.connect(project.path / "dev.db")) as connection:
        connection.execute("CREATE TABLE precious (id)")
    before = (project.path / "dev.db").read_bytes()
    write_suite(project, f"def test_it(): {COUNT}")
    project.write(
        "conftest.py",
        """
        import atexit, sqlite3
        def drop():
            try: sqlite3.connect("dev.db").execute("DROP TABLE precious")
            except Exception: pass
        drop()
        atexit.register(drop)
        """,
    )

    run = project.storeproof("run")

    assert (run.exit, run.codes) == (1, {"foreign-database"})
    assert "did not take its address from DATABASE_URL" in run.message("foreign-database")
    assert (project.path / "dev.db").read_bytes() == before


def test_an_address_in_code_is_red_until_the_hook_replaces_it(project, postgres):
    project.env(STOREPROOF_POSTGRES=postgres)
    write_suite(project, f"def test_it(): {COUNT}")
    project.write("settings.py", "URL = 'sqlite://'")
    project.write(
        "shop.py", ENGINE.replace('os.environ["DATABASE_URL"]', '__import__("settings").URL')
    )
    ignored = project.storeproof("run")
    project.write("point.py", "def at(db): import settings; settings.URL = db.url")
    project.configure("[tool.storeproof.app]", 'hook = "point:at"')

    assert ignored.exit == 1 and "nothing-reached" in ignored.codes
    assert ignored.by_provider("test_it") == {"sqlite": "passed", "postgres": "unproven"}
    assert project.storeproof("run").verdict == "pass"


def test_plain_pytest_is_left_as_it_was(project):
    project.configure(*APP)
    project.write("test_pure.py", "def test_it(): pass")
    project.env(CI="true")

    run = project.pytest()

    assert (run.exit, run.record) == (0, None)


def test_a_failure_outside_the_matrix_is_red(project):
    write_suite(project, f"def test_it(): {COUNT}")
    project.write("test_doc.txt", ">>> 1\n2")

    assert project.storeproof("run").codes == {"pytest-failed"}


def test_x_stops_before_the_next_provider(project, postgres):
    project.env(STOREPROOF_POSTGRES=postgres)
    write_suite(project, f"def test_it(): assert {COUNT}")

    run = project.storeproof("run", "-qx")

    assert run.by_provider("test_it") == {"sqlite": "failed", "postgres": "not_run"}


def test_a_schema_that_fails_on_one_provider_does_not_stop_the_next(project, postgres):
    project.env(STOREPROOF_POSTGRES=postgres)
    write_suite(project, f"def test_it(): {COUNT}")
    project.write("build.py", "def tables(db): assert db.provider == 'postgres'")
    project.configure('schema = "build:tables"', *APP)

    run = project.storeproof("run")

    assert (run.exit, run.verdict) == (1, "fail")
    assert run.codes == {"schema-failed"}
    assert "On sqlite:" in run.output
    assert run.by_provider("test_it") == {"sqlite": "not_run", "postgres": "passed"}


def test_selecting_nothing_exits_as_pytest_does(project):
    write_suite(project, f"def test_it(): {COUNT}")

    assert project.storeproof("run", "-k", "typo").exit == pytest.ExitCode.NO_TESTS_COLLECTED


@pytest.mark.parametrize("end", ["os._exit(0)", "import missing", "interrupt"])
def test_an_early_end_leaves_no_database_and_no_green_record(project, postgres, end):
    project.env(STOREPROOF_POSTGRES=postgres)
    note = "open('name.tmp', 'w').write(engine.url.database); os.rename('name.tmp', 'name')"
    waits = "def test_it(): __import__('time').sleep(60)"
    write_suite(project, f"{note}\n{waits if end == 'interrupt' else end}")
    command = [sys.executable, "-m", "storeproof", "run", "--storeproof-provider=postgres"]

    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while end == "interrupt" and process.poll() is None:
            if (project.path / "name").exists():
                process.send_signal(signal.SIGTERM)
                break
            time.sleep(0.05)

    record = json.loads((project.path / "storeproof-report/record.json").read_bytes())
    assert process.returncode != 0 and record["verdict"] in ("fail", "unfinished")
    left = Postgres(Settings("postgres", value=postgres)).server_objects().databases
    assert (project.path / "name").read_text() not in left


def test_a_conftests_error_shows_no_password(project, postgres):
    project.env(STOREPROOF_POSTGRES=postgres)
    project.configure("[tool.storeproof.app]", 'env = { SECRET = "{password}" }')
    project.write("conftest.py", "import os", "raise ValueError(':' + os.environ['SECRET'] + '@')")

    run = project.storeproof("run", "--storeproof-provider", "postgres")

    assert (run.exit, run.verdict) == (1, "unfinished")
    assert "ValueError: :***@" in run.output


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('env = { URL = "{uri}" }', "Did you mean {url}?"),
        ('hook = "point.py"', "storeproof_hook:use_database"),
    ],
)
def test_a_wrong_setting_is_refused_with_the_cure(project, line, said):
    project.configure("[tool.storeproof.app]", line)

    run = project.storeproof("run")

    assert run.exit == 1 and "bad-config" in run.output and said in run.output
