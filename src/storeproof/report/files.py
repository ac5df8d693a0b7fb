"""Reads and writes records and baselines. A file that is not wholly understood is refused."""

import codecs
import os
from contextlib import suppress
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from storeproof.coverage_gate.baseline import BASELINE_FORMAT, Baseline
from storeproof.coverage_gate.record import RECORD_FORMAT, Record, Verdict
from storeproof.findings.file import decode_findings
from storeproof.mutation.model import load_mutants
from storeproof.mutation.text import new_survivors
from storeproof.problems import Problem, StoreproofError, problem
from storeproof.report.found import TITLES, Found
from storeproof.report.markdown import render_findings, render_markdown
from storeproof.report.model import Report
from storeproof.writing import write

T = TypeVar("T")
DEFAULT_OUT = "storeproof-report"
REPORT_FILES = ("record.json", "matrix.md", "matrix.html")
MAX_MEGABYTES = 256
LOG_MARK = b"# The output of pytest in `storeproof run`,"
IGNORE_ALL = "# Storeproof's reports\n*\n"


class _Header(msgspec.Struct):
    format: int


class _Kind(NamedTuple, Generic[T]):
    what: str
    shape: type[T]
    newest: int
    cure: str

    def refusal(self, name: object, cause: str, cure: str = "") -> Problem:
        return problem(f"bad-{self.what}", f"The {self.what} {name} {cause}.", cure or self.cure)


_RECORD = _Kind(
    "record", Record, RECORD_FORMAT, "Run that job again, and keep its whole report folder."
)
_BASELINE = _Kind(
    "baseline",
    Baseline,
    BASELINE_FORMAT,
    "Restore it from git, or start a new one: run every test, then `storeproof baseline`.",
)


def record_in(folder: Path) -> Path:
    return folder if folder.is_file() else folder / "record.json"


def read_record(folder: Path) -> Record | Problem:
    return _read(record_in(folder), _RECORD)


def read_baseline(path: Path | None) -> Baseline | Problem | None:
    return _read(path, _BASELINE) if path else None


def decode_baseline(content: bytes, name: str) -> Baseline | Problem:
    return _decode(content, name, _BASELINE)


def _read(path: Path, kind: _Kind[T]) -> T | Problem:
    try:
        if path.stat().st_size > MAX_MEGABYTES << 20:
            return kind.refusal(path, f"is larger than the limit of {MAX_MEGABYTES} MB")
        return _decode(path.read_bytes(), path, kind)
    except (FileNotFoundError, NotADirectoryError):
        return problem(f"missing-{kind.what}", f"The {kind.what} {path} is missing.", kind.cure)
    except OSError as error:
        return kind.refusal(path, f"cannot be read: {error.strerror}")


def _decode(content: bytes, name: object, kind: _Kind[T]) -> T | Problem:
    content = content.removeprefix(codecs.BOM_UTF8)
    try:
        if not 1 <= (found := msgspec.json.decode(content, type=_Header).format) <= kind.newest:
            cause = f"has format {found}, and this Storeproof reads up to format {kind.newest}"
            return kind.refusal(name, cause, "Upgrade Storeproof." if found > kind.newest else "")
        return msgspec.json.decode(content, type=kind.shape)
    except msgspec.ValidationError as error:
        return kind.refusal(name, f"is not a Storeproof {kind.what}: {error}")
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        return kind.refusal(name, f"is cut short, or is not JSON in UTF-8: {error}")


def _read_findings(folder: Path) -> list[Found]:
    """Leaves out a file that is missing or damaged, since the gate must not depend on one."""
    found = []
    for command in TITLES:
        with suppress(OSError, ValueError, RecursionError, msgspec.DecodeError):
            if command != "mutate":
                every, is_whole = decode_findings((folder / f"{command}.json").read_bytes())
                found.append(Found(command, [one for one in every if not one.accepted], is_whole))
            elif mutants := load_mutants(folder):
                is_whole = mutants.finished and not mutants.partial
                found.append(Found(command, list(new_survivors(mutants)), is_whole))
    return found


def write_record(folder: Path, record: Record) -> None:
    write(folder / "record.json", msgspec.json.Encoder().encode_lines([record]))


def write_report(folder: Path, record: Record) -> Report:
    """Writes the record and the matrix.

    If it cannot, it takes the older report away, which would pass for this one.
    """
    files, report = [folder / name for name in REPORT_FILES], Report(record, _read_findings(folder))
    try:
        # In a folder that holds the user's own files, ignoring everything would hide them from git.
        if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
            write(folder / ".gitignore", IGNORE_ALL.encode())
        write_record(folder, record)
        write(files[1], render_markdown(report).encode())
        # Every run starts by writing an empty record, for which a page is not worth its time.
        is_start = not (record.results or record.problems)
        if not is_start or not _discard(files[2]):
            _write_page(folder, report)
        if is_start and record.verdict == "unfinished":
            discard_logs(folder)
    except StoreproofError as error:
        if stale := [str(file) for file in files if not _discard(file)]:
            cause, cure = error.problem.cause, error.problem.cure
            cure += f" Do not rely on {' or '.join(stale)}, which could not be removed either."
            raise StoreproofError("cannot-write", cause, cure) from None
        raise
    return report


def publish_findings(folder: Path, command: str, summary: str | None) -> Report:
    """Puts the folder's findings into its matrix, and this command's into the step summary.

    The record stays as it is. Where there is none, the matrix has only findings.
    """
    record = read_record(folder)
    has_run = isinstance(record, Record)
    record = record if isinstance(record, Record) else Record(verdict="unfinished")
    report = Report(record, _read_findings(folder), has_run=has_run)
    write(folder / "matrix.md", render_markdown(report).encode())
    _write_page(folder, report)
    for found in report.findings:
        if found.command == command:
            _append_summary(summary, render_findings(found))
    return report


def _write_page(folder: Path, report: Report) -> None:
    from storeproof.report.html import render_html  # Jinja is slow to import.

    write(folder / "matrix.html", render_html(report).encode())


def log_file(folder: Path, provider: str) -> Path:
    return folder / f"pytest-{provider}.log"


def write_log(folder: Path, provider: str, output: str) -> None:
    write(log_file(folder, provider), LOG_MARK + f" on {provider}\n{output}".encode())


def discard_logs(folder: Path) -> None:
    """Removes an earlier run's logs. The folder may be the user's, so each must bear our mark."""
    for log in folder.glob(log_file(folder, "*").name):
        with suppress(OSError):
            with log.open("rb") as file:
                is_ours = file.read(len(LOG_MARK)) == LOG_MARK
            if is_ours:
                log.unlink()


def _discard(file: Path) -> bool:
    """Needs no free space. In a folder that may not be changed, a file can still be emptied."""
    with suppress(OSError):
        file.unlink()
    with suppress(OSError):
        if not file.is_symlink():  # What a link leads to is not ours.
            os.truncate(file, 0)
            return True
    return not os.path.isfile(file)


def publish(folder: Path, record: Record, summary: str | None) -> Report:
    """Writes the report and the step summary. Its record has failed if either was not written."""
    try:
        report = write_report(folder, record)
        _append_summary(summary, render_markdown(report))
        return report
    except StoreproofError as error:
        problems, errors = [*record.problems, error.problem], [*record.errors, error.problem]
    verdict: Verdict = "fail" if record.green else record.verdict
    record = replace(record, verdict=verdict, problems=problems, errors=errors)
    with suppress(StoreproofError):
        write_report(folder, record)
    return Report(record)


def _append_summary(path: str | None, markdown: str) -> None:
    """Adds to a GitHub step summary."""
    if not path:
        return
    try:
        with open(path, "a", encoding="utf-8") as summary:
            summary.write("\n" + markdown)
    except OSError as error:
        cause = f"GITHUB_STEP_SUMMARY names {path}, which cannot be written: {error.strerror}."
        raise StoreproofError("cannot-write", cause, "Correct the variable, or unset it.") from None
