"""The generator of rows, on each real backend."""

import secrets

import pytest
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from storeproof.config import Config
from storeproof.migrations.losses import losses, read_rows
from storeproof.migrations.rows import Generator, Kinds
from storeproof.migrations.tables import Schema, Table, reflect
from storeproof.providers.registry import resolve
from tests.support.servers import live

TYPES = [
    *(sa.Boolean, sa.SmallInteger, sa.BigInteger, sa.Float, sa.Numeric(6, 2), sa.Numeric(2, 2)),
    *(sa.Date, sa.Time, sa.DateTime, sa.Uuid, sa.JSON, sa.LargeBinary, sa.Text, sa.String(1)),
    sa.Enum("a", "b", "it's", name="label"),
    sa.Enum("x", "y", native_enum=False, create_constraint=True),
]
POSTGRES_TYPES = [postgresql.ARRAY(sa.Uuid), postgresql.INET, postgresql.INT4RANGE, sa.Interval]


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def connection(request):
    variable = f"STOREPROOF_{request.param.upper()}"
    environ = {} if request.param == "sqlite" else {variable: live(variable)}
    entry = resolve(Config(), environ).entries[request.param]
    provider, name = entry.provider_class()(entry.settings), f"storeproof_{secrets.token_hex(8)}"
    provider.create(name)
    try:
        with provider.connector(name).unpooled_engine().connect() as connection:
            yield connection.execution_options(isolation_level="AUTOCOMMIT")
    finally:
        provider.drop(name)


def test_every_table_gets_rows_and_no_key_dangles(connection):
    def table(name, *items):
        return sa.Table(name, models, sa.Column("id", sa.Integer, primary_key=True), *items)

    def key(column, parent, nullable=False, **options):
        return sa.Column(column, sa.ForeignKey(f"{parent}.id", **options), nullable=nullable)

    models = sa.MetaData()
    types = TYPES + POSTGRES_TYPES * (connection.dialect.name == "postgresql")
    table("every type", *(sa.Column(f"c{n}", one, nullable=False) for n, one in enumerate(types)))
    table("teams", key("leader", "users", True, use_alter=True, name="leader"))
    table("users", key("team", "teams"), key("boss", "users", True))
    table("follows", key("a", "users"), key("b", "users"), sa.CheckConstraint("a <> b"))
    either = sa.CheckConstraint("x IS NULL OR y IS NULL")
    table("either", sa.Column("x", sa.Integer), sa.Column("y", sa.Integer), either)
    table("never", sa.Column("x", sa.Integer, nullable=False), sa.CheckConstraint("x < 0"))
    models.create_all(connection)
    schema = reflect(connection, "", Schema(), ())

    names = ["every type", "follows", "either", "never"]
    filled = Generator(connection, schema, schema, {}, Kinds(True, True)).fill(names)

    rows = read_rows(connection, schema, schema.tables)
    assert list(filled.refused) == ["never"]
    assert {len(found) for name, found in rows.items() if name != "never"} <= {4, 5}
    users = sorted(rows["users"], key=lambda row: row["id"])
    ids = [user["id"] for user in users]
    assert [user["boss"] for user in users] == [None, *ids[:-2], None]
    assert {user["team"] for user in users} == {team["id"] for team in rows["teams"]}
    assert {team["leader"] for team in rows["teams"]} == {*ids[:-1], None}
    assert {row["c15"] for row in rows["every type"]} == {"x", "y"}
    assert max(len(row["c12"]) for row in rows["every type"]) == 300


@pytest.mark.parametrize(
    ("now", "writes", "expected"),
    [
        ([{"id": 1, "a": "1234"}], [], []),
        ([{"id": 1, "a": 1234}], [], []),
        ([{"id": 1, "a": "12"}], [], ["t.a"]),
        ([{"id": 1, "a": None}], ["UPDATE other SET a = NULL"], ["t.a"]),
        ([{"id": 1, "a": None}], ['UPDATE "t" SET "a" = NULL'], []),
        ([], [], ["t"]),
        ([], ["DELETE FROM t WHERE a > 1"], []),
        ([{"id": 1}], [], []),
        ([{"id": 1, "b": "1234"}], [], []),
        ([{"id": 1, "b": None}], [], ["t.a"]),
    ],
)
def test_only_what_a_migration_did_not_ask_for_is_a_loss(now, writes, expected):
    old = [{"id": 1, "a": "1234"}]
    before, after = (
        Schema({"t": Table(None, "t", dict(rows[0]), ("id",))}) for rows in (old, now or old)
    )

    found = losses((before, after), {"t": old}, {"t": now}, writes)

    assert [subject for subject, *_ in found] == expected
