"""`storeproof run --reverse-rows`."""

APP = """\
    import os

    import sqlalchemy as sa
    from sqlalchemy import orm

    engine = sa.create_engine(os.environ["DATABASE_URL"])
    Base = orm.declarative_base()

    class Note(Base):
        __tablename__ = "notes"
        id = sa.Column(sa.Integer, primary_key=True)

    def every_note():
        return sa.select(Note.id)

    def legacy(session):
        return session.query(Note.id)

    def total():
        return sum(ids(sa.select(Note.id).where(Note.id > 0)))

    def ids(query):
        with engine.connect() as connection:
            return list(connection.scalars(query))
"""
TESTS = """\
    import asyncio, subprocess, sys

    import aiosqlite, pytest
    from app import *

    @pytest.fixture(autouse=True)
    def notes():
        Base.metadata.create_all(engine)
        with engine.begin() as connection:
            connection.execute(sa.insert(Note), [{"id": 1}, {"id": 2}])

    def test_list():
        assert (total(), ids(every_note())) == (3, [1, 2])

    def test_first():
        assert ids(every_note().limit(1)) == [1]

    def test_legacy():
        with orm.Session(engine) as session:
            assert legacy(session).first() == (1,)

    def test_own():
        async def read():
            async with aiosqlite.connect(engine.url.database) as db:
                return await db.execute_fetchall("SELECT id FROM notes")
        assert asyncio.run(read()) == [(1,), (2,)]

    def test_child():
        code = "import app; assert app.ids(app.every_note()) == [1, 2]"
        subprocess.run([sys.executable, "-c", code], check=True)

    def test_either():
        assert [1, 2] in (ids(every_note()),
                          ids(sa.select(Note.id)))

    @pytest.mark.storeproof(providers=["sqlite"])
    def test_ordered():
        assert (total(), ids(every_note().order_by(Note.id))) == (3, [1, 2])
"""


def configure(project, *lines):
    app = "[tool.storeproof.app]", 'env = { DATABASE_URL = "{url}" }', "reset = true"
    project.configure('providers = ["sqlite"]', *lines, *app)
    project.write("app.py", APP)
    project.write("test_notes.py", TESTS)


def test_a_test_that_fails_only_reversed_is_shown_with_the_line_that_built_its_query(project):
    configure(project)

    run = project.storeproof("run", "--reverse-rows", "--in-turn", "--tb=no")

    assert run.exit == 1 and run.outcomes(provider="sqlite") == {"passed"}
    assert run.by_provider("test_ordered") == {"sqlite": "passed", "sqlite-reversed": "passed"}
    assert len(run.results(provider="sqlite-reversed", outcome="failed")) == 6
    message = run.message("order-assumed")
    assert message.count("has a query with no ORDER BY") == 3
    for text in (
        "app.py:14 (every_note) has a query with no ORDER BY. With its rows reversed, "
        "test_notes.py::test_list and 1 more fail.\nSELECT notes.id FROM notes\n",
        "app.py:17 (legacy) has",
        "test_notes.py:25 (test_own.<locals>.read, the test's own code) has",
        "test_notes.py::test_either fails only on sqlite-reversed, and no one query",
        "sent no query here whose result differs: test_notes.py::test_child",
        "pytest --storeproof-provider=sqlite-reversed test_notes.py::test_list",
    ):
        assert text in message
    assert "app.py:14 (every_note)" in run.output


def test_the_column_passes_a_strict_run_and_stays_out_of_the_baseline(project):
    configure(project, 'baseline = "baseline.json"')
    project.write(
        "test_notes.py", TESTS[: TESTS.index("    def test_list")], "def test_it(): total()"
    )
    project.storeproof("run", "--reverse-rows")
    project.storeproof("baseline")
    project.env(CI="true")

    run = project.storeproof("run", "--reverse-rows")

    assert (run.exit, run.verdict) == (0, "pass") and "sqlite-reversed" in run.matrix
    pinned = (project.path / "baseline.json").read_text()
    assert '"sqlite"' in pinned and "reversed" not in pinned
