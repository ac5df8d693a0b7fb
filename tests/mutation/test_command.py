"""`storeproof mutate` on a suite with no configuration."""

import re
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.project import REPOSITORY

STORE = """
from functools import cache

def rename(db, tenant, title):
    with db:
        db.execute("UPDATE notes SET title = ? WHERE tenant = ?", (title, tenant))

def titles(db, tenant):
    return [row[0] for row in db.execute("SELECT title FROM notes WHERE tenant = ?", (tenant,))]

@cache
def owner(db):
    return db.execute("SELECT tenant FROM notes WHERE title = 'theirs'").fetchone()

def drain(db):
    while db.execute("SELECT 1 FROM notes WHERE title = 'hunter2'").fetchone():
        pass
"""
SHARED = """
import sqlite3, pytest, store

@pytest.fixture(scope="session")
def db():
    db = sqlite3.connect({address!r})
    db.executescript('''
        DROP TABLE IF EXISTS notes; CREATE TABLE notes (tenant, title);
        INSERT INTO notes VALUES ('a', 'old'), ('b', 'theirs');''')
    return db

def test_rename(db):
    assert store.titles(db, "b") == ["theirs"]
    db.execute("UPDATE notes SET title = 'old' WHERE tenant = 'a'")
    db.commit()
    store.rename(db, "a", "new")
    assert store.titles(db, "a") == ["new"]
"""
TROUBLE = """
runs = []

def test_drain(db):
    store.drain(db)

def test_cached(db):
    assert store.owner(db) == ("b",)

def test_broken(db):
    assert store.titles(db, "a") == []

def test_passes_once(db):
    store.rename(db, "a", "once")
    runs.append(1)
    assert len(runs) == 1
"""


def rows(file):
    with closing(sqlite3.connect(file)) as db:
        return db.execute("SELECT * FROM notes").fetchall()


def test_the_manuals_example_and_its_accepted_survivors(project, mutate):
    page = (REPOSITORY / "docs/mutation.md").read_text()
    for name, code in re.findall(r"(?ms)^```py\n# (\S+)\n(.*?)^```", page):
        project.write(name, code)

    run = mutate()

    assert run.exit == 0
    assert re.search(r"(?ms)^```text\n(.*?)^```", page)[1] in run.output
    assert (run.record, run.found.finished, run.found.partial) == (None, True, [])

    second, first = (mutant.id for mutant in run.found.findings[:2])
    project.write("store.py", "# Moved down.\n", (project.path / "store.py").read_text())
    project.write("storeproof-accepted.toml", f'\ufeff{first.upper()} = "one tenant for now"')
    run = mutate("--fail-on-new", f"--only={first},{second}", "-n2", "-k", "rename or get")

    assert run.exit == 1
    assert [mutant.id for mutant in run.found.findings] == [second]
    assert run.found.mutants[1].accepted == "one tenant for now"
    assert "This run is partial (-k)" in run.output


def test_damage_runaways_and_unsound_tests_change_no_verdict(project, mutate):
    project.write("store.py", STORE)
    project.write("test_store.py", SHARED.format(address="scratch.db"), TROUBLE)

    run = mutate("-n", "2")

    assert run.statuses == {
        ("rename", "UPDATE notes without `tenant = ?`"): "unnoticed",
        ("rename", "UPDATE notes without setting `title`"): "killed",
        ("rename", "UPDATE notes skipped"): "killed",
        ("rename", "COMMIT turned into ROLLBACK"): "killed",
        ("titles", "SELECT notes without `tenant = ?`"): "killed",
        ("drain", "SELECT notes without `title = ?`"): "runaway",
    }
    assert set(run.found.left_out) == {
        "test_store.py::test_broken",
        "test_store.py::test_passes_once",
    }
    assert [text.split(" ", 1)[1] for text in run.found.untried] == [
        "SELECT notes without `title = ?`"
    ]
    assert "-n is ignored" in run.output
    assert ("b", "theirs") in rows(project.path / "scratch.db")
    assert not (project.path / ".pytest_cache").exists()


def test_a_database_in_memory_is_restored_too(project, mutate):
    project.write("store.py", STORE)
    project.write("test_store.py", SHARED.format(address=":memory:"))

    run = mutate()

    assert [(one.status, one.change) for one in run.found.findings] == [
        ("unnoticed", "UPDATE notes without `tenant = ?`")
    ]
    assert run.found.left_out == {}


def test_a_database_that_was_there_before_is_refused_untouched(project, mutate):
    project.write("store.py", STORE)
    project.write("test_store.py", SHARED.format(address="dev.db"))
    with closing(sqlite3.connect(project.path / "dev.db")) as db:
        db.executescript("CREATE TABLE notes (title); INSERT INTO notes VALUES ('precious')")

    run = mutate()

    assert run.exit == 1
    assert re.search(r"unsafe-to-mutate: DROP at .*dev\.db", run.output)
    assert "[tool.storeproof.app]" in run.output
    assert rows(project.path / "dev.db") == [("precious",)]
    assert (run.found.finished, run.found.mutants) == (False, [])


def test_a_suite_with_no_sql_cannot_pass_for_one_with_no_survivor(project, mutate):
    project.write("test_sum.py", "def test_sum(): assert 1 + 1 == 2")

    run = mutate("--fail-on-new")

    assert run.exit == 1
    assert "The tests sent no SQL" in run.output
    assert "Failed by --fail-on-new, since nothing was mutated." in run.output
    assert "0 killed" not in run.output


@pytest.mark.parametrize(
    ("keyword", "cause"),
    [
        ("absent", "No test was selected, so nothing was mutated."),
        ("test_", "No test passed, so nothing was mutated: 1 failed, 1 skipped or xfailed."),
    ],
)
def test_a_run_in_which_no_test_passes_fails_and_says_why(project, mutate, keyword, cause):
    project.write(
        "test_a.py", "import pytest", "def test_a(): 1 / 0", "def test_b(): pytest.skip()"
    )

    run = mutate("-k", keyword)

    assert run.exit == 1
    assert f"nothing-ran: {cause}" in run.output
    assert "mutants" not in run.output.lower()


def test_an_accepted_survivor_with_no_reason_is_named(project, mutate):
    project.write("storeproof-accepted.toml", 'aaaa = "known"', 'bbbb = " "', "cccc = true")

    run = mutate()

    assert run.exit == 1
    assert "there is no reason in quotes for bbbb, cccc" in run.output


def test_since_mutates_only_changed_files_and_an_interrupt_is_reported(project, mutate):
    project.write("store.py", STORE)
    for command in "init -q", "add .", "-c user.name=t -c user.email=t@example.org commit -qm t":
        subprocess.run(["git", *command.split()], cwd=project.path, check=True)
    project.write("new.py", 'def count(db): db.execute("SELECT 1 FROM notes WHERE tenant = 1")')
    interrupting = """
        import new, os, signal
        def test_count(db):
            new.count(db)
        def test_interrupt():
            os.kill(os.getppid(), signal.SIGTERM)
    """
    project.write("test_store.py", SHARED.format(address=":memory:"), interrupting)

    run = mutate("--since", "HEAD")

    assert (run.exit, run.found.finished) == (2, False)
    assert "Interrupted" in run.output
    assert run.found.untried == ["new.py:1 SELECT notes without `tenant = ?`"]


def test_each_statement_of_a_function_has_its_own_mutants_and_reflection_none(project, mutate):
    bank = """
        from sqlalchemy import inspect

        def add(db, one, other):
            assert inspect(db).get_table_names()
            db.exec_driver_sql("UPDATE accounts SET n = n + 1 WHERE id = ?", (one,))
            db.exec_driver_sql("UPDATE accounts SET n = n + 1 WHERE id = ?", (other,))
    """
    project.write("bank.py", bank)
    project.write(
        "test_bank.py",
        """
        import bank, sqlalchemy

        def test_add():
            db = sqlalchemy.create_engine("sqlite://").connect()
            db.exec_driver_sql("CREATE TABLE accounts AS SELECT 1 id, 0 n UNION SELECT 2, 0")
            bank.add(db, 1, 2)
            assert db.exec_driver_sql("SELECT n FROM accounts WHERE id = 1").scalar() == 1
        """,
    )

    found = mutate().found.mutants
    skips = {one.line: one for one in found if one.operator == "skip_write"}
    assert {one.line for one in found} == {6, 7}
    assert (skips[6].status, skips[7].status) == ("killed", "unnoticed")

    project.write("bank.py", "# This moves every line.", bank)
    [again] = mutate("--only", skips[7].id).found.mutants
    assert (again.id, again.line, again.status) == (skips[7].id, 8, "unnoticed")
