"""What `storeproof run` costs a test, and what its reset saves Django's transactional tests.

    python benchmarks/run.py [overhead] [flush] [--rounds N]
    python benchmarks/run.py --in FOLDER --ds SETTINGS_MODULE

The second form takes a Django project's own tests. It uses SQLite, and each server whose variable
holds a connection string. Plain pytest gets a database on the same server. The two processes take
turns of five tests, so that noise falls on both alike, and each test's fastest round counts. The
first and last tests, which hold the start-up, are left out.
"""

import argparse
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean

from storeproof.config import Config
from storeproof.integrations.django_settings import database_settings
from storeproof.providers.registry import resolve

TIMER = """
import json, os, socket, time, pytest
times, teardowns = [], []
turns = socket.socket(fileno=int(os.environ["TURNS"])).makefile("rw", 1)
@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol():
    if len(times) % 5 == 0:
        print(file=turns, flush=True)
        turns.readline()
    began = time.perf_counter()
    yield
    times.append(time.perf_counter() - began)
    return True
def pytest_runtest_logreport(report):
    if report.when == "teardown" and not report.nodeid.startswith("storeproof"):
        teardowns.append(report.duration)
def pytest_sessionfinish():
    print(json.dumps([times[1:-1], teardowns[1:-1]]), file=turns, flush=True)
"""
SETTINGS = """
SECRET_KEY = "x"
INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth", "shop"]
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
"""
ON_THE_SERVER = """
from {settings} import *
DATABASES = {{"default": {database!r}}}
from django.db.backends.signals import connection_created
def spare_the_disk(connection, **_):
    if connection.vendor == "sqlite":
        connection.connection.executescript("PRAGMA synchronous=OFF; PRAGMA journal_mode=MEMORY")
connection_created.connect(spare_the_disk)
"""
MODEL = "class Model{0}(models.Model):\n    name = models.CharField(max_length=40)\n"
TESTS = """
import pytest
from shop.models import Model0, Model1

@pytest.mark.django_db(transaction={transaction})
@pytest.mark.parametrize("case", range({tests}))
def test_it(case):
    for model in Model0, Model1:
        for number in range({rows}):
            model.objects.create(name=str(number))
            assert model.objects.count() == number + 1
"""


def write_project(folder, models, **tests):
    files = {
        "pyproject.toml": '[tool.pytest.ini_options]\npythonpath = ["."]\n[tool.storeproof.app]\n',
        "settings.py": SETTINGS,
        "shop/__init__.py": "",
        "shop/models.py": "from django.db import models\n"
        + "".join(map(MODEL.format, range(models))),
        "test_shop.py": TESTS.format(**tests),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def take_turns(folder, scratch, *sides):
    """For each side's arguments: the seconds of each test, and of each teardown."""
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-p", "django", "-p", "timer"]
    command += ["--ds=on_the_server", "-p", "no:cacheprovider"]
    paths = os.pathsep.join(filter(None, [str(scratch), os.environ.get("PYTHONPATH")]))
    environ = os.environ | {"PYTHONPATH": paths, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    with ExitStack() as stack, (scratch / "log").open("w") as log:
        lines = []
        for arguments in sides:
            ours, theirs = socket.socketpair()
            with ours, theirs:
                options = {"cwd": folder, "stdout": log, "pass_fds": [theirs.fileno()]}
                environ["TURNS"] = str(theirs.fileno())
                stack.enter_context(subprocess.Popen(command + arguments, env=environ, **options))
                lines.append(stack.enter_context(ours.makefile("rw", 1)))
        said = [line.readline() for line in lines]
        while "\n" in said:
            for side, line in enumerate(lines):
                if said[side] == "\n":
                    print(file=line, flush=True)
                    said[side] = line.readline()
    output = (scratch / "log").read_text()
    if not all(said) or output.count(" passed") < len(sides) or " error" in output:
        sys.exit(output)
    return [json.loads(one) for one in said]


def compare(entry, rounds, folder, settings):
    """Seconds per test and per teardown, under plain pytest and under Storeproof."""
    provider, name = entry.provider_class()(entry.settings), f"storeproof_{secrets.token_hex(8)}"
    ours = ["-p", "storeproof", f"--storeproof-provider={entry.name}", "--storeproof-gate=shard"]
    provider.create(name)
    try:
        database = database_settings(provider.url(name), {"ENGINE": "", "OPTIONS": {}})
        database["TEST"] = {"NAME": database["NAME"]}
        with tempfile.TemporaryDirectory() as temporary:
            scratch = Path(temporary)
            (scratch / "timer.py").write_text(TIMER)
            wrapper = ON_THE_SERVER.format(settings=settings, database=database)
            (scratch / "on_the_server.py").write_text(wrapper)
            ours.append(f"--storeproof-out={scratch / 'report'}")
            runs = [take_turns(folder, scratch, ["--reuse-db"], ours) for _ in range(rounds)]
    finally:
        provider.drop(name)
    return [
        [fmean(map(min, zip(*(run[side][part] for run in runs), strict=True))) for side in (0, 1)]
        for part in (0, 1)
    ]


def show(entry, title, plain, ours):
    print(
        f"{entry.name:9} {title:40} pytest {plain * 1000:7.1f} ms, "
        f"Storeproof {ours * 1000:7.1f} ms, ratio {ours / plain:.2f}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["overhead", "flush"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--in", dest="folder")
    parser.add_argument("--ds", default="settings")
    given = parser.parse_args()
    cases = {
        "overhead": {
            f"{4 * rows} statements, rolled back": (2, False, 200, rows) for rows in (1, 5)
        },
        "flush": {f"transactional, {models} models": (models, True, 12, 1) for models in (20, 200)},
    }
    entries = resolve(Config(), os.environ).entries.values()
    for entry in (one for one in entries if one.sql and one.status == "ready"):
        if given.folder:
            show(entry, given.folder, *compare(entry, given.rounds, given.folder, given.ds)[0])
            continue
        for part in given.parts:
            for title, (models, transaction, tests, rows) in cases[part].items():
                with tempfile.TemporaryDirectory() as folder:
                    write_project(
                        Path(folder), models, transaction=transaction, tests=tests, rows=rows
                    )
                    whole, teardown = compare(entry, given.rounds, folder, "settings")
                show(entry, title, *whole)
                if transaction:
                    show(entry, "  its teardown: the flush, or the reset", *teardown)


if __name__ == "__main__":
    main()
