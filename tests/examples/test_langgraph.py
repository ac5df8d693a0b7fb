"""The example that certifies LangGraph's own savers."""

import re
import shutil
from importlib.metadata import version

from tests.support.project import REPOSITORY

EXAMPLE = REPOSITORY / "examples" / "langgraph"
PAGE = REPOSITORY / "docs" / "contracts" / "checkpoints.md"

SQLITE = "CONC-02 FILT-02 FILT-03 GET-03 ID-03 WRITE-04"
POSTGRES = "CONC-02 FAIL-01 FILT-02 ID-03 META-02 VAL-01 VAL-02 VAL-03 WRITE-04"
DIVERGENCES = {
    "TestInMemorySaver": "CONC-02 FAIL-02 GET-03 LIST-02",
    "TestSqliteSaver": SQLITE,
    "TestAsyncSqliteSaver": f"{SQLITE} DEL-01",
    "TestPostgresSaver": POSTGRES,
    "TestAsyncPostgresSaver": POSTGRES,
}


def test_the_pinned_savers_diverge_exactly_as_declared_and_documented(project, postgres):
    pins = dict(line.split("==") for line in (EXAMPLE / "requirements.txt").read_text().split())
    assert {name: version(name) for name in pins} == pins, "install the example's requirements.txt"
    for name in ("pyproject.toml", "test_savers.py"):
        shutil.copy(EXAMPLE / name, project.path)
    project.env(STOREPROOF_POSTGRES=postgres)

    run = project.pytest("--storeproof-gate=strict", "--tb=short")

    assert (run.exit, run.verdict) == (0, "pass"), run.output
    for enrolment, clauses in DIVERGENCES.items():
        known = run.results(enrolment=enrolment, outcome="known_failure")
        assert {result["clause"] for result in known} == {f"CKPT-{id}" for id in clauses.split()}
    rows = [
        cells(line) for line in run.matrix.splitlines() if re.search(r"\| [✓ ]*\d+ passed", line)
    ]
    documented = [cells(line) for line in PAGE.read_text(encoding="utf-8").splitlines()]
    assert len(rows) == len(DIVERGENCES)
    assert [row for row in rows if row not in documented] == []


def cells(line):
    return [cell.strip() for cell in line.split("|")]
