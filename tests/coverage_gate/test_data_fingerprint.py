import sys
from importlib.util import module_from_spec, spec_from_file_location

import pytest

from storeproof.declarations.data_fingerprint import data_fingerprint

SOURCE = """
import enum, os, pytest
from dataclasses import dataclass
from sqlalchemy import Column, Integer, MetaData, Table

@dataclass
class Case:
    n: int

class Size(enum.Enum):
    SMALL = 1
    LARGE = 2

class Limits:
    MOST = 3

class Store:
    def get(self): return "the application's"

def make(): return ["made"]

BASE = ["base"]
WORDS = frozenset({"word"})
DERIVED = tuple(BASE)
MADE = make()
ONE = Case(len(BASE))
GROWN = []
GROWN.append("grown")
if os.name:
    FIRST, SECOND = "first", "second"
UNUSED = frozenset({"unused"})
table = Table("t", MetaData(), Column("n", Integer))

class Cases:
    PARAMS = ["value"]
    CASES = ["case"]
    TYPED: list = ["typed"]
    NAMED = ["named"]
    OTHER = ["other"]
    providers = ["memory"]

    @property
    def computed(self): return ["computed"]

    def helper(self): return type(self).TYPED

    @pytest.mark.parametrize("param", PARAMS)
    def test(self, param):
        assert self.CASES and self.helper() and self.computed and Cases.NAMED and self.providers
        assert WORDS and DERIVED and MADE and ONE and GROWN and SECOND and table is not None
        assert list(Size) and Limits.MOST and Store.get

class Enrolled(Cases):
    pass
"""


@pytest.fixture
def of(tmp_path, monkeypatch):
    def fingerprint_of(source):
        file = tmp_path / f"source_{len(list(tmp_path.iterdir()))}.py"
        file.write_text(source, encoding="utf-8")
        spec = spec_from_file_location(file.stem, file)
        module = module_from_spec(spec)
        monkeypatch.setitem(sys.modules, file.stem, module)
        spec.loader.exec_module(module)
        return data_fingerprint(module.Enrolled.test, module.Enrolled)

    return fingerprint_of


def test_it_is_the_same_on_every_python_and_in_every_release(of):
    assert of(SOURCE) == "c984c94b3866"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *((f'"{word}"', "") for word in ["case", "value", "typed", "named", "computed", "word"]),
        *((f'"{word}"', '""') for word in ["base", "made", "grown", "second"]),
        ("Case(len(BASE))", "Case(0)"),
        ("    LARGE = 2\n", ""),
        ("MOST = 3", "MOST = 0"),
        ("    pass", "    CASES = []"),
        ("    pass", "    pass\nCases.CASES = []"),
        ("    pass", "    pass\nCases.CASES.clear()"),
        ("    pass", "    pass\ndel BASE[:]"),
    ],
)
def test_it_sees_any_edit_to_the_data(of, old, new):
    assert SOURCE.count(old) == 1
    assert of(SOURCE.replace(old, new)) != of(SOURCE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('["case"]', "[\n'case',  # A comment.\n]"),
        ("TYPED: list", "TYPED: list[str]"),
        ('"unused"', '"changed"'),
        ('"other"', ""),
        ('"memory"', '"memory", "files"'),
        ('Column("n", Integer)', 'Column("n", Integer), Column("m", Integer)'),
        ("the application's", "changed"),
    ],
)
def test_it_ignores_layout_wiring_and_the_application(of, old, new):
    assert SOURCE.count(old) == 1
    assert of(SOURCE.replace(old, new)) == of(SOURCE)


SETTINGS = """
import pytest

class Cases:
    depth = 2
    unread = 3

    def create(self): return "wiring"

    @pytest.fixture
    def bound(self): return self.depth

    @pytest.fixture
    def search(self, bound): return bound, self.create(), "the fixture's own"

    def test(self, search): assert search

class Enrolled(Cases):
    pass
"""


@pytest.mark.parametrize(
    ("old", "new", "is_seen"),
    [
        ("depth = 2", "depth = 1", True),
        ("    pass", "    depth = 1", True),
        ("unread = 3", "unread = 1", False),
        ("wiring", "changed", False),
        ("the fixture's own", "changed", False),
    ],
)
def test_it_sees_the_settings_that_the_fixtures_of_its_class_read(of, old, new, is_seen):
    assert (of(SETTINGS.replace(old, new)) != of(SETTINGS)) == is_seen
