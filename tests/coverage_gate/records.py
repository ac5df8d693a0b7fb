"""Small records, for tables of known answers."""

from storeproof.coverage_gate.record import Clause, Enrolment, Key, ProviderState, Record, Result

KEY = Key("Suite", "TestSql", "test_a.py")
PROVIDERS = ["sqlite", "postgres"]
EXISTING = {"plain": True, "existing": True}


def result(outcome="passed", clause="A", provider="sqlite", key=KEY, reason="", **fields):
    fields = {"cases": 1, "evidence": "statement"} | fields
    return Result(key.suite, key.enrolment, clause, provider, outcome, reason, key.module, **fields)


def case(name, provider="sqlite", outcome="passed", **fields):
    """A result of record format 2, where `result` gives one of format 1."""
    function, _, label = name.removesuffix("]").partition("[")
    key = fields.get("key", KEY)
    names = {"test": f"{key.module}::{name}", "function": function, "case": label}
    return result(outcome, function, provider, **names | fields)


def everywhere(*names):
    return [case(name, provider) for name in names for provider in PROVIDERS]


def skipped(name, skip, provider="postgres", **fields):
    return case(name, provider, "unsupported", skip=skip, evidence="exempt", reason="no", **fields)


def record(*results, mode="strict", enrolment=None, **fields):
    """Expects exactly these results. `enrolment` has fields for each of its enrolments."""
    names = list(dict.fromkeys(one.provider for one in results))
    enrolments = [
        Enrolment(
            *key,
            list(dict.fromkeys(one.provider for one in results if one.key == key)),
            {one.clause: Clause("code", data="") for one in results if one.key == key},
            **enrolment or {},
        )
        for key in dict.fromkeys(one.key for one in results)
    ]
    usual = {
        "providers": [ProviderState(name, "ready") for name in names],
        "enrolments": enrolments,
    }
    return Record(verdict="partial", mode=mode, results=list(results), **usual | fields)


def codes(judged):
    return sorted({problem.code for problem in judged.problems})
