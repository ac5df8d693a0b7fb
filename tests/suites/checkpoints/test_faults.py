import re
from pathlib import Path

from storeproof.declarations.suite import DEFINED, label_of
from storeproof.suites.checkpoints import CheckpointSuite
from tests.support.faults import assert_caught, each_plant

PLANTED = Path(__file__).with_name("planted.py")


@each_plant(PLANTED, count=55)
def test_the_planted_fault_is_caught(request, plant):
    assert_caught(request, plant)


def test_each_clause_has_a_planted_fault():
    clauses = {label_of(test).id for test in DEFINED[CheckpointSuite].values()}
    planted = " ".join(re.findall(r'^plant\(\s*"([^"]+)"', PLANTED.read_text(), re.MULTILINE))

    assert len(clauses) == 52
    assert {f"CKPT-{id}" for id in planted.split()} == clauses
