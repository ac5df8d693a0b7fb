def test_a_shipped_adapter_wins_and_loses_races_on_psycopg2(project, postgres):
    project.env(STOREPROOF_POSTGRES=postgres)
    project.write(
        "test_it.py",
        """
        from sqlalchemy import create_engine
        from storeproof.suites.leases import enrolments
        from storeproof.suites.leases.sql import SqlLeaseStore

        class TestPsycopg2(enrolments.TestSqlLeases):
            providers = ["postgres"]

            def create(self, db, clock):
                engine = create_engine(db.url.replace("+psycopg", "+psycopg2"))
                yield SqlLeaseStore(engine, clock)
                engine.dispose()
        """,
    )

    run = project.pytest("-k", "LEASE-07")

    assert run.outcomes(enrolment="TestPsycopg2", clause="LEASE-07-ORDERS") == {"passed"}
