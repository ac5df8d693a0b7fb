"""What the reset cannot read, it does not take for clean."""

from contextlib import closing

import pytest

from storeproof.providers.lifecycle.namespace_cache import NamespaceCache
from tests.providers.backends import backend, execute, new_name
from tests.providers.reset.shop import commit

HIDDEN = {
    "table": (
        "CREATE TABLE t (n int)",
        "INSERT INTO t VALUES (1) RETURNING (SELECT count(*) FROM t)",
    ),
    "sequence": ("CREATE SEQUENCE s MINVALUE 0", "SELECT nextval('s')"),
}


@pytest.mark.parametrize("hidden", HIDDEN)
@pytest.mark.parametrize("table", [{}, {"disposable": True}], ids=["apart", "disposable"])
def test_what_only_set_role_reaches_is_reset(table, hidden):
    create, write = HIDDEN[hidden]
    with backend("postgres", **table) as login:
        owner = f"{login.login}_owner"
        execute(
            login.admin,
            f"ALTER ROLE {login.login} NOINHERIT",
            f"CREATE ROLE {owner} ROLE {login.login}",
            f"GRANT ALL ON SCHEMA public TO {owner}",
        )

        def schema(db):
            grant = f"SET LOCAL ROLE pg_database_owner; GRANT ALL ON SCHEMA public TO {owner}"
            commit(db.engine, *([] if table else [grant]), f"SET LOCAL ROLE {owner}", create)

        try:
            with closing(NamespaceCache(login.provider(), new_name)) as pool:
                for _ in range(2):
                    engine = pool.take(schema).engine
                    assert commit(engine, f"SET LOCAL ROLE {owner}", write) == [(0,)]
                    pool.reset(schema)
        finally:
            execute(login.admin, f"DROP OWNED BY {owner}", f"DROP ROLE {owner}")
