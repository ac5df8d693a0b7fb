"""`storeproof init`"""

import json
import re
import sys
import tomllib
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from typing import Any

import click

from storeproof.commands.recognise import recognise
from storeproof.config import load_project
from storeproof.problems import StoreproofError

PYPROJECT = Path("pyproject.toml")
WORKFLOW = Path(".github/workflows/storeproof.yml")
VARIABLE = "STOREPROOF_GIT_URL"


@click.command()
def init() -> None:
    """Write the configuration, a CI workflow and a first suite. No file is overwritten.

    A project whose tests have a database already is set up for `storeproof run`.
    """
    try:
        app = recognise()
        table = app.config if app else _template("config.toml")
        settings = _configure(table)
        if app is None:
            _create(_test_folder(settings) / "test_storeproof.py", _template("suite.py.txt"))
        elif "app" in settings["tool"]["storeproof"]:
            click.echo(f"Found {app.found}.")
        else:
            added = table[table.index("[tool.storeproof.app]") :]
            click.echo(f"Found {app.found}. For `storeproof run`, add:\n\n{added}")
        is_run = "app" in settings["tool"]["storeproof"]
        source = _source()
        if (
            _create(WORKFLOW, _workflow(settings, source, is_run, bool(app and app.is_django)))
            and source is None
        ):
            click.echo(
                f"  It installs Storeproof from the repository variable {VARIABLE}: set that on "
                "GitHub, to git+https://... and a commit."
            )
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = f"{error.filename} cannot be written: {error.strerror}."
        raise StoreproofError(
            "cannot-write", cause, "Put that right, and run this again."
        ) from None
    if app is None and not is_run:
        click.echo("For tests that you have, see `env` and `hook` in docs/existing-suites.md.")
    command = "storeproof run" if is_run else "pytest"
    ways = {"sqlite": command, "postgres": f"STOREPROOF_POSTGRES=local {command}"}
    steps = [ways[n] for n in ways if n in settings["tool"]["storeproof"].get("providers", ways)]
    click.echo(f"Next: {', or with PostgreSQL too: '.join(steps) or command}")


def _template(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _create(path: Path, text: str) -> bool:
    if path.exists() or path.is_symlink():
        click.echo(f"Kept {path}, which was there already.")
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    click.echo(f"Wrote {path}.")
    return True


def _configure(table: str) -> dict[str, Any]:
    """Adds the table to pyproject.toml, and gives all its settings.

    It only appends, so that every comment and blank line stays where it is.
    """
    if not PYPROJECT.exists():
        _create(PYPROJECT, table)
        return tomllib.loads(table)
    configured = load_project(Path.cwd()).configured
    old = PYPROJECT.read_bytes().decode("utf-8-sig")
    if configured:
        click.echo(f"Kept [tool.storeproof] in {PYPROJECT}, which was there already.")
        return tomllib.loads(old)
    added = ("\n" if old.endswith("\n") else "\n\n") + table
    added = added.replace("\n", "\r\n") if "\r\n" in old else added
    try:
        settings = tomllib.loads(old + added)
    except tomllib.TOMLDecodeError:
        cause = f"{PYPROJECT} writes `tool` as an inline table, which cannot be added to."
        raise StoreproofError("bad-config", cause, "Write it as [tool.NAME] sections.") from None
    with PYPROJECT.open("ab") as file:
        file.write(added.encode())
    click.echo(f"Added [tool.storeproof] to {PYPROJECT}.")
    return settings


def _test_folder(settings: dict[str, Any]) -> Path:
    options = settings.get("tool", {}).get("pytest", {})
    paths = options.get("ini_options", options).get("testpaths", [])
    names = paths.split() if isinstance(paths, str) else paths
    return next(
        (Path(name) for name in [*names, "tests", "test"] if Path(name).is_dir()), Path("tests")
    )


def _source() -> str | None:
    """Gives the git URL of this copy, if CI can fetch it too.

    By name alone, pip could get another package.
    """
    origin = json.loads(distribution("storeproof").read_text("direct_url.json") or "{}")
    if "vcs_info" in origin and origin["url"].startswith("https://"):
        return f"git+{origin['url']}@{origin['vcs_info']['commit_id']}"
    return None


def _workflow(settings: dict[str, Any], source: str | None, is_run: bool, is_django: bool) -> str:
    project = " ." if "project" in settings or Path("setup.py").is_file() else ""
    project += " -r requirements.txt" if Path("requirements.txt").is_file() else ""
    project += " pytest-django" if is_django else ""
    workflow = _template("workflow.yml")
    if "postgres" not in settings["tool"]["storeproof"].get("providers", ["postgres"]):
        workflow = re.sub(
            r"(?s)    services:.*?(?=    steps)| --storeproof-req.*?5432/postgres", "", workflow
        )
    return (
        workflow.replace("python -m pytest", "storeproof run" if is_run else "python -m pytest")
        .replace("@PYTHON@", f"{sys.version_info.major}.{sys.version_info.minor}")
        .replace("@PROJECT@", project)
        .replace("@SOURCE@", json.dumps(source) if source else f"${{{{ vars.{VARIABLE} }}}}")
    )
