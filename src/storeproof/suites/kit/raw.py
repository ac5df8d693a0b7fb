"""Stored values, as someone with the database and without the store would see them."""

import base64
from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import Column, Engine, Select, inspect, literal_column, select, table

from storeproof.suites.kit.transactions import changed

__tracebackhide__ = True
"""This module helps tests, so its SQL gets no mutants."""


def dump_tables(engine: Engine) -> list[bytes]:
    """Every value of every table in the database, undecoded by any column type."""
    everything: Select[Any] = select(literal_column("*"))
    with engine.connect() as connection:
        return [
            as_bytes(value)
            for name in inspect(connection).get_table_names()
            for row in connection.execute(everything.select_from(table(name)))
            for value in row
            if value is not None
        ]


def overwrite_value(engine: Engine, column: Column[Any], value: object, **key: object) -> None:
    """Sets one column of the row with this key, behind the store's back."""
    update = column.table.update().filter_by(**key).values({column: value})
    with engine.begin() as connection:
        if not changed(connection, update):
            raise LookupError(f"{column.table.name} has no row with {key}")


def as_bytes(value: object) -> bytes:
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    return str(value).encode(errors="backslashreplace")


def forms_found(content: bytes, values: Iterable[object]) -> list[str]:
    """The forms in which `content`, 12 bytes or more, is within any of the values."""
    held = [as_bytes(value) for value in values]
    # MIME base64 and hex dumps break their lines, and JSON then escapes the breaks.
    held += [b"".join(value.replace(b"\\n", b"").split()) for value in held]
    found = (name for name, form in _forms(content) if any(form in value for value in held))
    return list(dict.fromkeys(found))


def _forms(content: bytes) -> Iterator[tuple[str, bytes]]:
    yield "plain", content
    yield "escaped", repr(content)[2:-1].encode()
    yield "hex", content.hex().encode()
    yield "hex", content.hex().upper().encode()
    # Inside a longer encoded value, the content may start at any of three places in a group.
    for skipped in range(3):
        whole_groups = content[skipped:][: (len(content) - skipped) // 3 * 3]
        yield "base64", base64.b64encode(whole_groups)
        yield "base64", base64.urlsafe_b64encode(whole_groups)
