"""Runs that must stay green and quiet."""

import pytest

from tests.support.names_project import NamesProject

both_ways = pytest.mark.parametrize("workers", ["-n0", "-n2"])


@pytest.fixture
def names(project):
    return NamesProject(project)


@both_ways
@pytest.mark.parametrize("ci", [None, "true"])
def test_a_project_that_does_not_use_it_sees_nothing(project, workers, ci):
    project.env(CI=ci, STOREPROOF_POSTGRES="", STOREPROOF_TYPO="\udce9", LATIN="caf\udce9")
    project.write("pyproject.toml", "[project]\ndependencies = ['storeproof']\n# [tool.storeproof]")
    project.write("test_skipped.py", "import pytest\npytest.importorskip('no_such_module')")
    project.write(
        "test_own.py",
        """
        import sys, pytest

        @pytest.fixture
        def store(): return 1

        def test_nothing_is_loaded(store):
            assert not {"sqlalchemy", "msgspec", "tabulate"} & set(sys.modules)
        """,
    )

    run = project.pytest(workers, "-q")

    assert run.exit == 0
    assert "1 passed, 1 skipped" in run.output
    assert "storeproof" not in run.output.lower()
    assert not (project.path / "storeproof-report").exists()


def test_a_project_that_does_not_use_it_may_end_its_own_run(project):
    project.write("conftest.py", "import pytest\ndef pytest_configure(): pytest.exit('x', 0)")

    run = project.pytest()

    assert (run.exit, "storeproof" in run.output) == (0, False)


@pytest.mark.parametrize(
    "selection",
    [["-k", "keeps_a_name"], ["-k", "SEARCH", "-n2"], ["tests/test_plain.py"], ["--lf"]],
    ids=" ".join,
)
def test_part_of_the_tests_on_a_laptop_is_partial(names, selection):
    if selection == ["--lf"]:
        names.start_search_with("assert 'FIXED' in os.environ")
        assert names.pytest().exit == 1
        names.env(FIXED="1")

    run = names.pytest(*selection)

    assert (run.exit, run.verdict) == (0, "partial")
    assert "verdict: partial" in run.output


def test_runs_that_only_list_things_connect_nowhere_and_keep_the_record(names):
    record = names.pytest("tests").record
    assert record["verdict"] == "pass"
    names.env(CI="true", STOREPROOF_POSTGRES="postgresql://user@127.0.0.1:1/closed")

    for option in "--collect-only", "--help", "--fixtures":
        run = names.pytest(option)

        assert (run.exit, run.record) == (0, record)
        assert "coverage_gate" not in run.output


@both_ways
def test_honest_projects_pass_a_strict_run(project, postgres, workers):
    names = NamesProject(project, 'require = ["postgres"]')
    names.fix_search()
    names.env(CI="true", STOREPROOF_POSTGRES=postgres)
    names.edit("pyproject.toml", "testpaths", "markers = ['slow']\ntestpaths")
    names.write("tests/docs/test_docs.py", "def test_fails(): assert False")
    names.write("tests/test_unrelated.py", "import pytest\npytest.importorskip('no_such_module')")
    names.write(
        "conftest.py",
        "import random",
        "def pytest_collection_modifyitems(items): random.Random(7).shuffle(items)",
    )
    names.append(
        "tests/test_names.py",
        """
        import psycopg, sqlite3

        @pytest.mark.slow
        def test_slow(): assert False

        @pytest.mark.skip
        def test_unrelated(): assert False

        class Checked(NameSuite):
            def test_only_validates(self, store):
                assert callable(store.add)

        class Raw:
            def __init__(self, db):
                driver = sqlite3 if db.provider == "sqlite" else psycopg
                self.connect = lambda: driver.connect(db.dsn)
            def add(self, name):
                with self.connect() as connection:
                    connection.execute(f"INSERT INTO names VALUES ('{name}')")
            def starting(self, prefix):
                with self.connect() as connection:
                    found = [name for name, in connection.execute("SELECT name FROM names")]
                return [name for name in found if name.lower().startswith(prefix.lower())]

        class Base(Checked):
            providers = SQL
            schema = metadata

        class TestRawDriver(Base):
            def create(self, db): return Raw(db)

        class TestOwnEngine(Base):
            def create(self, db):
                engine = create_engine(db.url)
                yield SqlNames(engine)
                engine.dispose()
        """,
    )
    names.append(
        "tests/test_plain.py",
        """
        import threading

        @pytest.mark.skip(reason="needs a | pipe")
        def test_skipped(provider_db): assert False

        @pytest.mark.xfail(reason="not yet")
        def test_xfailed(provider_db): assert SqlNames(provider_db.engine).starting("")

        def test_in_a_thread(provider_db):
            thread = threading.Thread(target=SqlNames(provider_db.engine).add, args=["Ada"])
            thread.start()
            thread.join()
        """,
    )
    names.write(
        "tests/test_subprocess.py",
        """
        import subprocess, sys

        def test_in_a_subprocess(provider_db):
            code = "import sqlalchemy as s, sys; c = s.create_engine(sys.argv[1]).connect(); "
            code += "c.exec_driver_sql('CREATE TABLE t (n int)'); c.commit()"
            subprocess.run([sys.executable, "-c", code, provider_db.url], check=True)
        """,
    )

    run = names.pytest(workers, "-m", "not slow", "--ignore", "tests/docs", "-rs")

    assert (run.exit, run.verdict, run.codes) == (0, "pass", set())
    assert run.outcomes(provider="oracle") == {"unavailable"}
    assert "STOREPROOF_ORACLE is not set" in run.output
    assert "oracle (STOREPROOF_ORACLE is not set; experimental)" in run.matrix
    assert run.outcomes(clause="test_skipped", provider="postgres") == {"unsupported"}
    assert run.outcomes(clause="test_xfailed", provider="postgres") == {"known_failure"}
    assert "| Plain | - | 2 passed, 1 unsupported, 1 known failure |" in run.matrix
    assert r"needs a \| pipe" in run.matrix


def test_a_run_of_unrelated_tests_keeps_the_last_report(project):
    project.write("test_unrelated.py", "def test_it(): assert True")
    project.write(
        "test_ours.py",
        """
        from storeproof import Suite, clause

        class ListSuite(Suite[list]):
            capabilities = {"empty": "starts empty"}
            def create(self, db): raise NotImplementedError

            @clause(needs="empty")
            def test_it(self, store): assert store == []

        class TestBase(ListSuite):
            def create(self, db): return []

        class TestList(TestBase):
            providers = ["memory"]
            supports = ["empty"]
        """,
    )
    first = project.pytest()
    assert (first.verdict, first.outcomes(suite="ListSuite")) == ("pass", {"passed"})

    second = project.pytest("test_unrelated.py")

    assert (second.exit, second.record, second.matrix) == (0, first.record, first.matrix)


def test_workers_get_a_providers_own_variable(project):
    project.configure('provider.other = { kind = "postgres", variable = "OTHER" }')
    project.write("conftest.py", "import os", "os.environ.pop('OTHER', None)")
    project.write("test_it.py", "def test_it(provider_db): ...")
    project.env(OTHER="", LATIN="caf\udce9")

    run = project.pytest("-n2")

    assert (run.outcomes(provider="other"), "empty-variable" in run.codes) == ({"not_run"}, True)


def test_a_schema_that_cannot_be_hashed_is_built_once(project):
    project.write(
        "test_it.py",
        """
        import dataclasses, pytest

        @dataclasses.dataclass
        class Schema:
            builds: list
            def __call__(self, db): self.builds.append(db.provider)

        schema = Schema([])

        @pytest.mark.storeproof(schema=schema, unobserved="it only counts")
        class TestIt:
            def test_one(self, provider_db): assert schema.builds == ["sqlite"]
            def test_two(self, provider_db): assert schema.builds == ["sqlite"]
        """,
    )

    assert project.pytest().verdict == "pass"
