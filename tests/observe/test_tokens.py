"""Properties of the tokenizer and of what reads its tokens, on seeded random SQL."""

import sqlite3
import sys
from random import Random

import pytest

from storeproof.observe.drivers.sqlite3 import statements_in
from storeproof.observe.sql.classify import classify, names_in
from storeproof.observe.sql.tokens import scan

FAMILIES = ["sqlite", "postgresql", "mysql", "mssql", "oracle"]
WORDS = r"""SELECT FROM WITH AS DO BEGIN END THEN ELSE CASE USE SET GRANT REVOKE ON TO FOR CREATE
    ALTER DROP RENAME DATABASE ROLE USER LOGIN IF EXISTS EXEC EXECUTE IMMEDIATE PREPARE FUNCTION
    format sp_executesql sp_renamedb PASSWORD IDENTIFIED DELETE UPDATE a dev é 1 1e . , ; ( ) = ||
    + @ @@global %s %( ? $1 $$ $a$ ' '' E' q'[ ]' " ` [ ] -- /* */ /*! # \ 'x' """
PIECES = [*WORDS.split(), "\n", "\0", "\ud800", "'DROP ROLE r'"]
DANGER = ["DROP DATABASE dev", "USE dev", "SHUTDOWN", "DELETE FROM dev.t", "ALTER SYSTEM SET a = 1"]


def noise(random):
    return "".join(piece + random.choice(["", " ", " "]) for piece in random.choices(PIECES, k=12))


@pytest.mark.parametrize("family", FAMILIES)
def test_any_text_is_read_and_each_token_keeps_its_place(family):
    random = Random(family)
    for _ in range(3000):
        sql = noise(random)
        tokens = list(scan(sql, family))
        edges = [edge for token in tokens for edge in (token.start, token.end)]

        assert edges == sorted(edges), sql
        assert all(sql[token.start : token.end] == token.text != "" for token in tokens), sql
        assert classify(sql, family).verb is not None and names_in(sql, family), sql


@pytest.mark.parametrize("family", FAMILIES)
def test_data_is_never_taken_for_a_command(family):
    random = Random(family)
    for _ in range(500):
        data = f"{noise(random)}; {random.choice(DANGER)}; {noise(random)}"
        escaped = data.replace("\\", "\\\\") if family == "mysql" else data
        literal = escaped.replace("'", "''")
        comment = data.replace("*", "").replace("/", "")
        statement = classify(f"SELECT a /* {comment} */ FROM t WHERE b = '{literal}'", family)

        assert (statement.effect, statement.reach) == ("read", None), data


@pytest.mark.parametrize("family", FAMILIES[1:])
def test_no_spelling_hides_a_command(family):
    random, kind = Random(family), "USER" if family == "oracle" else "DATABASE"
    name = {"mysql": "`dev`", "mssql": "[dev]"}.get(family, '"dev"')
    gaps = [" ", "\n", "\t ", "/**/", " /* ' */ ", " -- '\n"]
    for _ in range(500):
        words = [random.choice(["", "SELECT ';--' FROM t;"]), "DROP", kind]
        spelt = [random.choice([word, word.lower()]) + random.choice(gaps) for word in words]
        sql = "".join(spelt) + random.choice([name, "DEV"])

        assert classify(sql, family).reach.changes == [(("database", "dev"),)], sql


def test_a_script_is_split_where_sqlite_would_split_it():
    random = Random(0)
    parts = [
        "INSERT INTO t VALUES ('a;b')",
        'SELECT "a;" /* ; */ -- ;\n FROM [t;]',
        "CREATE TEMP TRIGGER g INSERT ON t BEGIN SELECT CASE 1 WHEN 1 THEN 2 END; SELECT 1; END",
        "BEGIN",
        "END",
    ]
    for _ in range(200):
        chosen = random.choices(parts, k=5)
        found = list(statements_in(random.choice([";", ";\n", " ;; "]).join(chosen)))

        assert found == chosen
        assert all(sqlite3.complete_statement(f"{statement};") for statement in found)


def calls_made(sql, family):
    count = 0

    def note(*_):
        nonlocal count
        count += 1

    sys.setprofile(note)
    try:
        classify(sql, family)
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize("family", FAMILIES[1:])
@pytest.mark.parametrize(
    ("start", "unit", "end"),
    [
        ("SELECT ", "(", ""),
        ("SELECT 1 ", "FROM a, ", ""),
        ("SELECT 1 ", "FROM (", ""),
        ("SELECT ", "a.", ""),
        ("", "THEN DROP ROLE a, ", ""),
        ("GRANT ", "a, ", "b TO " + "c, " * 5),
        ("SET ", "a = 1, ", ""),
        ("", "EXECUTE ('a' ", ""),
        ("ALTER USER ", "a IDENTIFIED ", ""),
    ],
)
def test_the_work_grows_in_line_with_the_text(family, start, unit, end):
    small, large = (calls_made(start + unit * size + end, family) for size in (100, 400))
    assert large < 5 * small
