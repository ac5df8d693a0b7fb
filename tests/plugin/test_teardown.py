"""A fixture may write as it is torn down, whenever that is. The next test still starts clean."""

import pytest

TESTS = """
    import os, pytest
    from sqlalchemy import *

    metadata = MetaData()
    events = Table("events", metadata, Column("name", String(20)))

    def schema(db):
        assert os.environ["SECRET"]
        metadata.create_all(db.engine)

    pytestmark = pytest.mark.storeproof(schema=schema)

    @pytest.fixture(autouse=True)
    def secret(monkeypatch):
        monkeypatch.setenv("SECRET", "for the migrations")

    @pytest.fixture(scope={scope!r})
    def app():
        engines = []
        yield engines
        for engine in engines:
            with engine.begin() as connection:
                connection.execute(events.insert().values(name="stopped"))

    class TestFirst:
        @pytest.mark.parametrize("alters", [False, True, False])
        def test_starts_empty(self, app, provider_db, alters):
            app.append(provider_db.engine)
            with provider_db.engine.begin() as connection:
                assert connection.execute(text("SELECT * FROM events")).all() == []
                if alters:
                    connection.execute(text("ALTER TABLE events ADD n INTEGER"))

    class TestSecond(TestFirst):
        pass
"""


@pytest.mark.parametrize("scope", ["function", "class"])
def test_its_writes_do_not_reach_the_next_test(project, postgres, mariadb, scope):
    project.env(STOREPROOF_POSTGRES=postgres, STOREPROOF_MARIADB=mariadb)
    project.write("test_it.py", TESTS.format(scope=scope))

    run = project.pytest("--storeproof-gate=strict")

    assert (run.exit, run.verdict) == (0, "pass")
    assert "19 passed" in run.output
