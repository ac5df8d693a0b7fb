from tests.support.servers import ENVIRON


def notes(project, name):
    return (project.path / f"{name}.txt").read_text().splitlines()


def searched(run, clause):
    return {r["provider"]: (r["orders"], r["exhaustive"]) for r in run.results(clause=clause)}


def test_interleave(project, play):
    run = play("orders")

    assert set(searched(run, "test_caught_lost_update").values()) == {(4, False)}
    assert set(searched(run, "test_ok_writers_that_wait").values()) == {(14, True)}
    assert searched(run, "test_ok_a_reader_that_waits")["mariadb"][1], "a wait was guessed"
    assert searched(run, "test_ok_three_actors") == {"sqlite": (12, False)}
    assert searched(run, "test_ok_each_round_is_fresh") == {"memory": (6, True)}
    for provider in ("postgres", "mariadb"):
        assert set(notes(project, provider)) == {"[1, 1]", "[1, 2]"}
    assert "| waits for A" in run.output
    assert "A, B: B gave 1, but on the reference gave 2" in run.output
    assert "B, A: A gave 1, but on the reference gave 2" in run.output


def test_the_server_says_who_waits(project, play):
    project.env(STOREPROOF_MYSQL=ENVIRON.get("STOREPROOF_MYSQL"))

    assert all(result["exhaustive"] for result in play("waits").results())


def test_crash_and_faulty(project, play):
    run = play("crashes")

    for provider in ("sqlite", "postgres", "mariadb"):
        assert notes(project, provider) == [
            "before UPDATE False",
            "before UPDATE False",
            "before COMMIT False",
            "after COMMIT True",
        ]
    assert set(searched(run, "test_ok_one_transaction").values()) == {(4, True)}
    assert notes(project, "marked") == ["at the end 2 True", "at one 0 False", "at two 1 False"]
    assert notes(project, "sweep") == [
        "before Ledger.save 0 0",
        "after Ledger.save 1 0",
        "before notify 1 0",
        "after notify 1 1",
    ]


def test_async_stores_actors_and_tests(play):
    plugins = "-p", "pytest_asyncio.plugin", "-p", "anyio.pytest_plugin"
    run = play("asynchronous", *plugins, "-o", "asyncio_default_fixture_loop_scope=function")

    assert set(searched(run, "test_ok_in_a_synchronous_clause").values()) == {(6, False)}


def test_what_shows_nothing_is_refused(project, play):
    run = play("refusals")

    assert notes(project, "left") == ["0 0"] * 3
    assert "Did you mean append?" in run.output


def test_a_search_with_an_unseen_change_does_not_pass(play):
    run = play("unseen")

    assert "Actor B changed the database by something that is no step, near `COMMIT`" in run.output
