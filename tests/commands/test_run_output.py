"""What `storeproof run` prints, and what it leaves to the log."""

from tests.commands.test_run import COUNT, write_suite

ORDERS = """
    import threading
    from shop import engine, send, text

    def add():
        send("INSERT INTO notes VALUES ('x')")

    def add_and_go_on():
        with engine.begin() as connection:
            try: connection.execute(text("SELECT nothing FROM notes"))
            except Exception: pass
            connection.execute(text("SELECT id FROM notes"))

    def in_a_thread():
        errors = []
        def work():
            try: send("SELECT 100 / 0")
            except Exception as error: errors.append(error.orig)
        thread = threading.Thread(target=work)
        thread.start(), thread.join()
        raise RuntimeError("the job failed") from errors[0]

    def total():
        '''
        >>> total()
        'doctest wants this'
        '''
        return {}[
            "sum"
        ]
"""
TESTS = """
    import atexit, orders
    atexit.register(lambda: 1 / 0)
    @pytest.mark.parametrize("n", range(3))
    def test_adds(n): print("only in the log"); orders.add()
    def test_aborted(): orders.add_and_go_on()
    def test_thread(): orders.in_a_thread()
    def test_total(): orders.total()
"""


def test_each_failure_names_its_line_and_nothing_outside_the_matrix_is_lost(project, postgres):
    project.env(STOREPROOF_POSTGRES=postgres, GITHUB_ACTIONS="true")
    write_suite(project, TESTS)
    project.write("orders.py", ORDERS)
    project.write("test_broken.py", "import no_such_module")
    options = "--doctest-modules --continue-on-collection-errors --durations=1"

    run = project.storeproof("run", "--storeproof-provider=postgres", *options.split())

    failures = {one["clause"]: one["failure"] for one in run.results(outcome="failed")}
    assert {name: (one["source"], one.get("statement")) for name, one in failures.items()} == {
        "test_adds": ("orders.py:6", "INSERT INTO notes VALUES ('x')"),
        "test_aborted": ("orders.py:10", "SELECT nothing FROM notes"),
        "test_thread": ("orders.py:17", "SELECT 100 / 0"),
        "test_total": ("orders.py:28", None),
    }
    assert failures["test_total"]["code"] == 'return {}[ "sum" ]'
    for said in (
        "\n3 tests failed on postgres at orders.py:6 in add\n",
        "::error file=orders.py,line=6,",
        "| E   ModuleNotFoundError: No module named 'no_such_module'",
        "orders.py::orders.total failed on postgres",
        "slowest 1 durations",
        "| ZeroDivisionError",
        "storeproof-report/pytest-postgres.log",
    ):
        assert run.output.count(said) == 1, said
    assert run.exit == 1 and "\nonly in the log" not in run.output
    assert (
        "\nonly in the log" in (project.path / "storeproof-report/pytest-postgres.log").read_text()
    )


def test_v_shows_everything_and_a_crash_shows_its_line(project):
    write_suite(project, f"def test_it(): {COUNT}\ndef test_dies(): os.abort()")

    crashed = project.storeproof("run")
    verbose = project.storeproof("run", "-vk", "test_it")

    assert (crashed.exit, crashed.verdict) == (1, "unfinished")
    assert all(
        'test_shop.py", line 3 in test_dies' in t
        for t in (crashed.output, crashed.message("unfinished"))
    )
    assert "pytest-sqlite.log" in crashed.message("unfinished")
    assert verbose.output.count("test_shop.py::test_it PASSED") == 1
