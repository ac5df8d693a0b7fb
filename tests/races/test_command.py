"""What `storeproof races` leaves alone, what it leaves out, and its options."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

SHOP = """
    import os, pathlib, time
    from sqlalchemy import create_engine, text

    engine = create_engine(os.environ["DATABASE_URL"])

    def send(sql):
        with engine.begin() as connection:
            result = connection.execute(text(sql))
            return result.scalar() if result.returns_rows else None

    def add_once(table):
        is_new = not send(f"SELECT count(*) FROM {table}")
        if is_new:
            send(f"INSERT INTO {table} VALUES (1)")
        return is_new

    def export():
        add_once("exports")
        pathlib.Path("export.csv").write_text(str(os.getpid()))

    def hang(test_process):
        add_once("seats")
        if os.getpid() != test_process:
            pathlib.Path(f"caller-{os.getpid()}").touch()
            time.sleep(120)
"""
TESTS = """
    import os, pathlib, shop
    for table in "seats", "cache", "exports":
        shop.send(f"CREATE TABLE {table} (n int)")
"""


@pytest.fixture
def shop(project):
    app = "[tool.storeproof.app]", 'env = { DATABASE_URL = "{url}" }'
    project.configure(*app, "[tool.storeproof.races]", 'ignore = ["cach*"]')
    project.write("shop.py", SHOP)
    return project


def findings(project):
    return json.loads((project.path / "storeproof-report/races.json").read_text())


def test_it_harms_no_file_searches_a_suite_that_never_cleans_up_and_says_what_it_left_out(shop):
    tests = """
    def test_seat(): assert shop.add_once("seats")
    def test_cache(): shop.add_once("cache")
    def test_export():
        shop.export()
        pathlib.Path("tests-process").write_text(str(os.getpid()))
    def test_broken(): assert False
    """
    shop.write("test_shop.py", TESTS + tests)
    shop.write("export.csv", "from before the run")

    run = shop.storeproof("races")

    [found] = findings(shop)["findings"]
    assert (run.exit, found["kind"], found["function"]) == (0, "accepted-twice", "send"), run.output
    assert (shop.path / "export.csv").read_text() == (shop.path / "tests-process").read_text()
    assert "calls that would be overwriting file:" in run.output
    assert "1  NOT SEARCHED: tests that fail" in run.output
    shop.write("storeproof-accepted.toml", f'{found["id"]} = "there is one worker"')

    run = shop.storeproof(*found["replay"].split()[1:], "--fail-on-new")

    assert run.exit == 0 and "0 findings, 0 more as advice, 1 accepted" in run.output
    assert findings(shop)["findings"] == [found]


def test_an_engine_in_memory_that_each_test_makes_is_searched_on_sqlite(shop):
    test = """
    import shop, sqlalchemy
    def test_seat(monkeypatch):
        monkeypatch.setattr(shop, "engine", sqlalchemy.create_engine("sqlite://"))
        shop.send("CREATE TABLE seats (n int)")
        assert shop.add_once("seats")
    """
    shop.write("test_shop.py", test)

    run = shop.storeproof("races")

    assert [one["kind"] for one in findings(shop)["findings"]] == ["accepted-twice"], run.output


def test_a_spent_budget_is_no_pass(shop):
    shop.write("test_shop.py", TESTS + "\n    def test_seat(): shop.add_once('seats')")

    run = shop.storeproof("races", "--budget=0.001", "--fail-on-new")

    assert run.exit == 1 and "the time ran out" in run.output and not findings(shop)["finished"]


def test_no_caller_outlives_a_killed_run(shop):
    test = """
    def test_hang():
        pathlib.Path("tests-process").write_text(str(os.getpid()))
        shop.send("DELETE FROM seats")
        shop.hang(os.getpid())
    """
    shop.write("test_shop.py", TESTS + test)
    command = [sys.executable, "-m", "storeproof", "races"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        while not (callers := list(shop.path.glob("caller-*"))):
            assert run.poll() is None
            time.sleep(0.05)
        os.kill(int((shop.path / "tests-process").read_text()), signal.SIGKILL)

    assert run.returncode == 1
    state = ["ps", "-o", "stat=", "-p", callers[0].name.removeprefix("caller-")]
    assert subprocess.run(state, capture_output=True, text=True).stdout.strip()[:1] in ("", "Z")
