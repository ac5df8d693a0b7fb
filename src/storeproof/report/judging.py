"""Judges a record with the project's own files: its accepted tests, and its baselines."""

from collections.abc import Mapping

from msgspec.structs import replace

from storeproof.config import Project
from storeproof.coverage_gate.accepting import FILE_NAME
from storeproof.coverage_gate.baseline import Baseline, changes
from storeproof.coverage_gate.record import Record
from storeproof.coverage_gate.rules import broken_providers, judge
from storeproof.findings.accepted import read_accepted
from storeproof.problems import Problem, StoreproofError
from storeproof.report.commit import file_on_branch
from storeproof.report.files import decode_baseline, read_baseline

_BASE_BRANCH = ("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME")


def with_accepted(record: Record, project: Project) -> Record:
    try:
        tests = read_accepted(project.root / FILE_NAME).tests
    except StoreproofError as error:
        return replace(record, errors=[*record.errors, error.problem])
    return replace(record, accepted=tests if project.configured else record.accepted | tests)


def judge_in(project: Project, record: Record, environ: Mapping[str, str]) -> Record:
    """Judges a record with the project's files.

    In a pull request, the changes also hold what its author has accepted.

    A green build needs a baseline that matches, so only the base branch's still shows a loss.
    """
    record = judge(with_accepted(record, project), read_baseline(project.baseline))
    branch = next(filter(None, map(environ.get, _BASE_BRANCH)), None)
    if branch is None or project.baseline is None or record.mode == "shard":
        return record
    try:
        content = file_on_branch(project.baseline, branch)
    except LookupError:
        cure = "Check out with `fetch-depth: 0`."
        note = f"This clone lacks {branch}, so a loss that this change accepts is not shown. {cure}"
        return replace(record, notes=[*record.notes, note])
    base = None if content is None else decode_baseline(content, f"of {branch}")
    if isinstance(base, Problem):
        record.notes = [*record.notes, base.cause]
    elif isinstance(base, Baseline):
        shown = set(record.changes or ())
        since = changes(record, base, broken_providers(record))
        accepted = [replace(change, since=branch) for change in since if change not in shown]
        record.changes = [*(record.changes or ()), *accepted]
    return record
