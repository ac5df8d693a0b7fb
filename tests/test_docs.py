"""The manual's code runs, and what it lists is complete."""

import ast
import re
import runpy

import storeproof
from storeproof import authoring
from storeproof.cli import main
from storeproof.config import AppConfig, Config, ProviderConfig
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


def anchors_of(page):
    """As GitHub makes them from headings."""
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append((page.name, file, anchor))

    assert broken == []


def names(page, name):
    """Whether a span of code begins with the whole name, and not with a longer one."""
    return re.search(rf"`{re.escape(name)}(?![\w-])", page) is not None


def test_the_references_are_complete():
    reference, api = ((REPOSITORY / "docs" / f).read_text() for f in ("reference.md", "api.md"))
    keys = [key for shape in (Config, AppConfig, ProviderConfig) for key in shape.__struct_fields__]
    commands = {name: main.get_command(None, name) for name in main.list_commands(None)}
    options = [o for c in commands.values() for p in c.params for o in p.opts if o[:2] == "--"]

    assert [name for name in [*keys, *commands, *options] if not names(reference, name)] == []
    assert [name for name in storeproof.__all__ + authoring.__all__ if not names(api, name)] == []


def test_each_contracts_page_has_its_declarations_and_clauses():
    pages = dict(runpy.run_path(str(REPOSITORY / "ci/clause_lists.py"))["pages"]())

    written = {path: path.read_text() for path in pages}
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


def test_the_architecture_names_files_that_exist():
    page = (REPOSITORY / "docs/architecture.md").read_text()
    paths = re.findall(r"`([a-z_]+/[a-z_/]*(?:\.py)?)`", page)
    homes = REPOSITORY, REPOSITORY / "src/storeproof", REPOSITORY / "src/storeproof/suites/leases"

    assert len(paths) > 50
    assert [path for path in paths if not any((home / path).exists() for home in homes)] == []
