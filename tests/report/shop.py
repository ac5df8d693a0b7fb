"""The record of a small shop's failed run, with one of each thing that a report must show."""

from storeproof.coverage_gate.record import Failure, Key, Rejection, Timeline, TimelineEvent
from storeproof.coverage_gate.rules import judge
from storeproof.findings.model import Finding
from tests.coverage_gate.records import EXISTING, case, everywhere, record

MARKUP = "</script><img src=x onerror=alert(1)><!-- {{ 7 * 7 }} `a` 100%\n::error::@you"
STOCK = Key("test_stock", "test_stock.py", "tests/test_stock.py")
REPORTS = Key("test_reports", "test_reports.py", "tests/test_reports.py")
LEASES = Key("LeaseSuite", "TestSql", "tests/test_leases.py")
REPLAY = "pytest 'tests/test_stock.py::test_two_buyers[a b]' --storeproof-replay=AABBBBAA"
READ, WRITE = "SELECT stock.n FROM stock", 'UPDATE "stock" SET n = ?'
RACE = Finding("1a2b3c4d", "lost-update", "shop.py", 26, "take", "lost update of `n`")
RACE.test, RACE.source, RACE.cure = "tests/test_stock.py::test_takes", "save(n - 1)", "Lock it."
RACE.replay = "storeproof races tests/test_stock.py::test_takes --storeproof-provider=postgres"


def step(actor, text, line, **fields):
    return TimelineEvent(actor, text, source=f"shop.py:{line}", is_conflict=True, **fields)


LOST_UPDATE = [
    *[TimelineEvent(0, "SELECT relname FROM pg_class", is_catalog=True)] * 30,
    step(0, READ, 25, result="(2,)"),
    step(1, READ, 25),
    step(1, WRITE, 26, values="(1,)"),
    step(1, "COMMIT", 24),
    step(0, WRITE, 26),
    TimelineEvent(0, MARKUP),
]


def refused(name, provider, error, statement):
    failure = Failure("shop.py:10", "add", "insert(name)", statement, error, replay="pytest it")
    return case(name, provider, "failed", key=STOCK, reason="DataError", failure=failure)


def failed_run(**fields):
    adds = [f"test_adds[{number}]" for number in range(40)]
    timeline = Timeline("Order 3, with 1 preemption", ["A", "B"], LOST_UPDATE, REPLAY)
    race = {"timeline": timeline, "failure": Failure("tests/test_stock.py:19"), "orders": 3}
    caught = Rejection("line", "views.py:7", "SELECT a, max(b) FROM t", "GroupingError: a", True)
    status = {"reason": "assert 500 == 200", "rejections": (caught,)}
    results = [
        *(refused(n, "sqlite", "no such column: a", "INSERT INTO stock VALUES (?)") for n in adds),
        *(refused(n, "postgres", f"{n} is too long", 'INSERT INTO "stock" (a)') for n in adds),
        *(case("test_takes", on, key=STOCK) for on in ("sqlite", "postgres")),
        case("test_two_buyers", key=STOCK, orders=9, limits=("it stopped at limit=9 orders",)),
        case("test_two_buyers", "postgres", "failed", key=STOCK, reason=MARKUP, **race),
        *(case(f"test_page[{n}]", key=REPORTS) for n in "ab"),
        *(case(f"test_page[{n}]", "postgres", "failed", key=REPORTS, **status) for n in "ab"),
        *(case(f"test_frees[{n}]", key=LEASES) for n in "ab"),
        case("test_frees[c]", outcome="failed", key=LEASES, reason="KeyError: c"),
        case("test_frees[d]", outcome="failed", key=LEASES, reason="ValueError: x"),
        case("test_races", outcome="unsupported", key=LEASES, reason="needs interleave"),
    ]
    fields = {"mode": "local", "project": "shop", "ended_at": "2026-03-01 14:05"} | fields
    made = record(*results, enrolment=EXISTING, **fields)
    made.enrolments[-1].plain = made.enrolments[-1].existing = False
    return judge(made)


def selection(**fields):
    """One test passed on a laptop, and the others were left out."""
    left_out = case("test_b", outcome="not_run", reason="deselected")
    fields = {"mode": "local", "uncollected": {"test_b.py": "not selected"}} | fields
    return judge(record(*everywhere("test_a"), left_out, enrolment=EXISTING, **fields))
