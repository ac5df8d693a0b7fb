"""Makes a value for a column. Most are text, which each database reads as the column's type."""

import json
import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

import sqlalchemy as sa
from sqlalchemy.types import TypeEngine

from storeproof.migrations.history import Hint

UNBOUNDED_LENGTH = 300
"""The longest text for a column with no limit. It is above the usual limit of 255."""
MAX_LENGTH = 2000
_BY_NAME = {
    "INTERVAL": "{row} days",
    "INET": "10.0.{high}.{low}",
    "CIDR": "10.{high}.{low}.0/24",
    "MACADDR": "02:00:00:00:{high:02x}:{low:02x}",
    "HSTORE": "a=>{serial}",
    "YEAR": "20{row:02}",
}
_LITERAL = r"(?:'(?:[^']|'')*'|-?\d+)"


def labels_of(hint: Hint | None) -> list[Any]:
    if isinstance(hint, list):
        return [one if isinstance(one, int | str) else str(one) for one in hint]
    return list(getattr(hint, "enums", ()))


def labels_in_checks(column: str, checks: Iterable[str]) -> list[Any]:
    """Reads `column IN (...)`, also as PostgreSQL writes it."""
    start = rf"\b{re.escape(column)}\)?(?:::\w+)? (?:IN ?\(|= ANY \(+ARRAY\[)"
    for check in checks:
        if listed := re.search(rf"{start}((?:{_LITERAL}|[^]')])*)", check, re.IGNORECASE):
            found = re.findall(_LITERAL, re.sub(r"\b_\w+(?=')", "", listed[1]))
            return [one[1:-1].replace("''", "'") if one[0] == "'" else int(one) for one in found]
    return []


def is_text(kind: TypeEngine[Any]) -> bool:
    """Says whether nothing is known of what the column holds, so that it gets mere digits."""
    is_string = isinstance(kind, sa.String) and not isinstance(kind, sa.Enum)
    return is_string or isinstance(kind, sa.types.NullType)


def is_boolean(kind: TypeEngine[Any]) -> bool:
    return isinstance(kind, sa.Boolean) or getattr(kind, "display_width", None) == 1


def value_for(kind: TypeEngine[Any], row: int, serial: int, is_extreme: bool) -> Any:
    """`row` counts from 1 in each table. `serial` has four digits or more, and is never repeated.

    Text is made of digits, which are also a valid number and valid JSON.
    """
    kind, name = getattr(kind, "data_type", kind), type(kind).__name__.upper()  # Of a domain.
    if labels := labels_of(kind) or list(getattr(kind, "values", ())):
        return labels[(row - 1) % len(labels)]
    if is_boolean(kind):
        return row % 2 == 1
    if name in _BY_NAME:
        return _BY_NAME[name].format(row=row, serial=serial, high=serial >> 8, low=serial & 255)
    if "RANGE" in name:
        return "{}" if "MULTI" in name else "empty"
    if isinstance(kind, sa.Integer) or name == "BIT":
        return row
    if isinstance(kind, sa.Numeric | sa.Float):
        return _number(kind, row, is_extreme)
    if isinstance(kind, sa.DateTime | sa.Date | sa.Time):
        # Later columns get later times, as in CHECK (starts < ends).
        moment = datetime(2020, 1, 1) + timedelta(days=serial % 5000, seconds=serial)
        day, time = str(moment.replace(microsecond=123456 * is_extreme)).split()
        if isinstance(kind, sa.DateTime):
            return f"{day} {time}"
        return day if isinstance(kind, sa.Date) else time
    if isinstance(kind, sa.Uuid):
        return UUID(int=serial, version=4).hex
    if isinstance(kind, sa.JSON):
        return json.dumps({"key": serial})
    if isinstance(kind, sa.ARRAY):
        return f"{{{json.dumps(value_for(kind.item_type, row, serial, False))}}}"
    length = getattr(kind, "length", None)
    text = str(serial)
    if is_extreme or isinstance(kind, sa.CHAR):  # CHAR(32) may be a UUID.
        text = text.rjust(min(length or UNBOUNDED_LENGTH, MAX_LENGTH), "1")
    text = text[-(length or 0) :]
    return text.encode() if re.search("BINARY|BLOB|BYTEA", name) else text


def _number(kind: Any, row: int, is_extreme: bool) -> str:
    scale, is_exact = kind.scale, not isinstance(kind, sa.Float)
    if scale is None:
        scale = 0 if is_exact and kind.precision else 4
    if is_exact and scale and scale == kind.precision:
        return f"0.{row % 10}"
    return f"{row}.{'1' * scale}" if is_extreme and scale else str(row)
