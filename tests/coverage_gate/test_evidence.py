import pytest

from storeproof.coverage_gate.evidence import weigh_evidence
from tests.coverage_gate.records import KEY, result

NEIGHBOUR = result(clause="B")
ON_POSTGRES = result(provider="postgres")


@pytest.mark.parametrize(
    ("fields", "others", "doubt"),
    [
        ({}, [], None),
        ({"evidence": "exempt"}, [], None),
        ({"evidence": "change"}, [], None),
        ({"evidence": "none"}, [], "no test of this cell reached its database"),
        ({"evidence": "none"}, [NEIGHBOUR], None),
        ({"evidence": "none"}, [result(clause="B", evidence="change")], None),
        ({"evidence": "none"}, [result("not_run", "B", evidence="exempt")], None),
        ({"evidence": "none"}, [NEIGHBOUR, ON_POSTGRES], "it sent statements on postgres"),
        ({"evidence": "none", "elsewhere": "dev"}, [NEIGHBOUR], "statements went to dev"),
        ({"silent": ("x",)}, [ON_POSTGRES], "it sent statements on postgres"),
        ({"silent": ("x",)}, [result(provider="postgres", silent=("x",))], None),
    ],
)
def test_a_pass_needs_evidence(fields, others, doubt):
    weighed = weigh_evidence([result(**fields), *others], [])[0]
    assert weighed.outcome == ("unproven" if doubt else "passed")
    assert (doubt or "") in weighed.reason


def test_an_unobserved_enrolment_needs_none():
    assert weigh_evidence([result(evidence="none")], [KEY])[0].outcome == "passed"


def test_a_failure_stays_a_failure():
    assert weigh_evidence([result("failed", evidence="none")], [])[0].outcome == "failed"
