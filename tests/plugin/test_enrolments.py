"""What suites, enrolments and the marker can declare. Most cases share one run, for speed."""

from xml.etree import ElementTree

import pytest

HEAD = """
    import pytest
    from sqlalchemy import Column, Integer, MetaData, Table, text
    from storeproof import SQL, KnownFailure, Suite, clause

    class Box:
        def __init__(self, db, size=1):
            self.db, self.size = db, size
        def touch(self):
            if self.db.provider == "sqlite":
                with self.db.engine.connect() as connection:
                    connection.execute(text("SELECT 1"))

    class BoxSuite(Suite[Box]):
        capabilities = {"big": "holds much", "deep": "holds long things"}

        def test_opens(self, store):
            store.touch()

        @clause("BIG", needs="big")
        @pytest.mark.parametrize("size", [1, 2])
        def test_holds_much(self, store, size):
            store.touch()
            assert store.size >= size

        @clause("BOTH", needs=["big", "deep"])
        def test_holds_anything(self, store):
            store.touch()

    class Base(BoxSuite):
        providers = ["memory"]
        def create(self, db, size=1):
            return Box(db, size)
"""


def outcomes(run, enrolment, provider="memory"):
    return {r["clause"]: r["outcome"] for r in run.results(enrolment=enrolment, provider=provider)}


def test_capabilities_and_known_failures(project):
    project.write(
        "test_boxes.py",
        HEAD,
        """
        class TestByProvider(Base):
            providers = ["memory", "files"] + SQL
            supports = {"memory": ["big", "deep"], SQL: "big"}
            def create(self, db): return Box(db, 2)

        class TestKnown(Base):
            supports = {"big"}
            known_failures = [KnownFailure("BIG", case="2", raises=AssertionError, reason="small")]

        class TestFlaky(Base):
            known_failures = [KnownFailure("test_opens", flaky=True, reason="sometimes")]

        class TestUnobserved(Base):
            providers = ["sqlite"]
            unobserved = "goes through a proxy"
            def create(self, db): return type("Quiet", (), {"touch": lambda self: None})()
        """,
    )

    run = project.pytest("--storeproof-gate=strict", "--junitxml=junit.xml")

    assert (run.exit, run.verdict) == (0, "pass")
    assert set(outcomes(run, "TestByProvider").values()) == {"passed"}
    assert outcomes(run, "TestByProvider", "files")["BIG"] == "unsupported"
    assert outcomes(run, "TestByProvider", "sqlite") == {
        "test_opens": "passed",
        "BIG": "passed",
        "BOTH": "unsupported",
    }
    assert outcomes(run, "TestKnown")["BIG"] == "known_failure"
    assert outcomes(run, "TestFlaky")["test_opens"] == "known_failure"
    assert "| BoxSuite | TestByProvider | deep | ✓ | unsupported | unsupported |" in run.matrix
    assert "| BoxSuite | TestKnown | big | no |" in run.matrix
    assert "(unobserved)" in run.matrix and "goes through a proxy" in run.matrix
    gate = ElementTree.parse(project.path / "junit.xml").find(".//*[@name='coverage_gate']")
    assert (gate.get("classname"), list(gate)) == ("storeproof", [])
    assert (project.path / "storeproof-report/.gitignore").read_text().endswith("*\n")


def test_a_known_failure_covers_only_its_own_failure(project):
    project.write(
        "test_boxes.py",
        HEAD,
        """
        class TestPasses(Base):
            known_failures = [KnownFailure("test_opens", reason="was broken")]

        class TestOtherError(Base):
            supports = {"big"}
            known_failures = [KnownFailure("BIG", raises=KeyError, reason="small")]

        class TestOtherCase(Base):
            supports = {"big"}
            known_failures = [KnownFailure("BIG", case="1", reason="small")]

        class TestSetUp(Base):
            known_failures = [KnownFailure("test_opens", reason="broken")]
            def create(self, db): raise RuntimeError("no box")

        @pytest.mark.xfail(reason="was broken")
        def test_xpasses(provider_db): Box(provider_db).touch()
        """,
    )

    run = project.pytest("--junitxml=junit.xml")

    assert (run.exit, run.codes) == (1, {"known-failure-passed", "clause-failed"})
    stale = run.message("known-failure-passed")
    assert all(s in stale for s in ["TestPasses test_opens", "TestOtherCase BIG [1]", "xpasses"])
    assert outcomes(run, "TestOtherError")["BIG"] == "failed"
    assert outcomes(run, "TestOtherCase")["BIG"] == "failed"
    assert run.results(enrolment="TestSetUp", outcome="failed")[0]["reason"] == (
        "in set-up, RuntimeError: no box"
    )
    assert "FAILED storeproof::coverage_gate" in run.output
    failure = ElementTree.parse(project.path / "junit.xml").find(
        ".//*[@name='coverage_gate']/failure"
    )
    assert "known-failure-passed" in failure.text


def test_selecting_only_the_passing_case_of_a_known_failure_is_no_alarm(project):
    known = 'supports = {"big"}\n    known_failures = [KnownFailure("BIG", reason="small")]'
    project.write("test_boxes.py", HEAD, f"class TestKnown(Base):\n    {known}")

    run = project.pytest("-k", "memory-1")

    assert (run.exit, run.verdict) == (0, "partial")


def test_wiring_errors_fail_a_local_run_and_name_their_cure(project):
    project.write(
        "test_boxes.py",
        HEAD,
        """
        import unittest

        class TestProvider(Base): providers = ["postgress"]
        class TestCapability(Base): supports = {"bigg"}
        class TestClause(Base): known_failures = [KnownFailure("BIGG", reason="small")]
        class TestCase(Base): known_failures = [KnownFailure("BIG", case="3", reason="small")]
        class TestReason(Base): known_failures = [KnownFailure("BIG", reason=" ")]
        class TestSchema(Base): schema = "CREATE TABLE t (n int)"
        class TestUnit(Base, unittest.TestCase): pass

        class Hooked(BoxSuite):
            hooks = {"deep": "measure"}
        class TestHook(Hooked):
            providers = "memory"
            supports = {"deep"}
            def create(self, db): return Box(db)

        @pytest.mark.storeproof(provider="sqlite")
        def test_marker(provider_db): Box(provider_db).touch()

        def test_late(request): request.getfixturevalue("provider_db")

        @pytest.mark.storeproof()
        class TestPlainUnit(unittest.TestCase):
            def test_it(self): self.assertTrue(Box)
        """,
    )

    run = project.pytest()

    assert (run.exit, run.verdict) == (1, "fail")
    assert "Did you mean postgres?" in run.message("unknown-provider")
    assert "Did you mean big?" in run.message("unknown-capability")
    assert "Did you mean BIG?" in run.message("unknown-clause")
    assert "unknown case, 3" in run.message("unknown-clause")
    assert "Define measure" in run.message("missing-hook")
    assert all(s in run.message("unittest") for s in ["TestUnit", "TestPlainUnit"])
    assert all(
        s in run.message("bad-declaration")
        for s in ["TestReason", "TestSchema", "providers?", "late"]
    )


def test_handles_schemas_and_databases(project):
    project.write(
        "test_handles.py",
        HEAD,
        """
        built, closed = [], []

        def seeded(db):
            built.append(db.provider)
            with db.engine.begin() as connection:
                connection.execute(text("CREATE TABLE t (n int)"))
                connection.execute(text("INSERT INTO t VALUES (1)"))

        class Mixin:
            def test_equal_options_are_one_object_only_on_memory(self, store, open_store, db):
                store.touch()
                assert (open_store() is store) == (db.provider == "memory")
                assert open_store(size=5).size == 5

        class Handled(Mixin, Suite[Box]):
            @pytest.mark.parametrize("again", range(2))
            def test_starts_clean(self, store, db, again):
                store.touch()
                assert (db.shared, list(db.path.iterdir())) == ({}, [])
                db.shared["used"] = (db.path / "used").touch()

            def test_actors_get_the_options_of_the_store(self, open_store, race):
                open_store(size=3).touch()
                assert [a.value for a in race(lambda s: s.size, lambda s: s.size)] == [3, 3]

            def test_fresh_store_closes_and_cleans(self, store, db, fresh_store):
                db.shared["used"] = True
                fresh_store().touch()
                assert store in closed and db.shared == {}

        class TestHandles(Handled):
            providers = ["memory", "sqlite"]
            def schema(self, db): built.append("method")
            def create(self, db, size=1):
                yield (box := Box(db, size))
                closed.append(box)

        @pytest.mark.storeproof(schema=seeded, providers=["sqlite"], suite="Seeds")
        @pytest.mark.parametrize("again", range(2))
        def test_seed_rows_are_there_for_every_test(provider_db, again):
            with provider_db.engine.begin() as connection:
                assert connection.execute(text("DELETE FROM t")).rowcount == 1
            assert built == ["method", "sqlite"]
        """,
    )
    project.write("test_z.py", "from test_handles import Base\nclass TestBase(Base): pass")

    run = project.pytest("--storeproof-gate=strict")

    assert (run.exit, run.verdict) == (0, "pass")
    assert len(run.clauses(enrolment="TestHandles", outcome="passed")) == 8
    assert run.outcomes(suite="Seeds") == {"passed"}


def test_a_suite_from_another_package_shows_its_clause_and_both_values(project):
    project.write("shared/__init__.py", "")
    project.write("shared/boxes.py", HEAD)
    enrolment = "class TestSmall(Base):\n    supports = ['big']"
    project.write("test_it.py", "from shared.boxes import Base", enrolment)

    run = project.pytest()

    assert "assert 1 >= 2" in run.output
    assert "clause BIG on memory" in run.output and "Holds much." in run.output
    assert "test_it.py::TestSmall::test_holds_much[memory-2]" in run.output
    assert "1 failed" in run.output


def test_a_schema_that_fails_is_tried_once(project):
    project.write(
        "test_it.py",
        """
        import pytest

        def broken(db):
            print(file=open("tries", "a"))
            raise RuntimeError("bad migration")

        @pytest.mark.storeproof(schema=broken)
        @pytest.mark.parametrize("again", range(3))
        def test_it(provider_db, again): assert provider_db
        """,
    )

    run = project.pytest()

    assert (run.exit, run.codes) == (1, {"schema-failed"})
    assert (project.path / "tries").read_text() == "\n"


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_agree(project, workers):
    project.write(
        "test_it.py",
        """
        import pytest
        pytestmark = pytest.mark.storeproof(providers=["memory", "files"])

        def test_same(provider_db, agree):
            agree(dict.fromkeys("xy" if provider_db.provider == "files" else "yx", set("abc")))

        @pytest.mark.parametrize("n", [1, 2])
        def test_differs(provider_db, agree, n):
            agree(n if n == 1 else provider_db.provider.upper())

        def test_silent_on_one(provider_db, agree):
            if provider_db.provider == "memory":
                agree(1)
        """,
    )

    run = project.pytest(workers)

    assert (run.exit, run.codes) == (1, {"disagreement"})
    assert "test_differs [2]: files gave 'FILES'; memory gave 'MEMORY'" in run.output
    assert "files gave nothing" in run.output
    assert len(run.record["problems"]) == 2


def test_a_clause_runs_once_for_each_variant_that_its_cell_can_take(project):
    project.write(
        "test_boxes.py",
        HEAD,
        """
        class Varied(BoxSuite):
            variants = {"way": {"wide": "big", "long": "deep"}}

            @clause("WAY", note="The manual promises this.")
            def test_each_way(self, store, way): assert way == "wide"

        class TestVaried(Varied):
            providers = ["memory", "files", "sqlite"]
            supports = {"memory": ["big"], "files": ["big", "deep"]}
            def create(self, db): return Box(db, 2)
        """,
    )

    run = project.pytest("-k", "WAY")

    assert {r["provider"]: (r["outcome"], r["cases"]) for r in run.clauses(clause="WAY")} == {
        "memory": ("passed", 1),
        "files": ("failed", 2),
        "sqlite": ("unsupported", 1),
    }
    assert "test_each_way[files-long]" in run.output
    assert "needs big or deep" in run.matrix and "The manual promises this." in run.matrix
