"""`interleave(..., processes=True)`, whose actors share no Python lock."""

TESTS = """
    import os, threading, psycopg, psycopg2, pytest
    from sqlalchemy import Column, Integer, MetaData, Table, func, select

    metadata, lock = MetaData(), threading.Lock()
    links = Table("links", metadata, Column("n", Integer))
    pytestmark = pytest.mark.storeproof(schema=metadata)

    def count(db):
        with db.engine.connect() as connection:
            return connection.scalar(select(func.count()).select_from(links))

    def add_once(db):
        with lock, db.engine.begin() as connection:
            if not connection.scalar(select(links.c.n)):
                connection.execute(links.insert().values(n=1))
        return os.getpid()

    @pytest.mark.parametrize("processes", [False, True], ids=["threads", "processes"])
    def test_python_lock(provider_db, interleave, processes):
        interleave(add_once, add_once, processes=processes)
        assert count(provider_db) == 1

    @pytest.mark.storeproof(providers=["postgres"])
    @pytest.mark.parametrize("driver", [psycopg, psycopg2], ids=["3", "2"])
    def test_database_lock(provider_db, interleave, driver):
        inherited = driver.connect(provider_db.dsn)
        inherited.cursor().execute("SELECT count(*) FROM links")
        inherited.commit()

        def add(_):
            cursor = inherited.cursor()
            cursor.execute("LOCK TABLE links")
            cursor.execute("INSERT INTO links SELECT 1 WHERE NOT EXISTS (SELECT FROM links)")
            inherited.commit()
            return os.getpid()

        first, second = interleave(add, add, processes=True, preemptions=1)
        assert len({first.value, second.value, os.getpid()}) == 3 and count(provider_db) == 1
        inherited.cursor().execute("SELECT 1")
        inherited.close()

    def test_what_comes_back(interleave):
        class Local(KeyError): pass
        def fail(db):
            count(db)
            raise Local("no such link")
        first, second = interleave(fail, count, processes=True, preemptions=0)
        assert isinstance(first.error, KeyError) and second.value == 0

    def test_what_cannot_come_back(interleave):
        interleave(count, lambda db: (count(db), lock), processes=True)
"""


def test_only_the_database_keeps_actors_apart(project, postgres):
    project.env(STOREPROOF_POSTGRES=postgres)
    project.write("test_links.py", TESTS)

    run = project.pytest()

    ended = {
        (one["test"].partition("::")[2], one["outcome"]) for one in run.results() if one["test"]
    }
    assert {test for test, outcome in ended if outcome == "failed"} == {
        *(f"test_python_lock[{name}-processes]" for name in ("sqlite", "postgres")),
        *(f"test_what_cannot_come_back[{name}]" for name in ("sqlite", "postgres")),
    }, run.output
    assert sum(outcome == "passed" for _, outcome in ended) == 6
    assert "An actor's value cannot leave its process" in run.output
    assert "SELECT links.n FROM links  -> no rows" in run.output
