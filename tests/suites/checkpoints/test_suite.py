"""How the suite treats an enrolment: its claims, its deadlines and what a failure says."""

import sys

HEAD = """
    import asyncio
    import threading

    from storeproof import KnownFailure
    from storeproof.suites.checkpoints import Blocked, CheckpointSuite
    from storeproof.suites.checkpoints.memory import MemoryCheckpointSaver as Saver

    class Base(CheckpointSuite):
        providers = ["memory"]
        Saver = Saver

        def create(self, db):
            return self.Saver()
"""


def test_claims_decide_what_runs_and_senseless_ones_are_refused(project):
    project.write(
        "test_claims.py",
        HEAD,
        """
        class TestNoApi(Base):
            supports = {"prune"}

        class TestNoLimit(Base):
            supports = {"sync", "size_limit"}

        class TestUnclaimedLimit(Base):
            supports = {"sync"}
            def max_value_bytes(self):
                return 100

        class TestNoTime(Base):
            supports = {"sync"}
            deadline = 0

        class TestByProvider(Base):
            providers = ["memory", "files"]
            supports = {"memory": {"sync", "prune"}, "files": {"sync", "async"}}

            class Saver(Saver):
                async def aget(self, config):
                    return None

        class TestLowLimit(Base):
            supports = {"async", "size_limit", "fault_injection"}
            def create(self, db):
                return Saver(max_value_bytes=4096)
            def max_value_bytes(self):
                return 4096

        class TestAsyncInName(Base):
            supports = {"async"}
            class Saver(Saver):
                aput = Saver.put

        class TestSyncInName(Base):
            supports = {"sync"}
            class Saver(Saver):
                get = Saver.aget

        class TestNoSaver(Base):
            supports = {"sync"}
            Saver = threading.Lock

        class TestListsNothing(Base):
            supports = {"sync"}
            class Saver(Saver):
                def list(self, config, **options):
                    return []
        """,
    )
    chosen = "GET-01 or BULK-01 or LIST-05 or (TestLowLimit and (SIZE or FAIL-03))"

    run = project.pytest("-k", chosen, "--tb=short")

    def outcome(enrolment, clause, provider="memory"):
        [result] = run.clauses(enrolment=enrolment, clause=f"CKPT-{clause}", provider=provider)
        return f"{result['outcome']}: {result['reason']}"

    assert run.exit == 1
    refused = run.message("bad-declaration")
    assert "TestNoApi" in refused and 'Add "sync", "async" or both' in refused
    assert "TestUnclaimedLimit" in refused and "TestNoTime" in refused
    assert "TestNoLimit" in run.message("missing-hook")
    assert outcome("TestByProvider", "GET-01").startswith("passed")
    assert outcome("TestByProvider", "GET-01", "files").startswith("failed")
    assert outcome("TestByProvider", "BULK-01").startswith("passed")
    assert outcome("TestByProvider", "BULK-01", "files").startswith("unsupported")
    assert outcome("TestLowLimit", "SIZE-01").startswith("passed")
    assert outcome("TestLowLimit", "SIZE-02").startswith("passed")
    assert "no-steps" in outcome("TestLowLimit", "FAIL-03")
    assert outcome("TestAsyncInName", "GET-01").startswith("failed: TypeError")
    assert "LangGraph's docs require this." in outcome("TestSyncInName", "GET-01")
    assert "LangGraph's docs do not require this." in outcome("TestListsNothing", "LIST-05")
    assert "no BaseCheckpointSaver" in outcome("TestNoSaver", "GET-01")


def test_a_saver_that_blocks_fails_its_clause_and_the_run_goes_on(project):
    project.write(
        "test_blocking.py",
        HEAD,
        """
        def forever(*arguments, **options):
            threading.Event().wait()

        class Stuck(Base):
            deadline = 0.2
            known_failures = [KnownFailure("CKPT-ID-03", raises=Blocked, reason="stuck")]

        class TestInAThread(Stuck):
            supports = {"sync", "async"}
            class Saver(Saver):
                put = forever

        class TestOnlyForOddNames(Stuck):
            supports = {"sync"}
            class Saver(Saver):
                def _save(self, record):
                    return super()._save(record) if record.key.thread == "thread-1" else forever()

        class TestAwaiting(Stuck):
            supports = {"async"}
            class Saver(Saver):
                async def aput(self, *arguments):
                    await asyncio.Event().wait()

        class TestAlsoWhenClosed(Stuck):
            supports = {"sync"}
            class Saver(Saver):
                put = forever
            def create(self, db):
                yield self.Saver()
                forever()

        class TestEndlessListing(Base):
            supports = {"sync"}
            deadline = 60
            class Saver(Saver):
                def list(self, config, **options):
                    found = self.get_tuple(config)
                    while True:
                        yield found

        class TestSound(Base):
            supports = {"sync", "async"}
            deadline = 60
        """,
    )

    run = project.pytest("-k", "ID-03 and non-string", "--tb=short", "-rp")

    failed = [result["enrolment"] for result in run.results(outcome="failed")]
    assert failed == ["TestEndlessListing"], run.output
    assert "5 xfailed" in run.output
    assert run.output.count("PASSED test_blocking.py::TestSound") == 2
    assert (
        "a listing went on"
        in run.results(enrolment="TestEndlessListing", outcome="failed")[0]["reason"]
    )


def test_importing_the_suite_without_its_extra_gives_the_cure(project):
    code = "import sys; sys.modules['langgraph'] = None; import storeproof.suites.checkpoints"

    run = project.run(sys.executable, "-c", code)

    assert run.exit == 1
    assert "missing-extra" in run.output and "[langgraph]" in run.output
