"""Reduces what a test gives to `agree` to something that can be compared across processes."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping, Sequence, Set
from datetime import UTC, datetime
from decimal import Context, Decimal
from enum import Enum

from storeproof.coverage_gate.record import Agreed

MAX_SHOWN = 200


def agreed(texts: list[str]) -> Agreed:
    text = ", then ".join(texts)
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]
    shown = text if len(text) <= MAX_SHOWN else f"{text[:MAX_SHOWN]}... (hash {digest[:6]})"
    return Agreed(digest, shown)


def canonical(value: object) -> str:
    """Like repr, without what differs between equal values: addresses, hash order, time zones."""
    match value:
        case str() | Enum():
            return repr(value)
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
        case Sequence() | Iterator():
            return f"[{', '.join(map(canonical, value))}]"
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(kind) if f.compare}
        return f"{kind.__name__}({canonical(fields)})"
    if kind.__repr__ is object.__repr__:
        raise TypeError(
            f"agree cannot compare a {kind.__name__}, whose repr is only its address. "
            "Give it the data: numbers, text, lists, dicts or dataclasses."
        )
    return repr(value)
