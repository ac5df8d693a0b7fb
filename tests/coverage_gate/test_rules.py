from random import Random

import pytest
from msgspec.structs import replace

from storeproof.coverage_gate.baseline import pin
from storeproof.coverage_gate.record import BEST_FIRST, Agreed, Implementation, ProviderState
from storeproof.coverage_gate.rules import judge
from storeproof.problems import problem
from tests.coverage_gate.records import PROVIDERS, codes, record, result

PROBLEM = problem("some-code", "Cause.", "Cure.")
READY = ProviderState("sqlite", "ready")
STORE = Implementation("app.Store", "app.Contract", "Suite")
GREEN, STRICT, ALWAYS = ("pass", "pass"), ("fail", "partial"), ("fail", "fail")
"""The verdicts of a strict run and of a local one."""


def agreeing(provider, digest):
    return result(clause="B", provider=provider, agreed={"": Agreed(digest, digest)})


@pytest.mark.parametrize(
    ("others", "fields", "verdicts", "expected"),
    [
        ([], {}, GREEN, []),
        ([result("unsupported", "B")], {}, GREEN, []),
        ([result("known_failure", "B")], {}, GREEN, []),
        ([result("no_database", "B")], {}, GREEN, []),
        ([result("out_of_scope", "B")], {}, GREEN, []),
        ([result("unavailable", provider="postgres")], {}, GREEN, []),
        ([result("failed", "B")], {}, ALWAYS, ["clause-failed"]),
        ([result("not_run", "B")], {}, STRICT, ["not-run"]),
        ([result(provider="postgres", evidence="none")], {}, STRICT, ["unproven"]),
        ([], {"errors": [PROBLEM]}, ALWAYS, ["some-code"]),
        ([], {"omissions": [PROBLEM]}, STRICT, ["some-code"]),
        ([], {"uncollected": {"test_b.py": "skipped"}}, STRICT, ["not-run"]),
        ([], {"implementations": [STORE]}, STRICT, ["not-enrolled"]),
        (
            [],
            {"require": ["postgres"], "providers": [READY, ProviderState("postgres", "unset")]},
            STRICT,
            ["provider-not-covered"],
        ),
        (
            [],
            {"providers": [READY, ProviderState("postgres", "ready", variable_set=True)]},
            STRICT,
            ["provider-not-covered"],
        ),
        ([agreeing("sqlite", "1"), agreeing("postgres", "1")], {}, GREEN, []),
        ([agreeing("sqlite", "1"), agreeing("postgres", "2")], {}, ALWAYS, ["disagreement"]),
        (
            [agreeing("sqlite", "1"), result("passed", "B", "postgres")],
            {},
            ALWAYS,
            ["disagreement"],
        ),
    ],
)
def test_the_verdict_in_each_mode(others, fields, verdicts, expected):
    strict, local, shard = (
        judge(record(result(), *others, mode=mode, **fields))
        for mode in ("strict", "local", "shard")
    )
    assert (strict.verdict, local.verdict) == verdicts
    assert shard.verdict == ("fail" if verdicts == ALWAYS else "partial")
    assert codes(strict) == codes(local) == expected


@pytest.mark.parametrize(
    "results",
    [[], *([result(outcome)] for outcome in ("no_database", "unsupported", "known_failure"))],
)
def test_a_run_in_which_nothing_passed_is_red(results):
    judged = judge(record(*results))
    assert (judged.verdict, codes(judged)) == ("fail", ["nothing-ran"])


@pytest.mark.parametrize("seed", range(20))
def test_a_worse_outcome_never_improves_the_verdict(seed):
    """Without a baseline: a gap that it accepts may rank below another that it does not."""
    random, rank = Random(seed), ["pass", "partial", "fail"].index
    for _ in range(25):
        results = [
            result(
                random.choice([*BEST_FIRST, *["passed"] * 12]),
                clause,
                provider,
                evidence=random.choice(["statement"] * 6 + ["change"]),
            )
            for clause in "AB"
            for provider in PROVIDERS
        ]
        fields = {"mode": random.choice(["strict", "local", "shard"]), "require": PROVIDERS[1:]}
        before = rank(judge(record(*results, **fields)).verdict)
        for index, one in enumerate(results):
            for outcome in BEST_FIRST[BEST_FIRST.index(one.outcome) + 1 :]:
                worse = [*results[:index], replace(one, outcome=outcome), *results[index + 1 :]]
                assert rank(judge(record(*worse, **fields)).verdict) >= before, (results, worse)


@pytest.mark.parametrize("outcome", BEST_FIRST[1:])
def test_any_outcome_below_an_accepted_pass_is_red(outcome):
    baseline = pin(record(result(), result(provider="postgres")))
    now = record(result(), result(outcome, provider="postgres"))
    assert judge(now, baseline).verdict == "fail"
