"""Runs each test of `scenarios/` as a user's, on the servers that are there.

Its name says how it must end: `test_ok_`, `test_caught_`, or `test_refused_CODE__`.
"""

import re
from pathlib import Path

import pytest

from tests.support.servers import ENVIRON, available, missing
from tests.support.shared_runs import run_once, selected

MODULES = ["orders", "waits", "crashes", "asynchronous", "refusals", "unseen", "orms"]
MODULES += ["divided", "loops", "savers", "server_side"]
PLUGINS = ["-p", "pytest_asyncio.plugin", "-p", "anyio.pytest_plugin"]
CONFTEST = """
    def pytest_collection_modifyitems(items):
        items[:] = [item for item in items if item.originalname in {names!r}]
"""


def names_in(module):
    source = (Path(__file__).with_name("scenarios") / f"{module}.py").read_text(encoding="utf-8")
    return [f"{module}.{name}" for name in re.findall(r"def (test_\w+)", source)]


def of(*scenarios):
    return pytest.mark.parametrize("scenario", scenarios)


class Played:
    def __init__(self, run, notes, name):
        self.output = run.output
        self.notes = notes
        """The lines of each text file that the module's scenarios wrote."""
        self.results = [r for r in run.results(clause=name) if r["outcome"] != "unavailable"]
        self.providers = [result["provider"] for result in self.results]
        self.searches = {(result["orders"], result["exhaustive"]) for result in self.results}


@pytest.fixture
def played(request, scenario):
    module, _, name = scenario.partition(".")

    def start():
        project = request.getfixturevalue("project")
        request.getfixturevalue("scenarios")(module)
        chosen = (one.partition(".") for one in selected(request, "scenario"))
        names = [name for its_module, _, name in chosen if its_module == module]
        project.write("conftest.py", CONFTEST.format(names=names))
        project.env(
            STOREPROOF_POSTGRES=available("STOREPROOF_POSTGRES"),
            STOREPROOF_MARIADB=available("STOREPROOF_MARIADB"),
            STOREPROOF_MYSQL=ENVIRON.get("STOREPROOF_MYSQL"),
        )
        loop_scope = "asyncio_default_fixture_loop_scope=function"
        run = project.pytest("--tb=short", "-W", "error", *PLUGINS, "-o", loop_scope)
        return run, {f.stem: f.read_text().splitlines() for f in project.path.glob("*.txt")}

    run, notes = run_once(request, f"scenarios-{module}", start)
    assert run.codes <= {"clause-failed", "provider-not-covered", "not-run", "nothing-ran"}
    assert run.results(clause=name), run.output
    assert " error" not in run.output.splitlines()[-1], run.output
    played = Played(run, notes, name)
    if not played.results:
        missing("It needs a server")
    return played


@of(*(name for module in MODULES for name in names_in(module)))
def test_it_ends_as_its_name_says(played, scenario):
    _, kind, rest = scenario.partition(".")[2].split("_", 2)
    code = rest.partition("__")[0].replace("_", "-")
    reason = {"ok": "", "caught": "AssertionError", "refused": f"StoreproofError: {code}:"}[kind]

    for result in played.results:
        assert result["outcome"] == ("passed" if kind == "ok" else "failed"), played.output
        assert result["reason"].startswith(reason), played.output


@pytest.mark.parametrize(
    ("scenario", "orders", "exhaustive"),
    [
        ("orders.test_caught_lost_update", 3, False),
        ("orders.test_ok_writers_that_wait", 14, True),
        ("orders.test_ok_three_actors", 12, False),
        ("orders.test_ok_each_round_is_fresh", 6, True),
        ("crashes.test_ok_one_transaction", 4, True),
        ("asynchronous.test_ok_in_a_synchronous_clause", 6, False),
    ],
)
def test_the_size_of_the_search(played, orders, exhaustive):
    assert played.searches == {(orders, exhaustive)}


@pytest.mark.parametrize(
    ("scenario", "is_named"),
    [
        ("server_side.test_ok_rows_locked_in_no_order", True),
        ("server_side.test_ok_rows_locked_in_order", False),
    ],
)
def test_the_order_of_locks_inside_a_statement_is_a_limit(played, is_named):
    for result in played.results:
        assert any("locked several rows" in limit for limit in result["limits"]) == is_named
        assert result["exhaustive"] != is_named


@of("orders.test_ok_a_reader_that_waits", "orms.test_ok_peewee", *names_in("waits"))
def test_the_server_says_who_waits(played):
    assert {exhaustive for _, exhaustive in played.searches} == {True}


@pytest.mark.parametrize(
    ("scenario", "text"),
    [
        ("divided.test_caught_after_many_reads", "steps that do not conflict"),
        ("divided.test_caught_batches_in_opposite_orders", 'File "test_divided.py", line'),
        ("orders.test_caught_after_a_wait", "| waits for A"),
        ("orders.test_caught_no_serial_order", "A, B: B gave 1, but on the reference gave 2"),
        ("orders.test_caught_no_serial_order", "B, A: A gave 1, but on the reference gave 2"),
        ("refusals.test_refused_bad_hazard__no_such_method", "Did you mean append?"),
        (
            "unseen.test_refused_unseen_write__after_a_write",
            "Actor B wrote in a way that Storeproof could not intercept, near `COMMIT`",
        ),
    ],
)
def test_what_the_failure_says(played, text):
    assert text in played.output


@pytest.mark.parametrize(
    ("scenario", "limit"),
    [
        ("orders.test_ok_three_actors", "stopped at limit=12"),
        ("divided.test_ok_batches_in_one_order", "beyond preemptions=1"),
        ("divided.test_ok_batches_in_one_order", r"batch of more .* at test_divided.py:\d+"),
        ("divided.test_ok_a_deadlock_that_the_test_accepts", "a deadlock occurred"),
        ("divided.test_ok_a_deadlock_that_the_test_accepts", "raised OperationalError"),
        ("divided.test_ok_a_poll", r"loop at test_divided.py:\d+ was taken for a retry loop"),
        (
            "divided.test_ok_behind_a_lock_of_the_process",
            r"Python lock at test_divided.py:\d+ .* separate processes would not share",
        ),
    ],
)
def test_a_pass_says_what_limited_it(played, limit):
    for result in played.results:
        assert re.search(limit, "\n".join(result["limits"]))
        assert not result["exhaustive"]


@of("orders.test_caught_lost_update")
def test_the_record_has_the_timeline(played):
    for result in played.results:
        events = result["timeline"]["events"]
        conflicts = [event for event in events if event.get("is_conflict")]
        assert {event["text"].split()[0] for event in conflicts} == {"SELECT", "UPDATE", "COMMIT"}
        assert all(re.fullmatch(r"accounts.py:\d+", event["source"]) for event in conflicts)


@of("orders.test_ok_a_deadlock_victim_retries")
def test_orders_with_and_without_a_deadlock_are_tried(played):
    for provider in played.providers:
        assert set(played.notes[provider]) == {"[1, 1]", "[1, 2]"}


@of("crashes.test_ok_one_transaction")
def test_the_crash_points_of_a_transaction(played):
    for provider in played.providers:
        assert played.notes[provider] == [
            "before UPDATE False",
            "before UPDATE False",
            "before COMMIT False",
            "after COMMIT True",
        ]


@of("crashes.test_ok_marked_steps")
def test_the_crash_points_of_marked_steps(played):
    assert played.notes["marked"] == ["at the end 2 True", "at one 0 False", "at two 1 False"]


@of("crashes.test_ok_a_sweep")
def test_the_fault_points_of_a_sweep(played):
    assert played.notes["sweep"] == [
        "before Ledger.save 0 0",
        "after Ledger.save 1 0",
        "before notify 1 0",
        "after notify 1 1",
    ]


@of(*(name for name in names_in("refusals") if "deadline" in name))
def test_a_deadline_leaves_no_thread_or_connection(played):
    assert len(played.notes["left"]) >= len(played.providers)
    assert set(played.notes["left"]) == {"0 0"}
