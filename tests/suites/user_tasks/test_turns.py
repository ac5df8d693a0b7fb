from functools import partial
from itertools import permutations

import pytest

from storeproof import Settings
from storeproof.hazards import Race
from storeproof.hazards.actor.environment import Environment
from storeproof.providers.api.namespace import Namespace
from storeproof.providers.backends.memory import Memory
from storeproof.suites.kit.clock import Clock
from storeproof.suites.user_tasks import InvitationService, TaskManager, TaskStores
from storeproof.suites.user_tasks.services.clauses.office import Office, in_every_order


@pytest.fixture
def play():
    """Runs A's three calls and B's two in every order, and gives each order to `check`."""
    calls = []
    stores = TaskStores(calls, [], [])
    office = Office(stores, Clock(), (TaskManager, InvitationService))

    race = Race(
        Environment(Namespace(Memory(Settings("memory")), ""), lambda count: [stores] * count)
    )

    def calling(letters, own):
        for letter in letters:
            own.stores.repository.append(letter)

    def scenario(check, own, run):
        calls.clear()
        run(partial(calling, "AAA"), partial(calling, "BB"))
        check("".join(calls))

    return lambda check: in_every_order(office, race, partial(scenario, check))


def test_each_order_of_the_calls_is_played_once(play):
    played = []
    play(played.append)

    assert sorted(played) == sorted({"".join(order) for order in permutations("AAABB")})


def test_a_failure_names_its_order(play):
    def check(order):
        assert order != "ABABA"

    with pytest.raises(AssertionError) as caught:
        play(check)

    calls = "A.append, B.append, A.append, B.append, A.append"
    assert caught.value.__notes__ == [f"The order of the calls: {calls}"]
