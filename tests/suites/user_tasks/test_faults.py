from pathlib import Path

from tests.support.faults import assert_caught, each_plant


@each_plant(Path(__file__).with_name("planted.py"), count=21)
def test_the_planted_fault_is_caught(request, plant):
    assert_caught(request, plant)
