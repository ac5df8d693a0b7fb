"""PostgreSQL: which tables are plain, and what a write to each can reach."""

from collections import defaultdict

from storeproof.providers.locks import CLOCK, Catalog, Table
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
# Each default of a table's column: its own, or that of its domain, or of a domain below that one.
_DEFAULTS = """
WITH RECURSIVE types (relid, typid) AS (
    SELECT attrelid, atttypid FROM pg_attribute WHERE attrelid >= 16384 AND attnum > 0
    UNION SELECT relid, typbasetype FROM types JOIN pg_type t ON t.oid = typid WHERE typtype = 'd'
), defaults (relid, classid, objid, tree) AS (
    SELECT adrelid, tableoid, oid, adbin::text FROM pg_attrdef
    UNION ALL SELECT relid, t.tableoid, t.oid, typdefaultbin::text
    FROM types JOIN pg_type t ON t.oid = typid WHERE typdefaultbin IS NOT NULL
)"""
_LINKS = f"""{_DEFAULTS}
SELECT a.relname, b.relname, cascades FROM (
    SELECT confrelid, conrelid, confupdtype NOT IN ('a', 'r') OR confdeltype NOT IN ('a', 'r')
    FROM pg_constraint WHERE contype = 'f'
    UNION ALL SELECT refobjid, relid, false FROM defaults JOIN pg_depend USING (classid, objid)
    WHERE refclassid = 'pg_class'::regclass
    UNION ALL SELECT objid, refobjid, false FROM pg_depend JOIN pg_sequence ON seqrelid = objid
    WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype = 'i'
) AS link (parent, child, cascades)
JOIN pg_class a ON a.oid = parent JOIN pg_class b ON b.oid = child"""
# For each function in a default that may give another value each time, whether only the time does.
# A sequence is linked above, unless its name is worked out as the default runs.
_VARYING_DEFAULTS = f"""{_DEFAULTS}
SELECT relname, p.oid < {_FIRST_USER_OID} AND proname !~ 'val$'
FROM defaults d JOIN pg_class c ON c.oid = relid,
    regexp_matches(tree, ':funcid (\\d+)', 'g') AS called JOIN pg_proc p ON p.oid = called[1]::oid
WHERE (provolatile <> 'i' OR p.oid >= {_FIRST_USER_OID}) AND proname !~ '^(random|gen_random_uuid)$'
    AND (proname <> 'nextval' OR NOT EXISTS (
        SELECT FROM pg_depend s JOIN pg_sequence ON seqrelid = refobjid
        WHERE (s.classid, s.objid) = (d.classid, d.objid)))
UNION ALL SELECT relname, true FROM defaults JOIN pg_class c ON c.oid = relid
WHERE tree ~ 'SQLVALUEFUNCTION'"""


def read_catalog(admin: AdminConnection) -> Catalog:
    names = [(name.lower(), is_plain) for name, is_plain in admin.run(_NAMES)]
    opaque = {name for name, is_plain in names if not is_plain}
    timed: set[str] = set()
    for name, is_only_time in admin.run(_VARYING_DEFAULTS):
        (timed if is_only_time else opaque).add(name.lower())
    linked: dict[str, set[str]] = defaultdict(set)
    cascades: dict[str, set[str]] = defaultdict(set)
    for parent, child, is_cascade in admin.run(_LINKS):
        parent, child = parent.lower(), child.lower()
        linked[parent].add(child)
        linked[child].add(parent)
        if is_cascade:
            cascades[parent].add(child)
    plain = {name for name, _ in names} - opaque
    tables = {name: Table(_reached(name, linked), _reached(name, cascades)) for name in plain}
    for name in timed & tables.keys():
        tables[name] = tables[name]._replace(locks=tables[name].locks | CLOCK)
    opaque |= {name for name, table in tables.items() if table.changes & opaque}
    return Catalog(tables, opaque, hides_uncommitted=True)


def _reached(start: str, links: dict[str, set[str]]) -> frozenset[str]:
    found, new = set[str](), {start}
    while new:
        found |= new
        new = {other for name in new for other in links[name]} - found
    return frozenset(found)
