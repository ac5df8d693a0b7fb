"""`storeproof init`"""

from importlib.resources import files
from pathlib import Path
from typing import Any

import click

from storeproof.adoption import table, workflow
from storeproof.adoption.guess import Guess
from storeproof.adoption.reading import Reading
from storeproof.adoption.seen import Seen
from storeproof.adoption.summary import describe
from storeproof.adoption.table import PYPROJECT
from storeproof.adoption.trial import trying
from storeproof.config import load_project
from storeproof.problems import StoreproofError

WORKFLOW = Path(".github/workflows/storeproof.yml")
_ANNOUNCEMENT = (
    "Running a sample of the tests, for a minute at most, to see how they get their database. "
    "The guard keeps them from your own databases and servers. --no-trial skips this."
)


@click.command()  # A mistyped --no-trial must not be passed to pytest.
@click.argument("arguments", metavar="[PATHS]... [-- PYTEST ARGS]", nargs=-1)
@click.option("--no-trial", is_flag=True, help="Run no test, and write what the files suggest.")
def init(arguments: tuple[str, ...], no_trial: bool) -> None:
    """Write the configuration, a CI workflow and a first suite. No file is overwritten.

    A project whose tests have a database already is set up for `storeproof run`, by trying a sample
    of those tests. Run again, this checks the configuration in the same way.
    """
    try:
        is_sound = _init(arguments, no_trial)
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = f"{error.filename or PYPROJECT} cannot be written: {error.strerror}."
        raise StoreproofError(
            "cannot-write", cause, "Put that right, and run this again."
        ) from None
    if not is_sound:
        raise SystemExit(1)


def _init(arguments: tuple[str, ...], no_trial: bool) -> bool:
    """Does the work. It gives False if a configuration that was there already does not work."""
    project = load_project(Path.cwd()) if PYPROJECT.exists() else None
    present = project.config if project and project.configured else None
    if present is None:
        table.check_can_append(_template("config.toml"))  # Before a minute is spent on the trial.
    reading = Reading()
    has_trial = reading.sources.has_tests and not no_trial
    has_app = present is not None and "app" in table.read_settings()["tool"]["storeproof"]
    guess, runs, better = None, list[Seen](), None
    if present and has_app:
        if has_trial:
            click.echo(_ANNOUNCEMENT)
            with trying(present, arguments, reading, click.echo) as trial:
                runs = trial.check(present)
                better = trial.alternative_to(runs)
    elif reading.sources.has_tests:
        guess, runs = _search(arguments, reading) if has_trial else (reading.untried(), [])
        is_seen = any(t.has_evidence or t.elsewhere or t.refusal for s in runs for t in s.tests)
        if not is_seen and not reading.uses_database:
            guess, runs = None, []

    _configure(guess, is_configured=present is not None)
    settings, config = table.read_settings(), load_project(Path.cwd()).config
    is_run = "app" in settings["tool"]["storeproof"]
    if not is_run and guess is None:
        _create(_test_folder(settings) / "test_storeproof.py", _template("suite.py.txt"))
        click.echo("For tests that you have, see `env` and `hook` in docs/existing-suites.md.")
    _write_workflow(workflow.render(_template("workflow.yml.jinja"), settings, config, reading))

    for line in describe(runs, guess.config() if guess else config):
        click.echo(line)
    if better:
        click.echo(f"The sample worked with this configuration:\n\n{table.render(better.table())}")
    if guess and not runs:
        click.echo("No test was run, so this is a guess. `storeproof init` again will try it.")
    if guess and guess.only and len(runs) > 1:
        click.echo(f"No sampled test worked on SQLite, so `providers` has only {guess.only}.")
    command = "storeproof run" if is_run else "pytest"
    ways = {"sqlite": command, "postgres": f"STOREPROOF_POSTGRES=local {command}"}
    steps = [ways[name] for name in ways if name in (config.providers or ways)]
    click.echo(f"Next: {', or with PostgreSQL too: '.join(steps) or command}")
    return not has_app or not any(seen.shows_a_fault for seen in runs)


def _search(arguments: tuple[str, ...], reading: Reading) -> tuple[Guess, list[Seen]]:
    click.echo(_ANNOUNCEMENT)
    try:
        with trying(reading.guess.config(), arguments, reading, click.echo) as trial:
            return trial.search()
    except StoreproofError as error:
        if error.problem.code != "provider-not-covered":
            raise
        click.echo(error.problem.cause)
        return reading.untried(), []


def _configure(guess: Guess | None, is_configured: bool) -> None:
    if is_configured:
        click.echo(f"Kept [tool.storeproof] in {PYPROJECT}, which was there already.")
        if guess:
            app = table.render(guess.table()["app"], "tool.storeproof.app")
            click.echo(f"The project has tests on a database. For `storeproof run`, add:\n\n{app}")
        return
    text = table.render(guess.table()) if guess else _template("config.toml")
    said = f"Added [tool.storeproof] to {PYPROJECT}" if PYPROJECT.exists() else f"Wrote {PYPROJECT}"
    table.append(text)
    click.echo(f"{said}:\n\n{text}" if guess else f"{said}.")


def _write_workflow(text: str) -> None:
    if not _create(WORKFLOW, text):
        return
    if workflow.git_url() is None:
        click.echo(
            f"  It installs Storeproof from the repository variable {workflow.VARIABLE}: set that "
            "on GitHub, to git+https://... and a commit."
        )
    if workflow.folder_in_repository():
        click.echo(
            "  Move it to .github/workflows at the top of the repository, for GitHub to see."
        )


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


def _test_folder(settings: dict[str, Any]) -> Path:
    options = settings.get("tool", {}).get("pytest", {})
    paths = options.get("ini_options", options).get("testpaths", [])
    names = paths.split() if isinstance(paths, str) else paths
    return next(
        (Path(name) for name in [*names, "tests", "test"] if Path(name).is_dir()), Path("tests")
    )
