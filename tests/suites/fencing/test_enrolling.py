"""Fences that are put together differently from the shipped ones."""

FENCES = """
    import asyncio, pytest
    from types import SimpleNamespace

    from storeproof.suites.fencing import FenceSuite
    from storeproof.suites.fencing.memory import LockingWriter, MemoryFence
    from storeproof.suites.leases.memory import MemoryLeaseStore
    from storeproof.suites.workflow_state.memory import MemoryCheckpointStore

    class AllInOne(MemoryLeaseStore, MemoryCheckpointStore):
        def __init__(self, clock):
            MemoryLeaseStore.__init__(self, clock)
            MemoryCheckpointStore.__init__(self)
        def fenced(self, lease):
            return MemoryFence(self, self).fenced(lease)

    class TestAllInOne(FenceSuite):
        providers = ["memory"]
        def create(self, db, clock):
            return AllInOne(clock)

    class TestNoHooks(FenceSuite):
        providers = ["memory"]
        def create(self, db, clock):
            return MemoryFence(MemoryLeaseStore(clock), MemoryCheckpointStore())

    class AsyncWriter:
        def __init__(self, writer):
            self.writer = writer
        async def create(self, *content):
            return self.writer.create(*content)
        async def save(self, checkpoint):
            await asyncio.sleep(0)
            return self.writer.save(checkpoint)
        async def delete(self, checkpoint):
            self.writer.delete(checkpoint)

    class TestAsync(FenceSuite):
        providers = ["memory"]
        async def create(self, db, clock):
            both = db.shared.setdefault("both", AllInOne(clock))
            return SimpleNamespace(fenced=lambda lease: AsyncWriter(self.writer(both, lease)))
        def create_leases(self, db, clock):
            yield db.shared.setdefault("both", AllInOne(clock))
        create_checkpoints = create_leases
        def writer(self, both, lease):
            return both.fenced(lease)

    class Gapped(LockingWriter):
        def save(self, checkpoint):
            with self._holding(checkpoint.key):
                pass
            return self._writer.save(checkpoint)

    class TestAsyncWithAGap(TestAsync):
        @pytest.fixture(autouse=True)
        def time_for_the_takeover_on_a_busy_machine(self, monkeypatch):
            monkeypatch.setattr("storeproof.suites.fencing.clauses.races.LEAST_PATIENCE", 0.1)
        def writer(self, both, lease):
            return Gapped(both, both, lease)
"""


def test_a_fence_may_be_both_stores_or_async_and_a_missing_hook_is_named(project):
    project.write("test_fences.py", FENCES)

    run = project.pytest(
        "--tb=line", "-k", "paused or not (NoHooks or Gap or obey_the_state_clauses)"
    )

    for enrolment in "TestAllInOne", "TestAsync":
        passed = [one["clause"] for one in run.clauses(enrolment=enrolment, outcome="passed")]
        assert passed == [f"FENCE-{id}" for id in ("02", "02-FAR", "03", "04", "05")], run.output
    (gap,) = run.clauses(enrolment="TestAsyncWithAGap", clause="FENCE-05")
    assert "landed after the takeover" in gap["reason"]
    assert run.outcomes(enrolment="TestNoHooks", clause="FENCE-05") == {"failed"}
    assert "Define create_leases(self, db, clock)" in run.output
