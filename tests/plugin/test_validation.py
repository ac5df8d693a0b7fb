"""Each wiring error that only collection shows, beside its nearest innocent neighbour."""

WIRING = """
    import abc, unittest, pytest
    from storeproof import KnownFailure, Suite

    class Notes(Suite):
        providers = ["memory"]
        def test_keeps(self, store): assert store == {}

    class Create:
        def create(self, db): return {}

    class TestFine(Create, Notes): pass
    class MoreNotes(Notes):
        def test_more(self, store): pass
    class TestSuiteWithClauses(Notes):
        def test_more(self, store): pass
    class Helpers(Notes): pass
    class Base(Notes):
        def create(self, db): return {}
    class TestHeir(Base): pass

    class TestBaseWithNoCreate(Notes):
        providers = ["memory"]
    class TestItsHeir(Create, TestBaseWithNoCreate): pass
    class Unenrolled(Suite):
        providers = ["memory"]
        def test_it(self, store): pass
    class Nowhere(Create, Notes):
        providers = []
    class TestSomewhere(Nowhere):
        providers = ["memory"]
        def create(self, db): return {}
    class TestOwnHazard(Create, Suite):
        providers = ["memory"]
        @pytest.fixture
        def faulty(self): pass
        def test_it(self, faulty): pass

    class TestNoProviders(Create, Notes):
        providers = []
    class TestNoClauses(Create, Suite):
        providers = ["memory"]
    class TestUnittest(Create, Notes, unittest.TestCase): pass
    class TestMisspelt(Notes):
        def craete(self, db): return {}
    class OwnProviders(Notes):
        providers = ["memory"]
    class Replaced(Notes):
        def create(self, db): return {}
    class TestReplacing(Replaced):
        def create(self, db): return {}
    class TestInit(Create, Notes):
        def __init__(self): pass
    class TestNew(Create, Notes):
        def __new__(cls): return object.__new__(cls)
    class TestAbstract(Create, Notes, abc.ABC):
        @abc.abstractmethod
        def hook(self): pass
    class TestHidden(Create, Notes):
        __test__ = False
    class TestTwice(Create, Notes): pass
    class TestTwice(Create, Notes): pass

    class TestShadowed(Create, Notes):
        @pytest.mark.parametrize("store", [{}])
        def test_a(self, store): pass

    @pytest.fixture
    def crash(): pass
    @pytest.fixture
    def race(race): return race

    class TestHazards(Create, Notes):
        known_failures = [
            KnownFailure("test_cases", case="three", reason="why"),
            KnownFailure("test_cases", case="one", reason="why"),
        ]
        def test_own(self, crash, race, agree): pass
        @pytest.mark.parametrize("n", ["one", "tree"])
        def test_cases(self, n): assert n != "one"

    @pytest.fixture
    def interleave(): "No test asks for it."

    @pytest.mark.filterwarnings("default")
    class Unmarked(unittest.TestCase):
        def test_it(self): pass
    @pytest.mark.storeproof
    class Marked(unittest.TestCase):
        def test_it(self): pass
    @pytest.mark.usefixtures("provider_db")
    class Asking(unittest.TestCase):
        def test_it(self): pass
"""
MARKED_MODULE = """
    import unittest, pytest
    from storeproof import KnownFailure

    known = [KnownFailure(name, reason="why") for name in ("test_b", "test_gone")]
    pytestmark = pytest.mark.storeproof(providers=["memory"], known_failures=known)

    def test_a(provider_db): pass
    def test_b(provider_db): assert False
    class Innocent(unittest.TestCase):
        def test_it(self): pass
"""
SHADOWING_MODULE = """
    import pytest

    @pytest.fixture
    def provider_db(): pass
    def test_it(provider_db): pass
"""
PASSED_OVER = "is an enrolment that pytest passes over"
EXPECTED = [
    ("not-collected", "TestMisspelt looks like an enrolment, but has no `create`"),
    ("not-collected", "OwnProviders looks like an enrolment"),
    ("not-collected", f"Replaced {PASSED_OVER}: its name, or that of its tests"),
    ("not-collected", f"TestInit {PASSED_OVER}: it has a constructor"),
    ("not-collected", f"TestNew {PASSED_OVER}: it has a constructor"),
    ("not-collected", f"TestAbstract {PASSED_OVER}: it is abstract"),
    ("not-collected", f"TestHidden {PASSED_OVER}: its __test__ is false"),
    ("not-collected", f"{PASSED_OVER}: its name no longer refers to it"),
    ("shadowed-fixture", "In test_wiring.py, something else named store"),
    ("shadowed-fixture", "In test_wiring, something else named crash"),
    ("shadowed-fixture", "In test_shadowing.py, something else named provider_db"),
    ("no-providers", "TestNoProviders"),
    ("no-clauses", "TestNoClauses"),
    ("unittest", "TestUnittest"),
    ("bad-declaration", "Asking::test_it cannot be run once per provider"),
    ("unittest", "Marked, Asking: pytest cannot"),
    ("unknown-clause", "of test_cases for an unknown case, three.\nDid you mean tree?"),
    ("unknown-clause", "test_gone"),
]


def test_each_error_is_reported_and_no_other(project):
    project.write("test_wiring.py", WIRING)
    project.write("test_marked.py", MARKED_MODULE)
    project.write("test_shadowing.py", SHADOWING_MODULE)

    errors = project.pytest().record["errors"]

    found = [
        next((one for one in EXPECTED if one[0] == code and one[1] in message), (code, message))
        for code, message in {(error["code"], error["message"]) for error in errors}
    ]
    assert sorted(found) == sorted(EXPECTED)
