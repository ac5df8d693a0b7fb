"""Matches tests with the entries of the accepted file, and writes the lines for new entries."""

import json
import re
from collections.abc import Iterator, Mapping

from storeproof.coverage_gate.record import NOT_SELECTED, Record, Result
from storeproof.problems import abbreviate

FILE_NAME = "storeproof-accepted.toml"
MAX_LINES = 8
_BOUNDARY = re.compile(r"/|::|\[|$")


def keys_for(result: Result) -> Iterator[str]:
    """Each key that names the test: its id, then its function, its classes, file and folders.

    The file may be named from pytest's rootdir, as in the id, or from the project's folder.
    """
    test = result.test or f"{result.module}::{result.clause.replace('.', '::')}"
    own_path = result.module + test[len(test.partition("::")[0]) :]
    for name in dict.fromkeys([test, own_path]):
        yield name
        base = name.partition("[")[0] if "[" in name.partition("::")[2] else name
        yield from (base[: edge.start()] for edge in reversed(list(_BOUNDARY.finditer(base))))


def key_in(accepted: Mapping[str, str], result: Result) -> str | None:
    return next(filter(accepted.__contains__, keys_for(result)), None) if accepted else None


def how_to_accept(results: list[Result]) -> str:
    """The lines that accept them all. Many are named by their function, or else by their file."""
    tests = [next(keys_for(result)) for result in results]
    for cut in "\0", "[", "::":
        keys = list(dict.fromkeys(test.partition(cut)[0] for test in tests))
        if len(keys) <= MAX_LINES:
            break
    lines = (f'{json.dumps(key, ensure_ascii=False)} = "the reason"' for key in keys)
    return "\n".join([f"To accept it as a gap, add this to {FILE_NAME}:", *lines])


def lines_to_paste(message: str) -> list[str]:
    return message.partition(f"add this to {FILE_NAME}:\n")[2].splitlines()


def idle_entries(record: Record) -> Iterator[str]:
    """Yields a note on the entries that a whole run has no use for."""
    is_narrowed = any(one.outcome == "not_run" and not one.skip for one in record.results)
    if record.mode == "shard" or is_narrowed or NOT_SELECTED in record.uncollected.values():
        return
    named = {key for result in record.results for key in keys_for(result)}
    # Plain pytest collects an existing suite's files, and has no results for them.
    others = set(record.collected) - {result.module for result in record.results}
    keys = [key for key in record.accepted if key.partition("::")[0] not in others]
    if unmatched := [key for key in keys if key not in named]:
        yield f"{FILE_NAME} has entries that match no test: {abbreviate(unmatched, 20)}."
    # A laptop may lack the provider that an entry is for.
    used = {key_in(record.accepted, result) for result in record.results if result.accepted}
    if record.mode == "strict" and (idle := [key for key in keys if key in named - used]):
        yield f"{FILE_NAME} has entries whose tests need none here: {abbreviate(idle, 20)}."
