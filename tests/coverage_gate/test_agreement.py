from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest

from storeproof.coverage_gate.agreement import agreed, canonical

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


class Rows:
    """Its repr leaves rows out, as a Django queryset's does."""

    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return iter(self.rows)

    def __repr__(self):
        return "<Rows ...>"


@dataclass
class Point:
    x: int
    hidden: int = field(repr=False)


class Model:
    def __repr__(self):
        return "<Model 1>"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ([(1, b"x")], ([1, memoryview(b"x")],)),
        (Decimal("100.50"), Decimal("100.5")),
        (NOON, NOON.astimezone(timezone(timedelta(hours=2)))),
    ],
)
def test_the_same_data_agrees(one, other):
    assert canonical(one) == canonical(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ([1, 2], [2, 1]),
        ("", None),
        (True, 1),
        ("1", 1),
        (NOON, NOON.replace(tzinfo=None)),
        (Decimal("1." + "0" * 40 + "1"), Decimal(1)),
        ("x" * 5000 + "a", "x" * 5000 + "b"),
        (Rows([*range(30), 1]), Rows([*range(30), 2])),
        (Point(1, hidden=1), Point(1, hidden=2)),
    ],
)
def test_different_data_differs_also_in_how_it_is_shown(one, other):
    first, second = agreed([canonical(one)]), agreed([canonical(other)])

    assert first.digest != second.digest
    assert first.shown != second.shown


@pytest.mark.parametrize("value", [object(), Model()])
def test_an_object_known_only_by_its_repr_is_refused(value):
    with pytest.raises(TypeError, match="Give it the data"):
        canonical([value])
