import runpy

import pytest

from storeproof.declarations.fingerprint import fingerprint

SOURCE = """
import functools

CASES = [1, 2]

def unrelated():
    return 1

def helper(value):
    assert value > 0

def test(store, *, flag=True):
    for case in CASES:
        helper(store[case])
    with store as s, functools.partial(s) as t:
        assert f"{s!r:>{t}} of " f'{t}' "é" == u"text", lambda: [x for x in s] if 0 else b""
"""


@pytest.fixture
def of(tmp_path):
    def fingerprint_of(source):
        file = tmp_path / f"source_{len(list(tmp_path.iterdir()))}.py"
        file.write_text(source, encoding="utf-8")
        return fingerprint(runpy.run_path(str(file))["test"])

    return fingerprint_of


def test_it_is_the_same_on_every_python_and_in_every_release(of):
    assert of(SOURCE) == "49fe30a2866b"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("    for case", '    """Says why."""\n\n    # A comment.\n    for case'),
        ("helper(store[case])", "helper(\n  (store [ case ]),\n)"),
        ('u"text"', "'te' 'xt'"),
        ("(store, *", "(store: dict, *"),
        ("return 1", "return 2"),
    ],
)
def test_it_ignores_what_cannot_change_the_check(of, old, new):
    assert old in SOURCE
    assert of(SOURCE.replace(old, new)) == of(SOURCE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("==", "!="),
        ("flag=True", "flag=1"),
        ("value > 0", "value >= 0"),
        ("[1, 2]", "[1]"),
        ("def test", "@functools.cache\ndef test"),
        ("    for case", "    return\n    for case"),
    ],
)
def test_it_sees_any_edit_to_the_test_its_helpers_or_its_cases(of, old, new):
    assert of(SOURCE.replace(old, new)) != of(SOURCE)
