"""What each operator makes of a statement."""

import random
import re
import sqlite3

import pytest

from storeproof.mutation.edits import Reading
from storeproof.mutation.tokens import Unreadable


def changes(sql, family="postgresql"):
    return [edit.change for edit in Reading(sql, family).edits]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (
            'UPDATE "t" SET "a" = %s WHERE ("t"."b" = %s AND "t"."c" IN (%s, %s)) RETURNING a',
            ["skipped", "without setting `a`", "without `b = ?`", "without `c IN (?)`"],
        ),
        (
            "SELECT a FROM t WHERE a BETWEEN 1 AND 2 AND CASE WHEN a AND b THEN 1 END = 1",
            ["without `a BETWEEN ? AND ?`", "without `CASE WHEN a AND b THEN ? END = ?`"],
        ),
        (
            "SELECT a FROM t WHERE a = 'x AND (y' OR b IS DISTINCT FROM $1::UUID -- AND c\nLIMIT 1",
            [
                "without `a = ? OR b IS DISTINCT FROM ?`",
                "without `OR a = ?`",
                "without `OR b IS DISTINCT FROM ?`",
            ],
        ),
        (
            "SELECT a FROM t LEFT OUTER JOIN u ON u.t = t.id AND u.x = :x ORDER BY t.a DESC, b",
            ["with an inner join to `u`", "without `u.x = ?`", "in the opposite order of `a`"],
        ),
        (
            "INSERT INTO t (a) VALUES (1) ON CONFLICT (a) WHERE d DO UPDATE SET b = 2 WHERE c < 3",
            [
                "skipped",
                "without setting `b`",
                "without `c < ?`",
                "with the boundary of `c < ?` moved",
            ],
        ),
        ("SELECT count(*) FROM (SELECT a FROM t WHERE 1 = 1 AND b) s", ["without `b`"]),
        ("WITH RECURSIVE t AS (SELECT 1 UNION SELECT n FROM t WHERE n < 9) SELECT n FROM t", []),
    ],
)
def test_the_changes_of_a_statement(sql, expected):
    assert [change.split(" t ", 1)[1] for change in changes(sql)] == expected


def test_a_condition_is_one_mutant_in_every_dialect_and_shows_no_value():
    written = {
        "postgresql": "DELETE FROM t WHERE t.key = %(k)s::VARCHAR AND NOT t.gone",
        "mysql": "DELETE FROM `t` WHERE `t`.`key` = 'hunter\\'2' AND `t`.`gone` = false",
        "sqlite": 'DELETE FROM t WHERE t."key" = ? AND t.gone = 0',
    }

    keys = {tuple(e.key for e in Reading(sql, family).edits) for family, sql in written.items()}

    assert len(keys) == 1
    assert "hunter" not in str(changes(written["mysql"], "mysql"))


@pytest.mark.parametrize(
    "sql", ["SELECT 'a", "SELECT (a", "SELECT a)", "SELECT 1; SELECT 2", "(" * 200 + ")" * 200]
)
def test_a_statement_that_cannot_be_read_is_refused(sql):
    with pytest.raises(Unreadable):
        Reading(sql, "sqlite")


def condition(pick, depth):
    leaves = ["a = ?", "b<?", 't."b" >= 1', "a BETWEEN ? AND 3", "c != 'x OR ) ''?'", "a IN (?, 2)"]
    if not depth or pick([True, False, False]):
        return pick(leaves)
    shapes = [
        *("{} AND {}", "{} or {}", "({} OR {})", "NOT({}) /* ( */ AND\n{}"),
        *("CASE WHEN {} THEN 1 ELSE 0 END AND {}", "a IN (SELECT a FROM t WHERE {}) -- '\nAND {}"),
    ]
    return pick(shapes).format(condition(pick, depth - 1), condition(pick, depth - 1))


def test_every_edit_of_a_valid_statement_is_valid_with_the_same_values():
    pick, database = random.Random(1).choice, sqlite3.connect(":memory:")
    database.execute("CREATE TABLE t (a, b, c)")
    shapes = [
        "SELECT a FROM t WHERE {} ORDER BY a DESC NULLS LAST LIMIT ?",
        "SELECT t.a FROM t LEFT JOIN (SELECT 1 AS n) u ON n = a AND ({}) GROUP BY a ORDER BY(b)",
        "UPDATE t SET a = ?, b = b + 1 WHERE {};",
        "WITH w AS (SELECT 1) DELETE FROM t WHERE({})RETURNING a",
    ]
    edited = 0
    for _ in range(200):
        sql = pick(shapes).format(condition(pick, 3))
        values = [1] * len(re.findall(r"(?<!')\?", sql))
        database.execute(sql, values).fetchall()
        for edit in Reading(sql, "sqlite").edits:
            database.execute(edit.apply(sql), values).fetchall()
            edited += 1
    database.close()
    assert edited > 1000


def test_any_text_is_read_or_refused():
    pick = random.Random(2)
    words = "SELECT UPDATE DELETE INSERT WITH FROM SET WHERE ON JOIN LEFT ORDER BY DESC AND OR AS"
    signs = "t t . , = < ? (a) () ( ) ' ; -- /* CASE END $$ %s é"
    pieces = f"{words} {signs}".split()
    read = 0
    for _ in range(8000):
        sql = " ".join([pick.choice(pieces[:5]), *pick.choices(pieces, k=pick.randrange(9))])
        try:
            edits = Reading(sql, pick.choice(["sqlite", "postgresql", "mysql", "mssql"])).edits
        except Unreadable:
            continue
        read += 1
        assert all(edit.apply(sql).count("?") == sql.count("?") for edit in edits), sql
    assert read > 1000
