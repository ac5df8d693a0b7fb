"""What `storeproof run` costs a test, and what its reset saves Django's transactional tests.

    python benchmarks/run.py [overhead] [flush] [--rounds N]

It uses SQLite, and each server whose variable holds a connection string. Plain pytest gets a
database on the same server. Start-up is left out: a run is timed from the end of its first test to
the start of its last. The two take turns, and the fastest round of each counts.
"""

import argparse
import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

from storeproof.config import Config
from storeproof.integrations.django_databases import database_settings
from storeproof.providers.registry import resolve

TIMER = """
import time
starts = []
def pytest_runtest_logstart(nodeid):
    if not nodeid.startswith("storeproof"):
        starts.append(time.perf_counter())
def pytest_sessionfinish():
    with open("seconds", "w") as file:
        file.write(str((starts[-1] - starts[1]) / (len(starts) - 2)))
"""
SETTINGS = """
import json, os
SECRET_KEY = "x"
INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth", "shop"]
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
DATABASES = {"default": json.loads(os.environ["DJANGO_DATABASE"])}
from django.db.backends.signals import connection_created
def skip_fsync(connection, **_):
    if connection.vendor == "sqlite":
        connection.connection.execute("PRAGMA synchronous = OFF")
connection_created.connect(skip_fsync)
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
        "conftest.py": TIMER,
        "settings.py": SETTINGS,
        "shop/__init__.py": "",
        "shop/models.py": "from django.db import models\n"
        + "".join(map(MODEL.format, range(models))),
        "test_shop.py": TESTS.format(**tests),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def seconds_per_test(folder, database, *arguments):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "django", "--ds=settings", *arguments]
    environ = {"DJANGO_DATABASE": json.dumps(database), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environ, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return float((folder / "seconds").read_text())


def compare(entry, rounds, models, **tests):
    """Seconds per test, under plain pytest and under Storeproof."""
    provider, name = entry.provider_class()(entry.settings), f"storeproof_{secrets.token_hex(8)}"
    ours = ["-p", "storeproof", f"--storeproof-provider={entry.name}", "--storeproof-gate=shard"]
    provider.create(name)
    try:
        database = database_settings(provider.url(name), {"ENGINE": "", "OPTIONS": {}})
        database["TEST"] = {"NAME": database["NAME"]}
        with tempfile.TemporaryDirectory() as temporary:
            write_project(folder := Path(temporary), models, **tests)
            times = [
                [seconds_per_test(folder, database, *how) for how in (["--reuse-db"], ours)]
                for _ in range(rounds)
            ]
        return map(min, zip(*times, strict=True))
    finally:
        provider.drop(name)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["overhead", "flush"])
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    cases = {
        "overhead": {
            f"{4 * rows} statements, rolled back": (2, False, 200, rows) for rows in (1, 5)
        },
        "flush": {f"transactional, {models} models": (models, True, 12, 1) for models in (20, 200)},
    }
    for entry in resolve(Config(), os.environ).entries.values():
        if entry.sql and entry.status == "ready":
            for part in given.parts:
                for title, (models, transaction, tests, rows) in cases[part].items():
                    plain, ours = compare(
                        entry, given.rounds, models, transaction=transaction, tests=tests, rows=rows
                    )
                    print(
                        f"{entry.name:9} {title:28} pytest {plain * 1000:7.1f} ms, "
                        f"Storeproof {ours * 1000:7.1f} ms, ratio {ours / plain:.2f}",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
