"""PostgreSQL: what CREATE DATABASE leaves out when it copies a template."""

from storeproof.providers.sql.admin import AdminConnection
from storeproof.providers.sql.reset import NoCopy

DATABASE = "\0"
"""Stands for the database's name in a statement. No text on the server can hold it."""

_UNUSUAL = """
SELECT datconnlimit <> -1 OR datistemplate OR pg_get_userbyid(datdba) <> current_user
    OR EXISTS (SELECT FROM pg_shseclabel WHERE objoid = d.oid)
    OR EXISTS (SELECT FROM aclexplode(datacl) WHERE grantor <> datdba)
FROM pg_database d WHERE datname = %s
"""
_SETTINGS = """
SELECT CASE setrole WHEN 0 THEN 'DATABASE' ELSE 'ROLE ' || setrole::regrole || ' IN DATABASE' END,
    quote_literal(name), quote_ident(name), quote_literal(substr(setting, length(name) + 2))
FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase,
    unnest(setconfig) AS setting, split_part(setting, '=', 1) AS name
WHERE datname = %s
"""
_GRANTS = """
SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
    || CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END
FROM pg_database, aclexplode(datacl) WHERE datname = %s
"""


def database_properties(admin: AdminConnection, database: str) -> list[str]:
    """The statements that give another database this one's settings and grants."""
    if admin.value(_UNUSUAL, database):
        raise NoCopy("the schema changed the database's owner, label or connection limit")
    # FROM CURRENT takes a value as it is stored. A literal would turn a list into one item.
    statements = [
        f"SELECT set_config({text}, {value}, true); ALTER {of} {DATABASE} SET {name} FROM CURRENT"
        for of, text, name, value in admin.run(_SETTINGS, database)
    ]
    if grants := admin.run(_GRANTS, database):
        statements.append(f"REVOKE ALL ON DATABASE {DATABASE} FROM PUBLIC, CURRENT_USER")
    return statements + [f"GRANT {what} ON DATABASE {DATABASE} TO {whom}" for what, whom in grants]
