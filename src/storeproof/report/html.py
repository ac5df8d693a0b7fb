"""Renders a report as one page that needs no network."""

import base64
import hashlib
import os
from contextlib import suppress
from importlib.resources import files

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.bccache import Bucket, FileSystemBytecodeCache
from platformdirs import user_cache_path

from storeproof.coverage_gate.record import BEST_FIRST, Result
from storeproof.mutation.model import Mutants
from storeproof.report import tables
from storeproof.report.model import TROUBLE, Report, Row, differs, in_words, word

FIRST_ROWS = 200
"""Of each table. A browser takes seconds to lay out many thousands."""


class _KeptTemplates(FileSystemBytecodeCache):
    """Saves compiling the page in each run, where the cache can be read and written."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(Exception):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            os.makedirs(self.directory, mode=0o700, exist_ok=True)
            super().dump_bytecode(bucket)


def render_html(report: Report, mutants: Mutants | None = None) -> str:
    page = files(__package__) / "page"
    style, script = ((page / name).read_text(encoding="utf-8") for name in ("page.css", "page.js"))
    differing = {id(one.row) for one in report.differences}
    rows = sorted(report.rows, key=lambda row: (not row.has_trouble, id(row) not in differing))
    data = {
        "columns": report.columns,
        "words": [*map(word, BEST_FIRST)],
        "rows": [_tests(row, report.columns) for row in rows],
        "first": FIRST_ROWS,
    }
    environment = Environment(
        loader=PackageLoader(__package__, "page"),
        bytecode_cache=_KeptTemplates(str(user_cache_path("storeproof", appauthor=False) / "page")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    return environment.get_template("page.html").render(
        report=report,
        record=report.record,
        rows=rows,
        differing=[id(row) in differing for row in rows],
        changes=tables.changes(report),
        differences=tables.differences(report),
        details=[tables.providers(report), *tables.details(report)],
        mutants=mutants,
        findings=mutants.findings if mutants else [],
        first=FIRST_ROWS,
        in_words=in_words,
        data=data,
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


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
        ended = [_result(results[column]) if column in results else 0 for column in columns]
        tests.append([name, *about, int(is_notable), ended])
    return tests


def _result(result: Result) -> list[object]:
    notes = [result.reason]
    if result.cases > 1:
        notes.append(f"{result.cases} cases")
    if result.orders:
        notes.append(f"{result.orders} orders or points tried")
    note = "; ".join(filter(None, [*notes, *result.limits]))
    timeline = [msgspec.to_builtins(result.timeline)] if result.timeline else []
    return [BEST_FIRST.index(result.outcome), result.seconds, note, *timeline]
