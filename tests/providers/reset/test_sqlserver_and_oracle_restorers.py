"""What these restorers decide, given catalog rows shaped as the vendors document them.

This is no run on a server: a scripted session answers, and none of the SQL is executed.
"""

from decimal import Decimal
from types import SimpleNamespace

import pytest

from storeproof.providers.backends.oracle.reset import OracleRestorer
from storeproof.providers.backends.sqlserver.babelfish import BabelfishRestorer
from storeproof.providers.backends.sqlserver.reset import SqlServerRestorer
from storeproof.providers.sql.admin import AdminConnection
from storeproof.providers.sql.reset import NeedsRebuild, Restored

MIGRATIONS = "[dbo].[django_migrations]"
APPLIED = "2026-01-02 03:04:05.1234567 +00:00"


class Scripted(AdminConnection):
    """Answers with the rows of the first piece of text that a statement holds."""

    def __init__(self, answers):
        super().__init__(None, RuntimeError)
        self.answers, self.sent, self.after = answers, [], {}

    def run(self, sql, *parameters):
        self.sent.append((sql, *parameters) if parameters else sql)
        for start, answers in self.after.items():
            self.answers |= answers if sql.startswith(start) else {}
        return next((rows for piece, rows in self.answers.items() if piece in sql), [])

    def writes(self):
        return [one for one in self.sent if not str(one).lstrip("('\"").startswith("SELECT")]


def remembered(kind, answers):
    session = Scripted(answers)
    provider = SimpleNamespace(
        enter=lambda _: session,
        connect_as_admin=lambda: session,
        digest=lambda _: "content",
        settings=SimpleNamespace(disposable=False),
    )
    restorer = kind(provider, "storeproof_x", None)
    restorer.remember()
    session.sent.clear()
    return restorer, session


def djangos_table(kind):
    columns = [(MIGRATIONS, "[id]", "identity"), (MIGRATIONS, "[applied]", "time")]
    return {
        kind.columns_query: columns,
        "WHERE EXISTS": [(0,)],
        f"SELECT [id], CONVERT(VARCHAR(40), [applied], 121) FROM {MIGRATIONS}": [(1, APPLIED)],
        "sys.identity_columns": [(MIGRATIONS, Decimal(2), Decimal(1))],
        "modify_date": [(1, 1, "django_migrations", "built")],
    }


def test_sql_server_keeps_the_fast_reset_with_djangos_table_and_puts_its_times_back_as_text():
    built = djangos_table(SqlServerRestorer)
    restorer, session = remembered(SqlServerRestorer, dict(built))
    assert restorer.restore() is Restored.ROWS and session.writes() == []

    rows = next(key for key in built if key.startswith("SELECT [id]"))
    session.answers[rows] = [(1, APPLIED.replace("567", "568"))]
    session.answers["sys.identity_columns"] = [(MIGRATIONS, Decimal(9), Decimal(1))]
    session.after = {"INSERT": {rows: built[rows]}, "DBCC": built}

    assert restorer.restore() is Restored.ROWS
    assert session.writes() == [
        f"DELETE FROM {MIGRATIONS}",
        f"SET IDENTITY_INSERT {MIGRATIONS} ON",
        (f"INSERT INTO {MIGRATIONS} ([id], [applied]) VALUES (?, ?)", 1, APPLIED),
        f"SET IDENTITY_INSERT {MIGRATIONS} OFF",
        f"DBCC CHECKIDENT (N'{MIGRATIONS}', RESEED, 1) WITH NO_INFOMSGS",
    ]


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"modify_date": [(1, 1, "django_migrations", "later")]}, "ran DDL"),
        ({"sys.identity_columns": [(MIGRATIONS, Decimal(9), Decimal(1))]}, "did not go back"),
    ],
)
def test_sql_server_rebuilds_what_it_cannot_vouch_for(change, why):
    restorer, session = remembered(SqlServerRestorer, djangos_table(SqlServerRestorer))
    session.answers |= change

    with pytest.raises(NeedsRebuild, match=why):
        restorer.restore()


@pytest.mark.parametrize("kind", [SqlServerRestorer, BabelfishRestorer, OracleRestorer])
def test_a_trigger_or_a_seed_that_cannot_be_copied_turns_the_fast_reset_off(kind):
    with pytest.raises(NeedsRebuild, match="audit may change"):
        remembered(kind, {kind.unusual_query: [("audit",)]})
    # Babelfish's CONVERT is not trusted with a time.
    column = ("t", "c", "time" if kind is BabelfishRestorer else "inexact")
    with pytest.raises(NeedsRebuild, match="seeds of t"):
        remembered(kind, {kind.columns_query: [column], "WHERE EXISTS": [(0,)]})


def test_babelfish_takes_a_sequence_back_and_gives_up_beside_a_writer():
    built = {
        BabelfishRestorer.columns_query: [("[dbo].[t]", "[id]", "identity")],
        "relkind = 'S'": [(77, "dbo", "t_id_seq")],
        "SELECT last_value": [(1, 0)],
    }
    restorer, session = remembered(BabelfishRestorer, dict(built))
    session.answers["SELECT last_value"], session.after = [(5, 1)], {"SELECT setval": built}

    assert restorer.restore() is Restored.ROWS
    assert "SELECT setval(77, 1, '0')" in session.sent
    session.answers["pg_locks"] = [(4242,)]
    with pytest.raises(NeedsRebuild, match="uncommitted writes"):
        restorer.restore()


def test_oracle_copies_numbers_times_and_lobs_exactly_and_restarts_an_identity():
    def lob(content):
        return SimpleNamespace(read=lambda: content)

    def sequence(following):
        return [("ISEQ$$_1", following, None, "T", "ID", "BY DEFAULT", "INCREMENT BY 1")]

    time = "'SYYYY-MM-DD HH24:MI:SS.FF9'"
    rows = f"""SELECT TO_CHAR("N", 'TM9'), TO_CHAR("AT", {time}), "BODY" FROM "T\""""
    seed = (".1", " 2026-01-02 03:04:05.123456000")
    kinds = {'"N"': "number", '"AT"': "time", '"BODY"': "plain"}
    built = {
        OracleRestorer.columns_query: [('"T"', *one) for one in kinds.items()],
        "WHERE EXISTS": [(0,)],
        rows: [(*seed, lob("text"))],
        "FROM user_sequences s": sequence(2),
    }
    restorer, session = remembered(OracleRestorer, dict(built))
    session.answers |= {rows: [(*seed, lob("other"))], "FROM user_sequences s": sequence(22)}
    session.after = {"INSERT": {rows: [(*seed, lob("text"))]}, "ALTER TABLE": built}

    assert restorer.restore() is Restored.ROWS
    values = f"TO_NUMBER(:1), TO_TIMESTAMP(:2, {time}), :3"
    assert session.writes() == [
        'BEGIN LOCK TABLE "T" IN EXCLUSIVE MODE WAIT 1; COMMIT; END;',
        'DELETE FROM "T"',
        (f'INSERT INTO "T" ("N", "AT", "BODY") VALUES ({values})', *seed, "text"),
        'ALTER TABLE "T" MODIFY ("ID" GENERATED BY DEFAULT AS IDENTITY'
        " (START WITH 2 INCREMENT BY 1))",
    ]


@pytest.mark.parametrize(
    ("kind", "view", "row", "ending"),
    [
        (SqlServerRestorer, "sys.dm_tran_locks", 57, "KILL 57"),
        (OracleRestorer, "gv$session", "57,9,@1", "ALTER SYSTEM KILL SESSION '57,9,@1' IMMEDIATE"),
    ],
)
def test_a_leaked_session_is_ended_and_named(kind, view, row, ending, monkeypatch):
    monkeypatch.setattr("storeproof.providers.sql.row_reset.DISCONNECT_SECONDS", 0)
    restorer, session = remembered(kind, {})
    session.answers[view], session.after = [(row,)], {ending: {view: []}}

    assert restorer.end_leaks([]) == [f"on the server's session {row}"]
    assert session.writes() == [ending]
