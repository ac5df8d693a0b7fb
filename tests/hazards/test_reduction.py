"""The reduction loses no outcome. Set STOREPROOF_TEST_PROGRAMS for a longer run on databases."""

from random import Random

import pytest

from storeproof.hazards.interleave.footprints import Footprint
from storeproof.hazards.interleave.orders import Orders, Turn
from tests.support.servers import ENVIRON, live

PROGRAMS = int(ENVIRON.get("STOREPROOF_TEST_PROGRAMS", "2"))


def play(programs, planned):
    """What an actor has read decides which variable it uses next."""
    memory, seen, turns = dict.fromkeys("wxyz", 0), [[] for _ in programs], []
    while left := [a for a, program in enumerate(programs) if len(seen[a]) < len(program)]:
        last = turns[-1].chosen if turns and turns[-1].chosen in left else None
        costs = {actor: int(last not in (None, actor)) for actor in left}
        actor = planned.pop(0) if planned else min(costs, key=costs.get)
        writes, names = programs[actor][len(seen[actor])]
        name = frozenset(names[sum(seen[actor]) % 2])
        [key] = name
        if writes:
            memory[key] = sum(seen[actor]) * 3 + actor + 1
        seen[actor].append(0 if writes else memory[key])
        touched = Footprint(locks=name, publishes=name) if writes else Footprint(reads=name)
        turns.append(Turn(costs, actor, footprint=touched))
    return turns, repr((seen, memory))


def outcomes(programs, bound, reduce):
    orders, found = Orders(bound, reduce), []
    while orders.more:
        turns, outcome = play(programs, orders.next())
        orders.record(turns)
        found.append(outcome)
    return found


@pytest.mark.parametrize(
    ("actors", "steps", "bound"), [(2, 6, 2), (2, 5, 3), (2, 4, None), (3, 3, 2)]
)
def test_in_a_model_of_memory(actors, steps, bound):
    saved = 0
    for dice in map(Random, range(25)):
        programs = [
            [(dice.random() < 0.35, dice.choices("wxyz", k=2)) for _ in range(steps)]
            for _ in range(actors)
        ]
        reduced, whole = outcomes(programs, bound, True), outcomes(programs, bound, False)
        assert set(reduced) == set(whole), programs
        saved += len(whole) - len(reduced)
    assert saved > 0


@pytest.mark.parametrize("provider", ["sqlite", "postgres"])
def test_on_a_database(project, scenarios, provider):
    scenarios("programs")
    project.env(PROGRAMS=str(PROGRAMS))
    if provider == "postgres":
        project.env(STOREPROOF_POSTGRES=live("STOREPROOF_POSTGRES"))

    run = project.pytest("--tb=short", "-k", provider)

    assert "clause-failed" not in run.codes, run.output
    saved = 0
    for seed in range(PROGRAMS):
        reduced, whole = (
            (project.path / f"{provider}-{seed}-{reduce}.txt").read_text().splitlines()
            for reduce in (True, False)
        )
        assert set(reduced) == set(whole), seed
        saved += len(whole) - len(reduced)
    assert saved > 0
