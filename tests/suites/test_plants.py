import pytest

from tests.support.faults import is_caught


@pytest.mark.parametrize(
    ("reason", "fails_with", "expected"),
    [
        ("AssertionError: assert 1 == 2", [], True),
        ("Conflict: the lease is held", [], True),
        ("Failed: DID NOT RAISE <class 'ValueError'>", [], True),
        ("KeyError: 'key'", ["KeyError"], True),
        ("KeyError: 'key'", [], False),
        ("TypeError: renew() takes 2 positional arguments", ["KeyError"], False),
        ("OperationalError: no such column: onwer", [], False),
        ("AssertionError: assert [NameError('x')] == []", [], False),
        ("in set-up, AssertionError: no", [], False),
    ],
)
def test_a_plant_that_dies_of_a_typo_is_not_caught(reason, fails_with, expected):
    assert is_caught(reason, fails_with) is expected
