"""PostgreSQL: a table's seed rows, and which of them a test has changed.

A row version keeps its ctid until the table is rewritten. So a seed is intact if a version from
before the test is still at its ctid, which takes no key and reads no column.
"""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from storeproof.providers.sql.admin import AdminConnection, quoted

_CTID = struct.Struct(">IH")
"""As `tidsend` writes one. Such bytes sort in the order of a scan."""
_RUN = 256 * _CTID.size


class Difference(NamedTuple):
    """The rows in which a table differs from its seeds, by ctid."""

    extra: list[bytes] | None
    """The rows to delete. None for all of them."""
    missing: list[bytes]


class Seeds:
    def __init__(self, session: AdminConnection, oid: int, table: str) -> None:
        self._table = table
        self._columns = session.value(
            "SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute"
            f" WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped AND attgenerated = ''"
        )
        rows = session.run(f"SELECT tidsend(ctid), ROW(t.*)::text FROM ONLY {table} AS t")
        self._rows: dict[bytes, str] = dict(rows)
        self._ctids = b"".join(sorted(self._rows))

    def everything(self) -> Difference:
        return Difference(None, list(self._rows))

    def compare(self, session: AdminConnection, built: int) -> Difference:
        with session.connection.cursor(binary=True) as cursor:
            present, new = cursor.execute(
                "SELECT string_agg(tidsend(ctid), ''), string_agg(tidsend(ctid), '')"
                f" FILTER (WHERE age(xmin) < (SELECT age('{built}'::xid))) FROM ONLY {self._table}"
            ).fetchone()
        missing, extra = _only_in_each(self._ctids, present or b"")
        # A new row may lie where a seed did.
        newer = _split(new or b"")
        return Difference(sorted({*extra, *newer}), sorted({*missing, *self._rows.keys() & newer}))

    def delete(self, difference: Difference) -> str:
        if difference.extra is None:
            return f"DELETE FROM ONLY {self._table}"
        ctids = _array(str(_CTID.unpack(ctid)).replace(" ", "") for ctid in difference.extra)
        return f"DELETE FROM ONLY {self._table} WHERE ctid = ANY ({ctids}::tid[])"

    def insert(self, difference: Difference, condition: str) -> str:
        rows = _array(self._rows[ctid] for ctid in difference.missing)
        return (
            f"INSERT INTO {self._table} AS t ({self._columns}) OVERRIDING SYSTEM VALUE"
            f" SELECT {self._columns} FROM unnest({rows}::{self._table}[]) WHERE {condition}"
            " RETURNING tidsend(t.ctid), ROW(t.*)::text"
        )

    def came_back(self, difference: Difference, inserted: dict[bytes, str]) -> bool:
        return sorted(inserted.values()) == sorted(map(self._rows.__getitem__, difference.missing))

    def move(self, difference: Difference, inserted: dict[bytes, str]) -> None:
        for ctid in difference.missing:
            del self._rows[ctid]
        self._rows |= inserted
        self._ctids = b"".join(sorted(self._rows))


def _array(items: Iterable[str]) -> str:
    elements = (item.replace("\\", "\\\\").replace('"', '\\"') for item in items)
    text = "{" + ",".join(f'"{element}"' for element in elements) + "}"
    return "E" + quoted(text.replace("\\", "\\\\"), "'")


def _split(ctids: bytes) -> list[bytes]:
    return [ctids[start : start + _CTID.size] for start in range(0, len(ctids), _CTID.size)]


def _only_in_each(one: bytes, other: bytes) -> tuple[list[bytes], list[bytes]]:
    """Merges two sorted runs of ctids, and skips over long stretches that are equal."""
    only_one, only_other, i, j, size = [], [], 0, 0, _CTID.size
    while i < len(one) and j < len(other):
        left, right = one[i : i + size], other[j : j + size]
        if left == right:
            step = _RUN if one[i : i + _RUN] == other[j : j + _RUN] else size
            i, j = i + step, j + step
        elif left < right:
            only_one.append(left)
            i += size
        else:
            only_other.append(right)
            j += size
    return only_one + _split(one[i:]), only_other + _split(other[j:])
