"""Names mutants, so that an id outlasts moved lines and is the same in every dialect.

An id comes from the function, the change and the outline of the statement. Where a function sends
the same statement from several lines, each line has a mutant, and those are numbered from the top.
That order is known only once every test is recorded, so until then a name holds the line itself.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from storeproof.findings.model import finding_id
from storeproof.findings.places import Place
from storeproof.mutation.edits import Edit

MAX_LINES = 50
"""Of one statement in one function, for `--only`."""


def group_of(place: Place, edit: Edit) -> str:
    """Leaves the statement out. Accepted files hold such ids, so this must never change."""
    return finding_id(place.file, place.function, edit.operator, edit.verb, edit.table, edit.key)


def working_name(place: Place, edit: Edit, outline: str) -> str:
    return f"{finding_id(group_of(place, edit), outline)}:{place.line}"


def final_ids(names: Iterable[str]) -> dict[str, str]:
    lines: dict[str, list[int]] = defaultdict(list)
    for name in names:
        first, _, line = name.partition(":")
        lines[first].append(int(line))
    return {
        f"{first}:{line}": _numbered(first, number)
        for first, numbers in lines.items()
        for number, line in enumerate(sorted(numbers))
    }


def possible_ids(name: str) -> frozenset[str]:
    return _all_numbered(name.partition(":")[0])


@cache
def _all_numbered(first: str) -> frozenset[str]:
    return frozenset(_numbered(first, number) for number in range(MAX_LINES))


def _numbered(first: str, number: int) -> str:
    return finding_id(first, number) if number else first
