from pathlib import Path


def test_stores_on_sqlite3_and_psycopg_pass_every_clause_with_no_claim(project, postgres):
    project.env(STOREPROOF_POSTGRES=postgres)
    project.write("test_stores.py", Path(__file__).with_name("stores.py").read_text())

    run = project.pytest("--storeproof-gate=strict")

    assert (run.exit, run.verdict, run.outcomes()) == (0, "pass", {"passed"}), run.output
    for clause in "LEASE-07-ORDERS", "LEASE-02-CRASH", "OUTBOX-12-ORDERS", "OUTBOX-06-CRASH":
        assert {result["provider"] for result in run.results(clause=clause)} == {
            "sqlite",
            "postgres",
        }


def test_only_a_cell_whose_statements_are_seen_goes_without_a_claim(project):
    project.write(
        "test_claims.py",
        """
        from storeproof.suites.leases import LeaseSuite
        from storeproof.suites.leases.memory import MemoryLeaseStore
        from storeproof.suites.leases.sql import SqlLeaseStore, metadata

        class TestUnclaimed(LeaseSuite):
            providers = ["memory", "sqlite"]
            schema = metadata

            def create(self, db, clock):
                if db.provider == "memory":
                    return MemoryLeaseStore(clock)
                return SqlLeaseStore(db.engine, clock)

        class TestClaimed(TestUnclaimed):
            supports = {"sqlite": {"crash"}}

        class TestUnobserved(TestUnclaimed):
            unobserved = "goes through a service"
        """,
    )

    run = project.pytest("-k", "LEASE-05-CRASH")

    def outcomes(enrolment, provider):
        return run.outcomes(enrolment=enrolment, provider=provider, clause="LEASE-05-CRASH")

    assert outcomes("TestUnclaimed", "sqlite") == outcomes("TestClaimed", "sqlite") == {"passed"}
    assert outcomes("TestUnclaimed", "memory") == {"unsupported"}
    assert outcomes("TestUnobserved", "sqlite") == {"unsupported"}


def test_a_fence_and_its_stores_are_used_only_on_the_threads_that_opened_them(project):
    project.write(
        "test_fence.py",
        """
        import sqlite3
        from contextlib import contextmanager

        from sqlalchemy import StaticPool, create_engine

        from storeproof.suites.fencing import FenceSuite
        from storeproof.suites.fencing.sql import SqlFence, metadata
        from storeproof.suites.leases.sql import SqlLeaseStore
        from storeproof.suites.workflow_state.sql import SqlCheckpointStore

        @contextmanager
        def on_one_connection(db, store, *options):
            connection = sqlite3.connect(db.dsn, timeout=60)
            engine = create_engine("sqlite://", creator=lambda: connection, poolclass=StaticPool)
            yield store(engine, *options)
            engine.dispose()

        class TestFence(FenceSuite):
            providers = ["sqlite"]
            schema = metadata

            def create(self, db, clock):
                return on_one_connection(db, SqlFence, clock)

            def create_leases(self, db, clock):
                return on_one_connection(db, SqlLeaseStore, clock)

            def create_checkpoints(self, db, clock):
                return on_one_connection(db, SqlCheckpointStore)
        """,
    )

    run = project.pytest("-rp", "-k", "FENCE-05-ORDERS or (paused and save) or many_creates")

    assert (run.exit, run.output.count("PASSED test_fence.py")) == (0, 3), run.output
