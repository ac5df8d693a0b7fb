"""The manual's code runs, and what it lists is complete."""

import ast
import re
import runpy

from tests.support.project import REPOSITORY

PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted((REPOSITORY / "docs").rglob("*.md"))]


def test_every_python_block_passes(project):
    files = [
        project.write(f"test_{page.stem.replace('-', '_').lower()}_{number}.py", block).name
        for page in PAGES
        for number, block in enumerate(re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text()))
    ]

    run = project.pytest("--storeproof-gate=strict", "-p", "pytest_asyncio.plugin", "-rp")

    assert (run.exit, run.verdict) == (0, "pass")
    assert [file for file in files if f"PASSED {file}::" not in run.output] == []


def test_every_link_leads_somewhere():
    broken = [
        (page.name, target)
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
        if not (page.parent / target).exists()
    ]

    assert broken == []


def test_the_clause_lists_are_those_of_the_suites():
    pages = dict(runpy.run_path(str(REPOSITORY / "ci/clause_lists.py"))["pages"]())

    written = {path: path.read_text() for path in (REPOSITORY / "docs/clauses").iterdir()}
    assert written == pages, "Run: python ci/clause_lists.py"


def test_every_problem_code_has_its_row():
    makers = ("problem", "refuse", "StoreproofError", "ProviderError")
    codes = {
        node.args[0].value
        for file in (REPOSITORY / "src").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in makers
        if len(node.args) == 3 and isinstance(node.args[0], ast.Constant)
    }
    listed = set(re.findall(r"`([a-z-]+)`", (REPOSITORY / "docs/problems.md").read_text()))

    assert len(codes) > 40
    assert codes - listed == set()
