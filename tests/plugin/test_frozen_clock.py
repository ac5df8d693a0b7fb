"""Every deadline passes, whatever a project does to the clock."""

import pytest

FREEZES = {
    "freezegun": "import freezegun; freezegun.freeze_time('2024-01-01').start()",
    "patched": "import time; time.monotonic = time.perf_counter = lambda: 5.0; time.sleep = id",
}
TESTS = """
    import threading, psycopg, pytest

    pytestmark = pytest.mark.storeproof(providers=["postgres"])
    kept = []

    def test_leaks(provider_db):
        kept.append(psycopg.connect(provider_db.dsn))
        kept[0].execute("CREATE TABLE t (a int)")
        kept[0].commit()
        kept[0].execute("SELECT * FROM t")

    def test_waits_for_a_lock(interleave):
        lock = threading.Lock()

        def act(db):
            with lock:
                db.step("inside")

        assert all(attempt.ok for attempt in interleave(act, act))

    def test_never_ends(race):
        race(lambda db: threading.Event().wait(), deadline=0.2)
"""


@pytest.mark.parametrize("freeze", FREEZES)
def test_a_frozen_clock_hangs_nothing(project, postgres, freeze):
    project.env(STOREPROOF_POSTGRES=postgres)
    project.write("conftest.py", FREEZES[freeze])
    project.write("test_it.py", TESTS)

    run = project.pytest()

    assert "left a transaction open" in run.output
    assert run.outcomes(clause="test_waits_for_a_lock") == {"no_database"}
    assert run.outcomes(clause="test_leaks") == {"passed"}
    assert "deadline: After 0.2 seconds" in run.results(outcome="failed")[0]["reason"]
