"""What the plugin and the gate cost: `python benchmarks/gate.py`. Exits 1 if a target is missed."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec
from tabulate import tabulate

from storeproof.coverage_gate.record import Clause, Enrolment, ProviderState, Record, Result

CLEAN = {k: v for k, v in os.environ.items() if not k.startswith(("STOREPROOF_", "CI", "PYTEST_"))}
CLEAN.pop("PYTHONDONTWRITEBYTECODE", None)
CLEAN["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
WITH_US = [*PYTEST, "-p", "storeproof.plugin"]

PLAIN = """
import pytest

@pytest.fixture(params=["memory"])
def store():
    return {{}}

@pytest.mark.parametrize("n", range({count}))
def test_it(store, n):
    assert store == {{}}
"""
ENROLLED = """
import pytest
from storeproof import Suite

class TestIt(Suite[dict]):
    providers = ["memory"]

    def create(self, db):
        return {{}}

    @pytest.mark.parametrize("n", range({count}))
    def test_it(self, store, n):
        assert store == {{}}
"""


def measure(command, folder):
    """Seconds, and peak megabytes."""
    began = time.perf_counter()
    child = subprocess.Popen(command, cwd=folder, env=CLEAN, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command} failed in {folder}")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def taking_turns(runs, repeats):
    """The best seconds of each (command, folder). Taking turns lets drift fall on all alike."""
    rounds = [[measure(*run)[0] for run in runs] for _ in range(repeats + 1)]
    return [min(times) for times in zip(*rounds[1:], strict=True)]


def project(root, name, source):
    (root / name).mkdir()
    (root / name / "pytest.ini").touch()
    (root / name / "test_it.py").write_text(source)
    return root / name


def unused(root):
    folder = project(root, "unused", PLAIN.format(count=1))
    without, loaded = taking_turns([(PYTEST, folder), (WITH_US, folder)], 31)
    added = (loaded - without) * 1000
    yield "Added to a run that does not use it, ms", added, 20, f"{loaded / without:.2f} x pytest"


def per_test(root):
    few, many = 10, 4010
    runs = [
        (command, project(root, f"{name}{count}", source.format(count=count)))
        for name, command, source in [("plain", PYTEST, PLAIN), ("ours", WITH_US, ENROLLED)]
        for count in (few, many)
    ]
    times = taking_turns(runs, 5)
    plain, ours = ((times[i + 1] - times[i]) * 1000 / (many - few) for i in (0, 2))
    yield "Added per test on memory, ms", ours - plain, 0.5, f"{ours / plain:.2f} x a plain test"


def write_jobs(folder, count):
    """A job per provider. Each record holds every result, as unavailable where it is another's."""
    names = ["memory", "sqlite", "postgres", "mysql"]
    clauses = {f"CLAUSE-{n:03}": Clause(f"{n:012x}", ("extra",) * (n < 5)) for n in range(125)}
    enrolments = [
        Enrolment(f"Suite{n // 4}", f"TestStore{n}", f"tests/test_{n // 4}.py", names, clauses)
        for n in range(count // len(names) ** 2 // len(clauses))
    ]
    for job in names:
        results = [
            Result(
                *(e.suite, e.enrolment, id, name, *outcome(name == job, id), e.module, 1),
                test=f"{e.module}::{e.enrolment}::test_{id}[{name}]",
                function=f"test_{id}",
            )
            for e in enrolments
            for id in clauses
            for name in names
        ]
        providers = [ProviderState(name, "ready" if name == job else "unset") for name in names]
        record = Record(
            verdict="partial", providers=providers, enrolments=enrolments, results=results
        )
        (folder / job).mkdir(parents=True)
        (folder / job / "record.json").write_bytes(msgspec.json.encode(record))
    return names


def outcome(ran, clause):
    if not ran:
        return "unavailable", "its variable is not set"
    return ("unsupported", f"needs extra for {clause}") if clause < "CLAUSE-005" else ("passed", "")


def merging(root):
    """Sizes are of the merged record; the four records read hold four times as many results."""
    found = {}
    for count in 50_000, 100_000:
        folder = root / str(count)
        jobs = write_jobs(folder, count * 4)
        check = [sys.executable, "-m", "storeproof", "check", *jobs]
        found[count] = min(measure(check, folder) for _ in range(3))
    seconds, megabytes = found[100_000]
    yield "Checking 100,000 results, s", seconds, 5, f"{seconds / found[50_000][0]:.2f} x 50,000"
    yield "Its peak memory, MB", megabytes, 300, f"{megabytes / found[50_000][1]:.2f} x 50,000"
    yield "Its matrix, KB", (folder / "storeproof-report/matrix.md").stat().st_size / 1000, 65, ""


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        rows = [row for part in (unused, per_test, merging) for row in part(Path(scratch))]
    print(tabulate(rows, ["", "Measured", "Target: under", "Ratio"], "github", floatfmt=".2f"))
    sys.exit(any(measured >= target for _, measured, target, _ in rows))
