from pathlib import Path

from storeproof.declarations.suite import DEFINED, label_of
from storeproof.suites.jobs import JobSuite

TOPICS = {
    "ENQ": 12,
    "CLAIM": 12,
    "QUEUE": 13,
    "OUT": 13,
    "BATCH": 7,
    "BEAT": 6,
    "EXP": 8,
    "CANCEL": 7,
    "DEP": 14,
    "TAG": 4,
    "SCHED": 5,
    "MINT": 7,
    "READ": 7,
    "PURGE": 7,
    "LOG": 9,
    "FEED": 10,
    "TX": 6,
}
CORE = {f"JOB-{topic}-{n:02}" for topic, last in TOPICS.items() for n in range(1, last + 1)}
CLAUSES = CORE | {"JOB-MODEL-01", "JOB-PROC-01", "JOB-QUEUE-10-ORDERS", "JOB-READ-05-FAR"}
OPTIONAL = {
    "tx": "TX-01 TX-02 TX-03 TX-04 TX-05",
    "atomic": "BATCH-06 BATCH-07",
    "feed": " ".join(f"FEED-{n:02}" for n in range(1, 11)),
    "crash": "ENQ-12 CLAIM-11 OUT-12 BATCH-07 EXP-08 CANCEL-07 MINT-07",
    "interleave": "CLAIM-12 QUEUE-12 QUEUE-13 OUT-13 BEAT-06 CANCEL-06 DEP-12 DEP-13 TAG-04 "
    "FEED-10 QUEUE-10-ORDERS",
    "raw": "PURGE-07",
    "processes": "PROC-01",
}
NEEDS = {
    id: frozenset(name for name, ids in OPTIONAL.items() if id.removeprefix("JOB-") in ids.split())
    for id in CLAUSES
}


def test_the_suite_holds_exactly_these_clauses_with_these_needs():
    labels = [label_of(test) for test in DEFINED[JobSuite].values()]

    assert len(CORE) == 147
    assert {(label.id, frozenset(label.needs)) for label in labels} == set(NEEDS.items())


def test_no_clause_hides_another_by_having_its_name():
    names = [name for base in JobSuite.__mro__ for name in vars(base) if name.startswith("test_")]

    assert sorted(names) == sorted(DEFINED[JobSuite])


def test_a_minimal_store_passes_the_spine_and_shows_the_rest_as_unsupported(project):
    project.write("test_minimal.py", Path(__file__).with_name("minimal.py").read_text())

    run = project.pytest("--storeproof-gate=strict")

    assert (run.exit, run.verdict) == (0, "pass"), run.output
    assert {result["clause"]: result["outcome"] for result in run.results()} == {
        id: "unsupported" if needs else "passed" for id, needs in NEEDS.items()
    }
