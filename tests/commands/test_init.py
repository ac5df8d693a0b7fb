import tomllib

import pytest
import yaml
from click.testing import CliRunner

from storeproof.cli import main


def init():
    return CliRunner().invoke(main, ["init"], catch_exceptions=False)


def test_an_empty_folder_gets_a_suite_that_passes_the_workflows_own_command(project, postgres):
    assert init().exit_code == 0
    workflow = yaml.safe_load((project.path / ".github/workflows/storeproof.yml").read_text())
    command = next(
        s["run"] for s in workflow["jobs"]["storage"]["steps"] if "pytest" in s.get("run", "")
    )
    arguments = command.split()[3:]
    project.env(CI="true")
    assert project.pytest(*arguments).codes == {"provider-not-covered"}
    project.env(STOREPROOF_POSTGRES=postgres)

    run = project.pytest(*arguments)

    assert (run.exit, run.verdict) == (0, "pass")
    assert {r["provider"] for r in run.results(outcome="passed")} == {
        "memory",
        "sqlite",
        "postgres",
    }


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_existing_pyproject_keeps_every_byte(project, newline):
    lines = ["# Ours", "[tool.pytest.ini_options]", "testpaths = [ 'checks' ]  # why", "[project]"]
    old = newline.join([*lines, "name = 'café'"]).encode()
    (project.path / "pyproject.toml").write_bytes(old)
    (project.path / "checks").mkdir()

    init()

    new = (project.path / "pyproject.toml").read_bytes()
    assert new.startswith(old)
    assert new.count(newline.encode()) == new.count(b"\n")
    assert tomllib.loads(new.decode())["tool"]["storeproof"] == {"require": ["sqlite"]}
    assert (project.path / "checks/test_storeproof.py").is_file()


def test_nothing_is_overwritten(project):
    names = ["tests/test_storeproof.py", ".github/workflows/storeproof.yml", "pyproject.toml"]
    files = [project.write(name, "[tool.storeproof]") for name in names]

    assert init().output.count("Kept") == 3
    assert {file.read_text() for file in files} == {"[tool.storeproof]"}


@pytest.mark.parametrize("text", ["[project", "tool = { ruff = {} }"])
def test_a_pyproject_that_cannot_take_the_table_is_left_alone(project, text):
    file = project.write("pyproject.toml", text)

    done = init()

    assert (done.exit_code, file.read_text()) == (1, text)
    assert "bad-config" in done.output
    assert not (project.path / "tests").exists()


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"manage.py": "os.environ.setdefault('DJANGO_SETTINGS_MODULE', 'site.settings')"},
            {"app": {"django": "site.settings"}},
        ),
        (
            {"alembic.ini": "", "db.py": "create_async_engine(os.environ['SHOP_DATABASE_URL'])"},
            {"schema": "alembic.ini", "app": {"env": {"SHOP_DATABASE_URL": "{async_url}"}}},
        ),
        (
            {"db.py": "import sqlalchemy\nclass S(BaseSettings):\n    database_url: str"},
            {"app": {"env": {"DATABASE_URL": "{url}"}}},
        ),
        (
            {"db.py": "psycopg.connect(os.getenv('DATABASE_URL'))"},
            {"app": {"env": {"DATABASE_URL": "{dsn}"}}},
        ),
        (
            {"db.py": "import asyncpg\nURLS = os.environ['TEST_DATABASE_URLS']"},
            {
                "providers": ["postgres"],
                "require": ["postgres"],
                "app": {"env": {"TEST_DATABASE_URLS": "{dsn}"}},
            },
        ),
        ({"shop/conftest.py": "settings.configure(DATABASES={})"}, {"app": {}}),
        (
            {
                "src/manage.py": "os.environ.setdefault('DJANGO_SETTINGS_MODULE', 'site.settings')",
                "src/site/settings.py": "INSTALLED_APPS = []",
            },
            {"app": {"django": "site.settings"}},
        ),
    ],
)
def test_a_project_with_tests_is_set_up_for_storeproof_run(project, files, expected):
    for name, text in {"shop/tests.py": "", **files}.items():
        project.write(name, text)

    init()

    table = tomllib.loads((project.path / "pyproject.toml").read_text())["tool"]["storeproof"]
    workflow = (project.path / ".github/workflows/storeproof.yml").read_text()
    assert table == {"require": ["sqlite"], **expected}
    assert "storeproof run --storeproof-require postgres" in workflow
    assert ("pytest-django" in workflow) == ("env" not in expected["app"])
    assert not (project.path / "tests").exists()


def test_a_project_on_sqlite3_alone_is_not_sent_to_postgres(project):
    project.write("setup.py", "")
    project.write("test_db.py", "import sqlite3", "sqlite3.connect(os.environ['DB_URL'])")

    said = init().output

    workflow = (project.path / ".github/workflows/storeproof.yml").read_text()
    job = yaml.safe_load(workflow)["jobs"]["storage"]
    assert said.endswith("Next: storeproof run\n")
    assert "services" not in job and {"run": "storeproof run"} in job["steps"]
    assert job["steps"][2]["run"].endswith(" .")


def test_tests_that_are_not_recognised_are_pointed_to_the_hook(project):
    project.write("test_db.py", "import sqlite3")

    assert "`hook`" in init().output
