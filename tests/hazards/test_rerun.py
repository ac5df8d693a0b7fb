"""Running a test many times, as pytest and its plugins see it."""

import re
import shlex

from sqlalchemy import make_url

HEAD = """
    import pytest
    from accounts import *
    from storeproof import KnownFailure

    pytestmark = on("sqlite")
"""
FAILING = """
    def test_order(provider_db, interleave):
        interleave(add_carelessly, add_carelessly)
        print("balance", balances(provider_db)[0])
        assert balances(provider_db)[0] == 2

    def test_point(provider_db, crash):
        crash(move_in_two_commits)
        assert sum(balances(provider_db)) == 0

    def test_fault(provider_db, faulty):
        calls = faulty([])
        faulty.sweep(lambda: (calls.append(1), calls.append(2)))
        assert len(calls) != 1
"""


def test_a_failure_is_reported_once_and_can_be_replayed(project, scenarios):
    project.write("test_it.py", HEAD, FAILING)

    run = project.pytest("-n", "1", "--junitxml=junit.xml")

    assert "3 failed" in run.output.splitlines()[-1]
    assert (project.path / "junit.xml").read_text().count('name="test_order[sqlite]"') == 1
    assert re.findall(r"^balance \d", run.output, re.M) == ["balance 1"]
    assert re.search(r"\n +1\* SELECT .*\|\n(.*\n)+ +3\* +\| SELECT ", run.output)
    commands = re.findall(r"To replay it: pytest (.*)", run.output)
    assert len(commands) == 3
    for command in commands:
        [result] = project.pytest(*shlex.split(command)).results(outcome="failed")
        assert (result["orders"], result["exhaustive"]) == (1, False)
        assert result["reason"].startswith("AssertionError")


def test_a_replay_proves_nothing(project, scenarios):
    project.write(
        "test_it.py",
        HEAD,
        """
        def test_fits(provider_db, interleave):
            interleave(add, add)

        def test_does_not_fit(provider_db, interleave):
            interleave(move, move)
        """,
    )

    run = project.pytest("--storeproof-gate=strict", "--storeproof-replay=AAABBB")

    assert run.outcomes(clause="test_fits") == {"not_run"}
    assert "not-run" in run.codes
    assert "bad-replay" in run.results(clause="test_does_not_fit")[0]["reason"]


def test_what_ends_a_search_and_what_lasts_through_it(project, scenarios):
    project.write(
        "test_it.py",
        HEAD,
        """
        import itertools

        @pytest.fixture(scope="module")
        def rounds():
            print("a wider fixture is made")
            return itertools.count(1)

        def lose_an_update(db, interleave):
            interleave(add_carelessly, add_carelessly)
            assert balances(db)[0] == 2

        def test_skips(provider_db, interleave, rounds):
            interleave(add, add)
            if next(rounds) == 3:
                pytest.skip("enough")

        @on("sqlite", known_failures=[KnownFailure("test_known", reason="racy")])
        def test_known(provider_db, interleave):
            lose_an_update(provider_db, interleave)

        @pytest.mark.xfail(reason="racy", strict=True)
        def test_xfails(provider_db, interleave):
            lose_an_update(provider_db, interleave)

        @pytest.fixture
        def untidy():
            yield
            raise RuntimeError("untidy")

        def test_clean_up_fails(provider_db, interleave, untidy):
            interleave(add, add)

        def test_only_the_first_round_reaches_the_database(provider_db, interleave, rounds):
            interleave(lambda db: db.step("a"), lambda db: db.step("b"))
            if next(rounds) == 4:
                add(provider_db)
        """,
    )

    run = project.pytest("-s", "-p", "pytest_cov.plugin", "--cov=accounts")

    assert {r["clause"]: (r["outcome"], r["orders"]) for r in run.results()} == {
        "test_skips": ("not_run", 3),
        "test_known": ("known_failure", 3),
        "test_xfails": ("known_failure", 3),
        "test_clean_up_fails": ("failed", 1),
        "test_only_the_first_round_reaches_the_database": ("passed", 6),
    }, run.output
    assert run.results(outcome="passed")[0]["evidence"] == "statement"
    assert run.output.count("a wider fixture is made") == 1


def test_the_debugger_opens_once_on_the_failing_order(project, scenarios):
    project.write("test_it.py", HEAD, FAILING)
    project.write(
        "looker.py",
        """
        import pdb

        class Looker(pdb.Pdb):
            def interaction(self, frame, traceback):
                print("the debugger opened")
        """,
    )

    run = project.pytest("-x", "--pdb", "--pdbcls=looker:Looker")

    assert run.output.count("the debugger opened") == 1
    assert "--storeproof-replay=AABBBBAA" in run.output.partition("the debugger opened")[0]
    assert run.outcomes(clause="test_point") == {"not_run"}


def test_pytest_timeout_ends_a_search(project, scenarios):
    project.write(
        "conftest.py",
        """
        import signal
        import pytest

        @pytest.hookimpl(tryfirst=True)
        def pytest_runtest_makereport(item, call):
            if "between" in item.name and call.when == "setup":
                signal.raise_signal(signal.SIGALRM)
        """,
    )
    project.write(
        "test_it.py",
        HEAD,
        """
        import os, signal, threading

        def test_in_a_round(provider_db, interleave):
            def expire(db):
                with db.engine.begin() as connection:
                    connection.execute(bump(1))
                    os.kill(os.getpid(), signal.SIGALRM)
                    while True:
                        db.step("on and on")

            interleave(expire, add)

        def test_between_phases(provider_db, interleave):
            interleave(add, add)

        def test_afterwards(provider_db):
            assert balances(provider_db) == [0, 0]
            assert "storeproof-actor" not in [thread.name for thread in threading.enumerate()]
        """,
    )

    run = project.pytest("-p", "pytest_timeout", "--timeout=500")

    assert ["Timeout" in r["reason"] for r in run.results(outcome="failed")] == [True, True]
    assert run.outcomes(clause="test_afterwards") == {"passed"}, run.output


def test_agreement_is_on_the_set_of_outcomes_and_no_password_shows(project, scenarios, postgres):
    password = make_url(postgres).password or "no password to hide"
    project.env(STOREPROOF_POSTGRES=postgres)
    project.write(
        "test_it.py",
        HEAD,
        """
        from sqlalchemy import literal, make_url, select

        pytestmark = on("sqlite", "postgres")

        def test_same(provider_db, interleave, agree):
            interleave(add_carelessly, add_carelessly, preemptions=1)
            agree(balances(provider_db)[0])

        def test_differs_in_one_order(provider_db, interleave, agree):
            first, second = interleave(add, add, preemptions=0)
            agree(first.began < second.began and provider_db.provider == "sqlite")

        @on("postgres")
        def test_tells(provider_db, interleave):
            secret = make_url(provider_db.url).password or ""
            queries = [select(literal("x" * cut + secret)) for cut in range(10, 110, 9)]
            interleave(lambda db: send(db.engine, *queries), lambda db: (add(db), db.url))
            assert False
        """,
    )

    run = project.pytest("--tb=short")

    assert run.results(clause="test_same")[0]["agreed"][""]["shown"] == "1 or 2"
    [disagreement] = [p for p in run.record["problems"] if p["code"] != "clause-failed"]
    assert "test_differs_in_one_order" in disagreement["message"]
    assert "test_same" not in disagreement["message"]
    assert "xxxxxxxxxx" in run.output
    assert password[:8] not in re.sub(r"[\s|]", "", run.output).replace("postgres", "")
