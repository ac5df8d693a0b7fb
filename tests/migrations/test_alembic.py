"""`storeproof migrations` on Alembic projects."""

import subprocess

ALL = {"sqlite", "postgres", "mariadb"}
ID = 'sa.Column("id", sa.Integer, primary_key=True)'


def create(table, *columns):
    return f'op.create_table("{table}", {", ".join([ID, *columns])})'


def alter(table, call):
    return f'with op.batch_alter_table("{table}") as t: t.{call}'


def test_faults_are_found_on_the_backends_that_have_them_and_their_fixes_pass(
    project, check, postgres, mariadb
):
    project.env(STOREPROOF_POSTGRES=postgres, STOREPROOF_MARIADB=mariadb)
    check.alembic(app=f'sa.Table("bots", metadata, {ID}, sa.Column("kind", sa.Text))')
    stage = 'sa.Column("stage", sa.Enum("new", "live", "old", name="stage"))'
    price = 'sa.Column("price", sa.Numeric(8, 4))'
    check.revision("enum", create("bots", stage, price), 'op.drop_table("bots")')
    add = 'op.add_column("bots", sa.Column("{}", sa.Integer, nullable=False{}))'
    check.revision("not_null", add.format("a", ""), 'op.drop_column("bots", "a")')
    check.revision("fixed", add.format("b", ', server_default="0"'), 'op.drop_column("bots", "b")')
    narrow = 'alter_column("stage", type_=sa.Enum("new", "live", name="stage"))'
    check.revision("label", alter("bots", narrow))
    check.revision("scale", alter("bots", 'alter_column("price", type_=sa.Numeric(8, 2))'))
    add_label = "op.execute(\"ALTER TYPE stage ADD VALUE 'x'\")"
    only_postgres = 'if op.get_bind().dialect.name != "postgresql": return'
    check.revision("add_label", [only_postgres, add_label])
    check.revision("use_label", [only_postgres, "op.execute(\"UPDATE bots SET stage = 'x'\")"])

    run = check()

    assert run.exit == 1
    assert run.failures == {
        "enum up-again": {"postgres"},
        "not_null over-rows": {"sqlite", "postgres"},
        "label over-rows": {"mariadb"},
        "use_label in-one-run": {"postgres"},
        "use_label missing-column": ALL,
    }
    assert run.advice["scale loses-data"] == {"postgres", "mariadb"}
    assert run.table["fixed"] == ["✓"] * 3 and run.table["add_label"] == ["up only"] * 3
    assert run.table["not_null"] == ["FAILED: over-rows", "FAILED: over-rows", "✓"]
    for text in (
        "migrations/versions/label.py:6 upgrade",
        "On mariadb, label fails when `bots` has rows.",
        "ALTER TABLE bots MODIFY stage ENUM('new','live')",
        "Data truncated for column 'stage'",
        "bots.stage = 'new', 'live', 'old'",
        "It passes when empty, and on sqlite and postgres.",
        "storeproof migrations label --storeproof-provider mariadb",
        "The downgrade left: type stage",
        "On sqlite, postgres and mariadb, the column `bots.kind` is in the models",
    ):
        assert text in run.output
    assert (run.file["format"], run.file["finished"]) == (1, True)
    keys = "id kind advice provider file line function test summary replay"
    assert list(run.file["findings"][0]) == keys.split()
    assert run.record is None


def test_what_only_generated_values_cause_is_no_failure_and_no_tick(project, check, postgres):
    project.env(STOREPROOF_POSTGRES=postgres)
    check.alembic()
    texts = (f'sa.Column("{name}", sa.String(40), nullable=False)' for name in "abc")
    shared = 'COLUMN = sa.Column("note", sa.Text)'
    check.revision("start", create("t", *texts, "COLUMN"), 'op.drop_table("t")', top=shared)
    query = 'op.get_bind().scalars(sa.text("SELECT a FROM t"))'
    check.revision("parse", f'[one.split("@")[1] for one in {query}]')
    check.revision("cast", 'op.execute("ALTER TABLE t ALTER b TYPE uuid USING b::uuid")')
    check.revision("format", 'op.execute("SELECT CAST(a AS uuid) FROM t")')
    check.revision("check", "op.create_check_constraint('k', 't', \"a LIKE '%1' OR a = 'x'\")")
    check.revision("uncheck", "op.drop_constraint('k', 't')", "raise RuntimeError('no way back')")
    check.revision(
        "backfill",
        [
            'op.add_column("t", sa.Column("level", sa.Integer))',
            "op.execute(\"UPDATE t SET level = CASE c WHEN 'low' THEN 1 ELSE NULL END\")",
            'op.alter_column("t", "level", nullable=False)',
        ],
    )
    check.revision("nulls", 'op.alter_column("t", "note", nullable=False)')
    check.revision("odd", create("odd", 'sa.CheckConstraint("id < 0")'), 'op.drop_table("odd")')
    check.revision("unfilled", 'op.add_column("odd", sa.Column("x", sa.Integer, nullable=False))')
    check.revision("roles", create("roles"), "pass")
    check.revision("seed", 'op.execute("INSERT INTO roles VALUES (1)")')

    run = check("--provider", "postgres", "--fail-on-new")

    assert run.failures == {}
    unchecked = "parse", "format", "check", "backfill", "unfilled"
    expected = [f"{name} not-checked" for name in (*unchecked, "env")]
    assert set(run.advice) == {*expected, "nulls over-nulls", "seed over-rows-ids"}
    assert {run.table[name][0] for name in (*unchecked, "(models)")} == {"not checked"}
    assert [run.table[name][0] for name in ("start", "cast", "uncheck")] == ["✓", *["up only"] * 2]
    assert run.exit == 1 and "since something was not checked" in run.output


def test_the_projects_listeners_a_starting_schema_and_its_own_rows(project, check):
    listener = """
        @sa.event.listens_for(engine, "connect")
        def enforce(connection, _):
            connection.execute("PRAGMA foreign_keys = ON")

        legacy = sa.MetaData()
        for one in legacy, metadata:
            sa.Table("users", one, sa.Column("id", sa.Integer, primary_key=True),
                     sa.Column("email", sa.Text))
        sa.Table("made_at_start_up", metadata, sa.Column("id", sa.Integer, primary_key=True))

        def rows(connection, migration):
            if migration == "parse":
                connection.execute(sa.text("UPDATE users SET email = 'no at sign'"))
    """
    settings = 'start = "app:legacy"', 'rows = "app:rows"', "create_all = true"
    check.alembic("[tool.storeproof.migrations]", *settings, app=listener, env="")
    env = project.path / "migrations/env.py"
    begin = """from sqlalchemy import event
@event.listens_for(engine, "begin")
def begin(connection):
    connection.exec_driver_sql("BEGIN")
with engine"""
    env.write_text(env.read_text().replace("with engine", begin))
    key = 'sa.Column("owner", sa.Integer, sa.ForeignKey("users.id", ondelete="CASCADE"))'
    check.revision("notes", create("notes", key), 'op.drop_table("notes")')
    check.revision("cascade", alter("users", 'alter_column("email", type_=sa.String(500))'))
    query = 'op.get_bind().scalars(sa.text("SELECT email FROM users"))'
    check.revision("parse", f'[one.split("@")[1] for one in {query}]')
    check.revision("left", create("left"), 'op.execute("DELETE FROM users")')
    check.revision("down", create("down"), 'op.drop_table("made_at_start_up")')

    run = check()

    assert set(run.failures) == {"parse over-rows", "left up-again"}
    assert {"cascade loses-data", "down down", "down missing-table"} <= set(run.advice)
    assert "cascade loses rows of `notes`" in run.output
    assert not (project.path / "real.db").exists()


def test_an_async_env_py_in_a_subfolder_and_a_model_of_a_view(project, check, postgres):
    project.env(STOREPROOF_POSTGRES=postgres)
    check.alembic("[tool.storeproof.provider.postgres]", 'async_driver = "asyncpg"')
    check.revision("first", create("t"), 'op.drop_table("t")')
    check.revision("second", 'op.add_column("t", sa.Column("a", sa.Integer, nullable=False))')
    check.revision("view", 'op.execute("CREATE VIEW v AS SELECT id FROM t")', top="import models")
    project.write(
        "api/models.py", "import sqlalchemy as sa", f'v = sa.Table("v", sa.MetaData(), {ID})'
    )
    project.write("api/alembic.ini", "[alembic]", "script_location = db", "prepend_sys_path = .")
    (project.path / "alembic.ini").unlink()
    (project.path / "migrations").rename(project.path / "api/db")
    project.write(
        "api/db/env.py",
        """
        import asyncio

        from alembic import context
        from sqlalchemy.ext.asyncio import create_async_engine

        from models import v

        def migrate(connection):
            context.configure(connection=connection, target_metadata=v.metadata)
            with context.begin_transaction():
                context.run_migrations()

        async def main():
            engine = create_async_engine(context.config.get_main_option("sqlalchemy.url"))
            async with engine.connect() as connection:
                await connection.run_sync(migrate)
            await engine.dispose()

        asyncio.run(main())
        """,
    )

    run = check("--provider", "postgres")

    assert run.failures == {"second over-rows": {"postgres"}}
    assert "api/db/versions/second.py:6" in run.output and "ALTER TABLE t ADD" in run.output
    assert run.table["first"] == ["✓"] and run.file["finished"]


def test_selecting_and_accepting(project, check):
    check.alembic(app=f'sa.Table("t", metadata, {ID})')
    check.revision("first", create("t"), 'op.drop_table("t")')
    check.revision("second", 'op.add_column("t", sa.Column("a", sa.Integer, nullable=False))')
    git = "git", "-c", "user.name=x", "-c", "user.email=x@example.org"
    for command in "init -q", "add .", "commit -qm start":
        subprocess.run([*git, *command.split()], cwd=project.path, check=True)
    check.revision("branch", create("u"), 'op.drop_table("u")', parent="first")

    since, named = check("--since", "HEAD"), check("sec")

    assert since.table["branch"] == ["✓"] and "second" not in since.table
    assert [kind.split()[1] for kind in since.failures] == ["several-heads"]
    assert (named.exit, list(named.failures)) == (1, ["second over-rows"])
    assert "(models)" not in named.table

    [finding] = named.file["findings"]
    project.write("storeproof-accepted.toml", f'{finding["id"]} = "released long ago"')
    accepted = check("second", "--only", finding["id"])

    assert (accepted.exit, accepted.table["second"]) == (0, ["accepted"])


def test_a_failure_when_empty_leaves_the_rest_unreached(check):
    check.alembic()
    check.revision("first", 'op.add_column("absent", sa.Column("a", sa.Integer))')
    check.revision("second", create("t"))

    run = check()

    assert (run.exit, list(run.failures)) == (1, ["first when-empty"])
    assert run.table["second"] == run.table["(models)"] == ["not reached"]
    assert "set `start` in [tool.storeproof.migrations]" in run.output


def test_what_cannot_be_checked_at_all_is_said_plainly(project, check):
    def stops(*texts):
        run = check()
        assert (run.exit, run.file["finished"]) == (1, False)
        assert [text for text in texts if text not in run.output] == []
        assert "Traceback" not in run.output

    project.configure()
    stops("no-migrations:", "has no alembic.ini")

    check.alembic()
    own = 'sa.create_engine("sqlite:///real.db").connect().exec_driver_sql("CREATE TABLE t (a)")'
    check.revision("first", own)
    stops("foreign-database:", "op.get_bind()")
    assert not (project.path / "real.db").exists()

    project.write("migrations/env.py", "import os", "import absent")
    project.env(STOREPROOF_POSTGRES="")
    stops("bad-migrations:", "migrations/env.py:2", "No module named 'absent'", "empty-variable")
