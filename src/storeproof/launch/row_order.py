"""The messages of the process that finds which queries' order a test depends on."""

from typing import NamedTuple

from storeproof.launch.protocol import CommonEvent, Event


class UnorderedQuery(NamedTuple):
    """One whose result differs when SQLite reads its tables backwards."""

    file: str
    line: int
    function: str
    sql: str
    is_the_tests: bool


class Diagnosed(Event):
    test: str
    queries: list[UnorderedQuery]
    is_confirmed: bool
    """Whether the test fails with each of them reversed alone, and passes before and after."""
    passes_alone: bool = True


AnyEvent = CommonEvent | Diagnosed
