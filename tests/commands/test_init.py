import subprocess
import sys
import tomllib

import pytest
import yaml
from click.testing import CliRunner

from storeproof.cli import main


def init():
    return CliRunner().invoke(main, ["init", "--no-trial"], catch_exceptions=False)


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


@pytest.mark.parametrize("text", ["[project", "tool = { ruff = {} }", "tool = 1", "[[tool]]"])
def test_a_pyproject_that_cannot_take_the_table_is_left_alone(project, text):
    file = project.write("pyproject.toml", text)

    done = init()

    assert (done.exit_code, file.read_text()) == (1, text)
    assert "bad-config" in done.output
    assert not (project.path / "tests").exists()


def test_a_full_disk_leaves_pyproject_as_it_was(project):
    file = project.write("pyproject.toml", "[project]")
    limited = (
        "import resource, signal, storeproof.cli;"
        "signal.signal(signal.SIGXFSZ, signal.SIG_IGN);"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40)); storeproof.cli.main(['init'])"
    )

    done = subprocess.run([sys.executable, "-B", "-c", limited], capture_output=True, text=True)

    assert (done.returncode, file.read_text()) == (1, "[project]")
    assert "cannot-write: pyproject.toml" in done.stderr


def test_a_project_on_sqlite3_alone_is_not_sent_to_postgres(project):
    project.write("test_db.py", "import sqlite3", "sqlite3.connect(os.environ['DB_URL'])")

    said = init().output

    workflow = (project.path / ".github/workflows/storeproof.yml").read_text()
    job = yaml.safe_load(workflow)["jobs"]["storage"]
    assert said.endswith("Next: storeproof run\n")
    assert "services" not in job and {"run": "storeproof run"} in job["steps"]


@pytest.mark.parametrize(("module", "has_sample"), [("sqlalchemy", False), ("re", True)])
def test_only_a_project_with_no_database_gets_the_sample_suite(project, module, has_sample):
    project.write("tests/test_shop.py", f"import os, {module}")

    init()

    workflow = (project.path / ".github/workflows/storeproof.yml").read_text()
    assert (project.path / "tests/test_storeproof.py").exists() == has_sample
    assert ("storeproof run --storeproof-require postgres" in workflow) != has_sample


def test_a_table_with_no_app_is_kept_and_the_lines_to_add_are_shown(project):
    file = project.write("pyproject.toml", "[tool.storeproof]")
    project.write("test_db.py", "import sqlalchemy", "os.environ['DB_URL']")

    assert '[tool.storeproof.app]\nenv = { DB_URL = "{url}" }' in init().output
    assert file.read_text() == "[tool.storeproof]"
    assert not (project.path / "tests").exists()
