"""Renders a report as one page that needs no network."""

import base64
import hashlib
import os
from collections import Counter
from contextlib import suppress
from importlib.resources import files
from urllib.parse import urlencode

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.bccache import Bucket, FileSystemBytecodeCache
from platformdirs import user_cache_path

from storeproof.coverage_gate.record import BEST_FIRST, Result
from storeproof.problems import abbreviate
from storeproof.report import tables
from storeproof.report.causes import Cause, each_once
from storeproof.report.found import place_of
from storeproof.report.model import TROUBLE, Report, Row, differs, in_words, word
from storeproof.report.timelines import account_of
from storeproof.report.words import WORDS

FIRST_ROWS = 200
"""Of each table. A browser takes seconds to lay out many thousands."""
MAX_CAUGHT = 3
_SCRIPTS = "parts.js", "page.js"


class _KeptTemplates(FileSystemBytecodeCache):
    """Saves compiling the page in each run, where the cache can be read and written."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(Exception):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            os.makedirs(self.directory, mode=0o700, exist_ok=True)
            super().dump_bytecode(bucket)


def render_html(report: Report) -> str:
    page = files(__package__) / "page"
    style = (page / "page.css").read_text(encoding="utf-8")
    script = "\n".join((page / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    differing = {id(one.row) for one in report.differences}
    rows = sorted(report.rows, key=lambda row: (not row.has_trouble, id(row) not in differing))
    causes = report.causes[:FIRST_ROWS]
    data = {
        "columns": report.columns,
        "outcomes": [*map(word, BEST_FIRST)],
        "words": WORDS,
        "rows": [[_address(row), row.title, _tests(row, report.columns)] for row in rows],
        "causes": [_searched(cause) for cause in causes],
        "first": FIRST_ROWS,
    }
    environment = Environment(
        loader=PackageLoader(__package__, "page"),
        bytecode_cache=_KeptTemplates(str(user_cache_path("storeproof", appauthor=False) / "page")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    homes = {one.key: row for row in rows for one in row.enrolments}

    def link_to(result: Result) -> str:
        row = homes.get(result.key)
        name = result.clause if row and row.suite else result.label
        return "#" + urlencode({"row": _address(row) if row else "", "test": name})

    return environment.get_template("page.html").render(
        report=report,
        record=report.record,
        causes=causes,
        rows=rows,
        differing=[id(row) in differing for row in rows],
        changes=tables.changes(report),
        differences=tables.differences(report),
        details=[tables.providers(report), *tables.details(report)],
        first=FIRST_ROWS,
        words=WORDS,
        abbreviate=abbreviate,
        account_of=account_of,
        address=_address,
        each_once=each_once,
        in_words=in_words,
        link_to=link_to,
        place_of=place_of,
        split_code=tables.split_code,
        data=data,
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _address(row: Row) -> str:
    """Names a row in the page's address, which should still lead there after another run."""
    return f"{row.suite}/{row.name}" if row.suite else row.name


def _searched(cause: Cause) -> str:
    """Gives the names by which a search finds a cause, though the page lists only some."""
    return " ".join({f"{one.test} {one.enrolment} {one.label}": None for one in cause.results})


def _tests(row: Row, columns: list[str]) -> list[object]:
    """Gives a row's tests as arrays, which page.js names. Keys would be most of a large page."""
    clauses = {(one.key, id): c for one in row.enrolments for id, c in one.clauses.items()}
    tests: list[object] = []
    for (key, name), results in row.tests.items():
        clause = clauses.get((key, next(iter(results.values())).clause))
        about = [clause.promise, clause.source] if clause else ["", ""]
        is_notable = differs(results.values()) or any(
            r.outcome in TROUBLE for r in results.values()
        )
        cases = {on: row.cells[on].cases.get((key, name), [results[on]]) for on in results}
        ended = [_result(results[on], cases[on]) if on in results else 0 for on in columns]
        ids = {case.test or key.module: None for some in cases.values() for case in some}
        tests.append([name, *about, int(is_notable), ended, " ".join([key.enrolment, *ids])])
    return tests


def _result(result: Result, cases: list[Result]) -> list[object]:
    notes = []
    if result.cases > 1:
        counts = Counter(result.counts or {result.outcome: result.cases})
        notes.append(f"{result.cases} cases: {in_words(counts)}")
    if result.orders:
        notes.append(f"orders or crash points tried: {result.orders}")
    told = [_case(one, len(cases) > 1) for one in cases if one.reason or one.failure]
    if len(cases) > 1 and result.outcome != "failed" and len({one.reason for one in cases}) == 1:
        told = [_case(result, False)] if result.reason else []
    note = "; ".join([*notes, *result.limits])
    return [BEST_FIRST.index(result.outcome), result.seconds, note, *told]


def _case(result: Result, is_one_of_several: bool) -> dict[str, object]:
    case: dict[str, object] = {"reason": result.reason}
    if is_one_of_several:
        case["name"] = f"{result.test or result.label} ({word(result.outcome)})"
    if result.failure:
        case |= msgspec.to_builtins(result.failure)
    if rejected := [one for one in result.rejections if one.is_swallowed][:MAX_CAUGHT]:
        case["caught"] = [[one.source, one.statement, one.error] for one in rejected]
    if result.timeline:
        case["timeline"] = msgspec.to_builtins(result.timeline)
        case["account"] = account_of(result.timeline)
    return case
