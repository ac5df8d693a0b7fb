"""PostgreSQL: which tables are plain, and what a write to each can reach."""

from collections import defaultdict

from storeproof.providers.catalog import Catalog, Table
from storeproof.providers.sql.admin import AdminConnection

_FIRST_USER_OID = 16384
# A default, constraint, index or domain that calls a user's function depends on it in pg_depend.
_CALLS = f"""SELECT objid FROM pg_depend WHERE refobjid >= {_FIRST_USER_OID}
    AND refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass)"""
_NAMES = f"""
WITH calls AS ({_CALLS})
SELECT relname, relkind = 'r' AND c.oid >= {_FIRST_USER_OID}
    AND NOT (relhasrules OR relrowsecurity OR relhassubclass)
    AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid)
    AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal)
    AND NOT EXISTS (SELECT FROM pg_attrdef WHERE adrelid = c.oid AND oid IN (TABLE calls))
    AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indexrelid IN (TABLE calls))
    AND NOT EXISTS (SELECT FROM pg_constraint
        WHERE (conrelid = c.oid OR contypid <> 0) AND oid IN (TABLE calls))
FROM pg_class c WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S')
    AND relnamespace <> 'information_schema'::regnamespace
UNION ALL SELECT proname, false FROM pg_proc WHERE oid >= {_FIRST_USER_OID}
    OR (provolatile = 'v' AND proname !~ '^(random|gen_random_uuid|clock_timestamp|system)$')
UNION ALL SELECT 'information_schema', false"""
_LINKS = """
SELECT a.relname, b.relname, cascades FROM (
    SELECT confrelid, conrelid, confupdtype NOT IN ('a', 'r') OR confdeltype NOT IN ('a', 'r')
    FROM pg_constraint WHERE contype = 'f'
    UNION ALL SELECT refobjid, adrelid, false FROM pg_attrdef d JOIN pg_depend ON objid = d.oid
    WHERE classid = 'pg_attrdef'::regclass AND refclassid = 'pg_class'::regclass
) AS link (parent, child, cascades)
JOIN pg_class a ON a.oid = parent JOIN pg_class b ON b.oid = child"""


def read_catalog(admin: AdminConnection) -> Catalog:
    names = [(name.lower(), is_plain) for name, is_plain in admin.run(_NAMES)]
    opaque = {name for name, is_plain in names if not is_plain}
    linked: dict[str, set[str]] = defaultdict(set)
    cascades: dict[str, set[str]] = defaultdict(set)
    for parent, child, is_cascade in admin.run(_LINKS):
        parent, child = parent.lower(), child.lower()
        linked[parent].add(child)
        linked[child].add(parent)
        cascades[parent].update([child] * is_cascade)
    plain = {name for name, _ in names} - opaque
    tables = {name: Table(_reached(name, linked), _reached(name, cascades)) for name in plain}
    opaque |= {name for name, table in tables.items() if table.changes & opaque}
    return Catalog(tables, opaque, hides_uncommitted=True)


def _reached(start: str, links: dict[str, set[str]]) -> frozenset[str]:
    found, new = set[str](), {start}
    while new:
        found |= new
        new = {other for name in new for other in links[name]} - found
    return frozenset(found)
