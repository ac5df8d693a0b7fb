import tomllib

import pytest
import yaml
from click.testing import CliRunner

from storeproof.adoption.installing import install_commands
from storeproof.cli import main

PACKAGE = "[build-system]\n[project]\n"
EXTRAS = """[project.optional-dependencies]
test = ["anything"]
docs = ["pytest"]
here = ["pytest"]
oldest = ["pytest==1"]
absent = ["no-such-package"]
"""
GROUPS = '[dependency-groups]\ndev = [{ include-group = "lint" }]\nlint = ["pytest"]\n'
POETRY = """[tool.poetry]
name = "shop"
extras = { pg = ["asyncpg"] }
group.test = { optional = true, dependencies = { anything = "*" } }
"""


@pytest.mark.parametrize(
    ("settings", "files", "expected"),
    [
        (PACKAGE + EXTRAS + GROUPS, {}, "pip install -e '.[test,here]' --group dev"),
        ("[project]\n" + GROUPS, {}, "uv pip install --system -r pyproject.toml --group dev"),
        (
            EXTRAS + GROUPS,
            {"uv.lock": ""},
            "uv sync --locked --extra test --extra here --group dev",
        ),
        (POETRY, {}, "poetry install --extras pg --with test --no-root"),
        (POETRY, {"shop/__init__.py": ""}, "poetry install --extras pg --with test"),
        (
            'tool.hatch.envs.default.dependencies = ["httpx>=1"]',
            {"tox.ini": "[testenv]\ndeps =\n  freezegun\n  dj42: django<5"},
            "pip install 'httpx>=1' freezegun",
        ),
        (
            PACKAGE + "name = 'shop'\ndependencies = []",
            {"requirements.txt": ""},
            "uv pip install --system -r pyproject.toml -r requirements.txt",
        ),
        ("", {"Pipfile": ""}, "pipenv install --dev"),
        ("", {"setup.py": "extras_require={'tests': [], 'x': []}"}, "pip install -e '.[tests]'"),
        (
            "",
            {"requirements.txt": "", "requirements-dev.txt": "", "requirements-docs.txt": ""},
            "pip install -r requirements.txt -r requirements-dev.txt",
        ),
        (
            "",
            {"requirements/base.txt": "", "requirements/test.txt": "", "requirements/dev.txt": ""},
            "pip install -r requirements/base.txt -r requirements/test.txt",
        ),
    ],
)
def test_the_project_is_installed_by_its_own_tool(project, settings, files, expected):
    for name, text in files.items():
        project.write(name, text)

    assert expected in install_commands(tomllib.loads(settings))[0]


def test_the_job_has_our_extras_and_works_in_the_projects_folder(project, monkeypatch):
    project.write(".git", "")
    project.write("api: 1/alembic.ini", "")
    project.write("api: 1/test_db.py", "import sqlalchemy", "create_async_engine(getenv('DB_URL'))")
    monkeypatch.chdir(folder := project.path / "api: 1")

    said = CliRunner().invoke(main, ["init", "--no-trial"], catch_exceptions=False).output

    text = (folder / ".github/workflows/storeproof.yml").read_text()
    assert (
        yaml.safe_load(text)["jobs"]["storage"]["defaults"]["run"]["working-directory"] == "api: 1"
    )
    assert '"storeproof[postgres,async,alembic] @' in text
    assert "Move it to" in said
