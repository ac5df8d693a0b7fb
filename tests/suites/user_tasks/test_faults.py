from pathlib import Path

from tests.support.faults import assert_caught, each_plant


# Three of the sixteen are planted in two ways.
@each_plant(Path(__file__).with_name("planted.py"), count=19)
def test_the_planted_fault_is_caught(request, plant):
    assert_caught(request, plant)
