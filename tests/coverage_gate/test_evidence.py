import pytest

from storeproof.coverage_gate import weighing
from tests.coverage_gate.records import case, record, result

NEIGHBOUR = result(clause="B")
CHANGED = result(clause="B", evidence="change")
ON_POSTGRES = result(provider="postgres")


def weigh(*results, **enrolment):
    return weighing.weigh(record(*results, enrolment=enrolment))[0]


@pytest.mark.parametrize(
    ("fields", "others", "doubt"),
    [
        ({}, [], None),
        ({"evidence": "exempt"}, [], None),
        ({"evidence": "change"}, [], None),
        ({"evidence": "none"}, [], "no test of this cell reached its database"),
        ({"evidence": "none"}, [NEIGHBOUR], None),
        ({"evidence": "none"}, [result(clause="B", evidence="change")], None),
        ({"evidence": "none"}, [result("not_run", "B", evidence="exempt")], "no test of this cell"),
        ({"evidence": "none"}, [NEIGHBOUR, ON_POSTGRES], "it sent statements on postgres"),
        ({"evidence": "none", "elsewhere": "dev"}, [NEIGHBOUR], "statements went to dev"),
        ({"evidence": "none"}, [CHANGED, ON_POSTGRES], None),
        ({"evidence": "none", "elsewhere": "dev"}, [CHANGED], "did not reach its own database"),
        *(
            (
                {"evidence": "none"},
                [CHANGED, ON_POSTGRES, result(gap, "C", evidence="exempt")],
                "sent",
            )
            for gap in ("not_run", "out_of_scope")
        ),
        *(
            ({"evidence": "none"}, [NEIGHBOUR, result(outcome, provider="postgres")], "it sent")
            for outcome in ("failed", "known_failure")
        ),
        ({"silent": ("x",)}, [case("A[x]", "postgres")], "it sent statements on postgres"),
        ({"silent": ("x",)}, [case("A[y]", "postgres")], None),
        ({"silent": ("x",)}, [ON_POSTGRES], "it sent statements on postgres"),
        ({"silent": ("x",)}, [result(provider="postgres", silent=("x",))], None),
    ],
)
def test_a_pass_needs_evidence(fields, others, doubt):
    weighed = weigh(result(**fields), *others)
    assert weighed.outcome == ("unproven" if doubt else "passed")
    assert (doubt or "") in weighed.reason


def test_an_unobserved_enrolment_needs_none():
    assert weigh(result(evidence="none"), unobserved="why").outcome == "passed"


def test_a_failure_stays_a_failure():
    assert weigh(result("failed", evidence="none")).outcome == "failed"


@pytest.mark.parametrize("outcome", ["passed", "no_database"])
@pytest.mark.parametrize(
    ("fields", "others", "expected"),
    [
        ({}, [], "no_database"),
        ({}, [NEIGHBOUR], "no_database"),
        ({}, [result(provider="postgres", evidence="none")], "no_database"),
        ({}, [ON_POSTGRES], "unproven"),
        ({}, [result(provider="postgres", evidence="change")], "unproven"),
        ({"elsewhere": "sqlite://"}, [NEIGHBOUR], "unproven"),
    ],
)
def test_a_plain_test_that_used_no_database(outcome, fields, others, expected):
    """A job that had one provider may have called it `no_database` already."""
    weighed = weigh(result(outcome, evidence="none", **fields), *others, plain=True)
    assert weighed.outcome == expected


@pytest.mark.parametrize(("silent", "outcome"), [((), "unproven"), (("x",), "no_database")])
def test_a_case_beside_a_whole_clause_of_format_1(silent, outcome):
    old = result(provider="postgres", silent=silent)

    assert weigh(case("A[x]", evidence="none"), old, plain=True).outcome == outcome


def test_a_case_is_compared_with_the_same_case_in_whatever_order_they_ran():
    here = [case("A[x]", evidence="none"), case("A[y]")]
    there = [case("A[y]", "postgres"), case("A[x]", "postgres", evidence="none")]

    assert weigh(*here, *there, plain=True).outcome == "no_database"
