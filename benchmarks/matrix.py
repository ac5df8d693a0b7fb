"""`storeproof run` against plain pytest on SQLite and then PostgreSQL, and one test of each.

    python benchmarks/matrix.py [--rounds N]
    python benchmarks/matrix.py --in FOLDER --one TEST_ID [-- PYTEST ARGS]

The first form generates a Django project with 300 migrations and 900 tests. The second takes a
project that is configured for `storeproof run`, with `django` or with Alembic as its `schema`.
STOREPROOF_POSTGRES must hold a connection string. The commands take turns, and each one's fastest
round counts. With Alembic, plain pytest follows `alembic upgrade`, unless its database is reused.
"""

import argparse
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from storeproof.config import Config, load_project
from storeproof.integrations.django_settings import database_settings
from storeproof.providers.registry import resolve

APPS, MODELS, MIGRATIONS, TESTS = 10, 6, 30, 90
SETTINGS = f"""
SECRET_KEY = "x"
INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth"]
INSTALLED_APPS += [f"app{{number}}" for number in range({APPS})]
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
DATABASES = {{"default": {{"ENGINE": "django.db.backends.sqlite3", "NAME": "dev.db"}}}}
"""
PYPROJECT = """
[tool.pytest.ini_options]
pythonpath = ["."]
DJANGO_SETTINGS_MODULE = "settings"
[tool.storeproof]
providers = ["sqlite", "postgres"]
[tool.storeproof.app]
django = "settings"
"""
MIGRATION = """from django.db import migrations, models
class Migration(migrations.Migration):
    dependencies = {dependencies}
    operations = [migrations.{operation}]
"""
TEST = """
import pytest
from {app}.models import Model0, Model1

@pytest.mark.django_db
@pytest.mark.parametrize("case", range({tests}))
def test_it(case):
    parent = Model0.objects.create()
    for number in range(3):
        Model1.objects.create(parent=parent)
        assert Model1.objects.filter(parent=parent).count() == number + 1
"""


def write_app(folder, app):
    """Writes an application whose migrations first create its models, and then add to them."""
    fields, files = [{} for _ in range(MODELS)], {"__init__.py": "", "migrations/__init__.py": ""}
    for number in range(MIGRATIONS):
        model = number % MODELS
        if number < MODELS:
            parent = f"models.ForeignKey('{app}.Model{model - 1}', models.CASCADE)"
            fields[model] = {"id": "models.AutoField(primary_key=True)"}
            fields[model] |= {"parent": parent} if model else {}
            listed = ", ".join(f"({name!r}, {field})" for name, field in fields[model].items())
            operation = f"CreateModel('Model{model}', [{listed}])"
        else:
            field = f"models.CharField(max_length=40, default='', db_index={number % 4 == 0})"
            fields[model][f"field{number}"] = field
            operation = f"AddField('Model{model}', 'field{number}', {field})"
        before = [(app, f"m{number - 1:04}")] if number else []
        text = MIGRATION.format(dependencies=before, operation=operation)
        files[f"migrations/m{number:04}.py"] = text
    files["models.py"] = "from django.db import models\n" + "".join(
        f"class Model{model}(models.Model):\n" + "".join(f"    {n} = {f}\n" for n, f in own.items())
        for model, own in enumerate(fields)
    )
    files[f"test_{app}.py"] = TEST.format(app=app, tests=TESTS)
    (folder / app / "migrations").mkdir(parents=True)
    for name, text in files.items():
        (folder / app / name).write_text(text)


def write_project(folder):
    folder.mkdir()
    (folder / "settings.py").write_text(SETTINGS)
    (folder / "pyproject.toml").write_text(PYPROJECT)
    for number in range(APPS):
        write_app(folder, f"app{number}")
    return folder


class Plain:
    """Runs the project without Storeproof, on a database that was made for it."""

    def __init__(self, project, scratch, run):
        self.project, self.scratch, self.run = project, scratch, run

    @contextmanager
    def database(self, provider_name):
        entry = resolve(Config(), os.environ).entries[provider_name]
        provider, name = (
            entry.provider_class()(entry.settings),
            f"storeproof_{secrets.token_hex(8)}",
        )
        provider.create(name)
        try:
            yield provider_name, provider.url(name), provider.plain_url(name)
        finally:
            provider.drop(name)

    def pytest(self, database, arguments, *, is_built=False):
        name, url, plain_url = database
        app = self.project.config.app.on(name)
        address = {"url": url.render_as_string(hide_password=False), "plain_url": plain_url}
        address |= {"host": url.host, "port": url.port, "database": url.database}
        address |= {"user": url.username, "password": url.password}
        environ = {variable: text.format(**address) for variable, text in app.env.items()}
        seconds = 0
        if app.django:
            settings = f"from {app.django} import *\n"
            if name != "sqlite":
                own = database_settings(url, {"ENGINE": "", "OPTIONS": {}})
                databases = {"default": own | {"TEST": {"NAME": own["NAME"]}}}
                settings += f"DATABASES = {databases}\n"
                arguments = [*arguments, "--reuse-db"]
            (self.scratch / f"on_{name}.py").write_text(settings)
            environ["PYTHONPATH"] = f"{self.scratch}{os.pathsep}{self.project.root}"
            arguments = [*arguments, f"--ds=on_{name}"]
        elif not is_built:
            seconds = self.run(
                "alembic", "-c", self.project.config.schema, "upgrade", "heads", **environ
            )
        return seconds + self.run("pytest", "-q", "-p", "no:storeproof", *arguments, **environ)

    def loop(self, providers, arguments):
        with ExitStack() as stack:
            databases = [stack.enter_context(self.database(name)) for name in providers]
            return sum(self.pytest(database, arguments) for database in databases)


def measure(folder, scratch, one, arguments, rounds):
    def run(module, *words, **variables):
        environ = os.environ | {"XDG_CACHE_HOME": str(scratch / "cache"), "CI": ""} | variables
        began = time.perf_counter()
        command = [sys.executable, "-m", module, *words]
        done = subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stdout + done.stderr)
        return time.perf_counter() - began

    def matrix(*options):
        only = f"--storeproof-provider={','.join(providers)}"
        return run("storeproof", "run", "-q", only, *options, *arguments)

    def first_matrix():
        shutil.rmtree(scratch / "cache" / "storeproof" / "schemas", ignore_errors=True)
        return matrix()

    project = load_project(folder)
    listed = project.config.providers
    providers = [name for name in ("sqlite", "postgres") if not listed or name in listed]
    plain, postgres = Plain(project, scratch, run), "--storeproof-provider=postgres"
    with ExitStack() as stack:
        stack.callback(run, "storeproof", "clean", "--yes")
        reused = stack.enter_context(plain.database("postgres"))
        plain.pytest(reused, [one])
        commands = {
            "loop": lambda: plain.loop(providers, arguments),
            "first run": first_matrix,
            "second run": matrix,
            "strict run": lambda: matrix("--storeproof-gate=shard"),
        }
        single = {
            "pytest --reuse-db": lambda: plain.pytest(reused, [one], is_built=True),
            "--reuse-db": lambda: run("pytest", "-q", postgres, "--reuse-db", one),
            "local": lambda: run(
                "storeproof", "run", "-q", postgres, one, STOREPROOF_POSTGRES="local"
            ),
        }
        for title, group, count in (
            ("All tests", commands, rounds),
            ("One test", single, rounds + 2),
        ):
            times = [[command() for command in group.values()] for _ in range(count)]
            best = [min(column) for column in zip(*times, strict=True)]
            for name, seconds in zip(group, best, strict=True):
                print(f"{title:10} {name:18} {seconds:6.2f} s, ratio {seconds / best[0]:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arguments", nargs="*")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--in", dest="folder", type=Path)
    parser.add_argument("--one", default="app0/test_app0.py::test_it[0]")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        folder = given.folder or write_project(scratch / "project")
        measure(folder.resolve(), scratch, given.one, given.arguments, given.rounds)


if __name__ == "__main__":
    main()
