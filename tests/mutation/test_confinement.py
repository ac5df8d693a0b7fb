"""While a mutant is applied, the application cannot harm what is older than the run."""

import json
import secrets

import pytest
import redis

from tests.providers.backends import execute
from tests.support.servers import live

STORE = """
    import os, pathlib, sqlite3, subprocess, sys

    def expired(db):
        return [path for (path,) in db.execute("SELECT path FROM uploads WHERE expired = 1")]

    def uploads(*rows):
        db = sqlite3.connect(":memory:")
        db.execute("CREATE TABLE uploads (path, expired)")
        db.executemany("INSERT INTO uploads VALUES (?, ?)", rows)
        return db
"""


def mutants(project):
    return json.loads((project.path / "storeproof-report/mutants.json").read_bytes())


@pytest.mark.parametrize(
    "harm",
    [
        "os.remove(path)",
        "pathlib.Path(path).write_text('')",
        "subprocess.run([sys.executable, '-c', f'import os; os.remove({path!r})'])",
        "os.system(f'rm {path}')",
    ],
)
def test_a_file_of_the_project_stays(project, harm):
    kept = project.write("logo.png", "not in git")
    project.write("app.log", "older than the run")
    project.write("store.py", STORE)
    project.write(
        "test_it.py",
        f"""
        from store import *

        def test_it(tmp_path):
            (tmp_path / "old").write_text("x")
            for path in expired(uploads((str(tmp_path / "old"), 1), ("logo.png", 0))):
                open("app.log", "a").close()
                {harm}
        """,
    )

    run = project.storeproof("mutate")

    assert kept.read_text() == "not in git"
    assert f"file:{kept}" in run.output
    assert [(one["status"], one["change"]) for one in mutants(project)["mutants"]][-1] == (
        "runaway",
        "SELECT uploads without `expired = ?`",
    )


def test_a_server_is_written_to_only_if_it_is_allowed(project):
    url, key = live("TEST_REDIS_URL"), secrets.token_hex(4)
    project.write("store.py", STORE)
    project.write(
        "test_it.py",
        f"""
        import http.server, threading, urllib.request, redis
        from store import *

        CACHE = redis.from_url({url!r})
        OWN = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
        threading.Thread(target=OWN.serve_forever, daemon=True).start()

        def test_it():
            for path in expired(uploads(("old", 1), ("new", 0))):
                urllib.request.urlopen(f"http://127.0.0.1:{{OWN.server_port}}").close()
                CACHE.sadd({key!r}, path)
        """,
    )
    project.env(no_proxy="*")
    with redis.from_url(url) as server:
        refused = project.storeproof("mutate", "--fail-on-new")
        assert (refused.exit, server.smembers(key)) == (1, {b"old"})
        assert "is sending to tcp://127.0.0.1:" in refused.output and mutants(project)["untried"]

        project.configure('allow = { "redis://localhost" = "only for tests" }')
        project.storeproof("mutate")
        assert "unnoticed" in {one["status"] for one in mutants(project)["mutants"]}
        assert server.delete(key)


def test_a_suite_may_make_a_database_but_not_drop_an_older_one(project, mariadb):
    server, name = mariadb.replace("mariadb:", "mariadb+pymysql:"), f"shop_{secrets.token_hex(4)}"
    project.write("app.py", "def find(c): return c.exec_driver_sql('SELECT 1 FROM t WHERE n = 1')")
    project.write(
        "test_it.py",
        f"""
        import app, pytest, sqlalchemy

        @pytest.fixture
        def connection():
            with sqlalchemy.create_engine({server!r}).connect() as connection:
                for sql in "DROP DATABASE IF EXISTS", "CREATE DATABASE", "USE":
                    connection.exec_driver_sql(sql + " {name}")
                connection.exec_driver_sql("CREATE TABLE t AS SELECT 2 AS n")
                yield connection

        def test_it(connection): assert not app.find(connection).all()
        """,
    )
    try:
        assert project.storeproof("mutate").exit == 0
        assert [one["status"] for one in mutants(project)["mutants"]] == ["killed"]

        execute(server, f"CREATE TABLE {name}.precious (n int)")
        again = project.storeproof("mutate")
        assert (again.exit, "unsafe-to-mutate" in again.output) == (1, True)
        assert execute(server, f"SELECT n FROM {name}.precious") == []
    finally:
        execute(server, f"DROP DATABASE IF EXISTS {name}")
