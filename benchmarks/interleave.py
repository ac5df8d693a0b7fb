"""Measures `interleave` and `crash` on SQLite and on each server whose variable is set.

    python benchmarks/interleave.py speed
    python benchmarks/interleave.py reduction
    python benchmarks/interleave.py reliability [RUNS]

`reliability` keeps every core busy meanwhile. Each exits 1 if it misses a target.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

ACCOUNTS = Path(__file__).parents[1] / "tests" / "hazards" / "scenarios" / "accounts.py"
SERVERS = [n for n in ("postgres", "mariadb", "mysql") if os.environ.get(f"STOREPROOF_{n.upper()}")]
PROVIDERS = ["sqlite", *SERVERS]
ORDERS_A_SECOND = 30
SECONDS_TO_FIND = 1
FEWER_ORDERS = 5

CONFTEST = """
import json, time, pytest

seen = []

def pytest_runtest_logreport(report):
    if report.when == "call" and hasattr(report, "storeproof"):
        seen.append({**report.storeproof, "test": report.nodeid.partition("::")[2]})

@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    began = time.perf_counter()
    result = yield
    seen[-1]["seconds"] = time.perf_counter() - began
    return result

def pytest_sessionfinish():
    with open("seen.json", "w") as file:
        json.dump(seen, file)
"""
TESTS = """
import pytest
from accounts import *

pytestmark = [on(*{providers}), pytest.mark.parametrize("run", range({runs}))]

def add_after_reading(db):
    send(db.engine, read(1), bump(1))

def test_warm_up(provider_db, race, run):
    race(add, add, add)

def test_lost_update(provider_db, interleave, run):
    interleave(add_carelessly, add_carelessly)
    assert balances(provider_db)[0] == 2

def test_lost_update_corrected(provider_db, interleave, run):
    interleave(add_after_reading, add_after_reading)
    assert balances(provider_db)[0] == 2

def test_half_done_write(provider_db, crash, run):
    crash(move_in_two_commits)
    assert sum(balances(provider_db)) == 0

def test_half_done_write_corrected(provider_db, crash, run):
    crash(move)
    assert sum(balances(provider_db)) == 0
"""
ORM_TESTS = """
import pytest
from sqlalchemy import Column, ForeignKey, Integer, func, select
from sqlalchemy.orm import Session, declarative_base, relationship

Base = declarative_base()
pytestmark = [
    pytest.mark.storeproof(schema=Base.metadata, providers={providers}),
    pytest.mark.parametrize("run", range({runs})),
]

class Customer(Base):
    __tablename__ = "customer"
    id = Column(Integer, primary_key=True)
    basket = relationship("Line")

class Product(Base):
    __tablename__ = "product"
    id, price = Column(Integer, primary_key=True), Column(Integer)

class Line(Base):
    __tablename__ = "line"
    id = Column(Integer, primary_key=True)
    customer_id, product_id = Column(ForeignKey("customer.id")), Column(ForeignKey("product.id"))
    product = relationship(Product)

class Invoice(Base):
    __tablename__ = "invoice"
    id, total = Column(Integer, primary_key=True), Column(Integer)
    customer_id = Column(ForeignKey("customer.id"))

def check_out(db):
    with Session(db.engine) as session:
        total = sum(line.product.price for line in session.get(Customer, 1).basket)
        session.get(Customer, 1, with_for_update=True)
        session.add(Invoice(customer_id=1, total=total))
        session.commit()
        return [line.product.price for line in session.get(Customer, 1).basket]

def search(db, interleave, reduce):
    with Session(db.engine) as session, session.begin():
        session.add(Customer(id=1, basket=[Line(product=Product(price=1)) for _ in range(6)]))
    assert all(attempt.ok for attempt in interleave(check_out, check_out, reduce=reduce))
    with Session(db.engine) as session:
        assert session.scalar(select(func.sum(Invoice.total))) == 12

def test_reduced(provider_db, interleave, run):
    search(provider_db, interleave, True)

def test_whole(provider_db, interleave, run):
    search(provider_db, interleave, False)
"""


def measure(runs, tests=TESTS):
    """For each test and provider, what each run reported. Times include set-up and the reset."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copy(ACCOUNTS, folder)
        (folder / "conftest.py").write_text(CONFTEST)
        (folder / "test_it.py").write_text(tests.format(providers=PROVIDERS, runs=runs))
        command = [sys.executable, "-m", "pytest", "-q", "--tb=line"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        seen = json.loads((folder / "seen.json").read_text())
    if len(seen) != tests.count("def test_") * runs * len(PROVIDERS):
        sys.exit(done.stdout + done.stderr)
    return lambda test, provider: [s for s in seen if s["test"].startswith(f"{test}[{provider}-")]


def median(values):
    return sorted(values)[len(values) // 2]


def speed():
    runs_of, met = measure(5), True
    for provider in PROVIDERS:
        searches = runs_of("test_lost_update_corrected", provider)
        rate = median([one["orders"] / one["seconds"] for one in searches])
        whole = median([one["seconds"] for one in searches])
        found = median([one["seconds"] for one in runs_of("test_lost_update", provider)])
        print(
            f"{provider}: {rate:.0f} orders a second; a lost update is found in {found:.2f} s; "
            f"its correction passes {searches[0]['orders']} orders in {whole:.2f} s"
        )
        met &= provider != "postgres" or (rate >= ORDERS_A_SECOND and found <= SECONDS_TO_FIND)
    return met


def reduction():
    """Two check-outs of one basket, which the ORM loads lazily."""
    runs_of, met = measure(1, ORM_TESTS), True
    for provider in PROVIDERS:
        [reduced], [whole] = runs_of("test_reduced", provider), runs_of("test_whole", provider)
        print(
            f"{provider}: {reduced['orders']} orders in {reduced['seconds']:.1f} s with the "
            f"reduction; {whole['orders']} in {whole['seconds']:.1f} s without"
        )
        met &= reduced["outcome"] == whole["outcome"] == "passed"
        met &= provider != "postgres" or whole["orders"] >= FEWER_ORDERS * reduced["orders"]
    return met


def reliability(runs="50"):
    spin = [sys.executable, "-c", "while True: pass"]
    load = [subprocess.Popen(spin) for _ in range(os.cpu_count() or 1)]
    try:
        runs_of, met = measure(int(runs)), True
    finally:
        for process in load:
            process.kill()
            process.wait()
    for provider in PROVIDERS:
        for fault in ("lost_update", "half_done_write"):
            faulty = runs_of(f"test_{fault}", provider)
            corrected = runs_of(f"test_{fault}_corrected", provider)
            caught = sum(one.get("reason", "").startswith("AssertionError") for one in faulty)
            passed = sum(one["outcome"] == "passed" for one in corrected)
            orders = dict(Counter(one.get("orders") for one in corrected))
            print(
                f"{provider}, {fault}: caught {caught} of {runs}; corrected, passed {passed} of "
                f"{runs}; runs by number of orders: {orders}"
            )
            met &= caught == passed == int(runs)
    return met


if __name__ == "__main__":
    parts = {"speed": speed, "reduction": reduction, "reliability": reliability}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    sys.exit(0 if parts[sys.argv[1]](*sys.argv[2:]) else 1)
