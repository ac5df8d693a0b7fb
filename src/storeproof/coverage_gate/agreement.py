"""Reduces what a test gives to `agree` to something that can be compared across processes."""

import dataclasses
import hashlib
from collections.abc import Iterable, Mapping, Sequence, Set
from datetime import UTC, date, datetime, time, timedelta
from decimal import Context, Decimal
from enum import Enum
from fractions import Fraction
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from types import NoneType
from typing import Any
from uuid import UUID

from storeproof.coverage_gate.record import Agreed

MAX_SHOWN = 200
_SHOWN_WHOLE: tuple[type, ...] = (
    *(NoneType, bool, int, float, complex, Fraction, datetime, date, time, timedelta, UUID),
    *(IPv4Address, IPv6Address, IPv4Network, IPv6Network),
)


def agreed(texts: list[str]) -> Agreed:
    text = ", then ".join(texts)
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]
    shown = text if len(text) <= MAX_SHOWN else f"{text[:MAX_SHOWN]}... (hash {digest[:6]})"
    return Agreed(digest, shown)


def canonical(value: object) -> str:
    """Writes a value as repr does, but alike for equal values.

    It leaves out addresses, hash order and time zones.

    The repr of any other class may leave something out, as a Django queryset's does after 20 rows.
    """
    match value:
        case Enum():
            return repr(value)
        case str():
            return str.__repr__(value)
        case bytes() | bytearray() | memoryview():
            return repr(bytes(value))
        case Decimal():
            exact = value.normalize(Context(prec=len(value.as_tuple().digits) + 1))
            return f"Decimal({exact:f})"
        case datetime() if value.utcoffset() is not None:
            return value.astimezone(UTC).isoformat()
        case Mapping():
            pairs = (f"{canonical(key)}: {canonical(item)}" for key, item in value.items())
            return f"{{{', '.join(sorted(pairs))}}}"
        case Set():
            return f"{{{', '.join(sorted(map(canonical, value)))}}}"
    for whole in _SHOWN_WHOLE:
        if isinstance(value, whole):
            return whole.__repr__(value)  # type: ignore[call-arg]
    return _of_container(value)


def _of_container(value: Any) -> str:
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(kind) if f.compare}
        return f"{kind.__name__}({canonical(fields)})"
    if hasattr(kind, "__fspath__"):
        return repr(value)
    if not isinstance(value, Sequence):
        # Iterating over a data frame would give only the names of its columns.
        if hasattr(kind, "keys") and hasattr(kind, "__getitem__") and hasattr(kind, "items"):
            return canonical([(key, item) for key, item in value.items()])
        if hasattr(kind, "tolist"):  # An array, or one of numpy's numbers.
            return canonical(value.tolist())
    if isinstance(value, Iterable):
        return f"[{', '.join(map(canonical, value))}]"
    raise TypeError(
        f"agree cannot compare a {kind.__name__}, whose repr may leave out what differs. "
        "Give it the data: numbers, text, lists, dicts or dataclasses. For a Django queryset, "
        "that is its values() or values_list()."
    )
