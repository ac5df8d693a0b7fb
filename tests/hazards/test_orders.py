from itertools import groupby, permutations

import pytest

from storeproof.hazards.interleave.orders import Diverged, Orders, Turn


def play(lengths, planned):
    """Actors that never wait, with this many turns each."""
    left, turns = list(lengths), []
    while any(left):
        last = turns[-1].chosen if turns and left[turns[-1].chosen] else None
        costs = {actor: int(last not in (None, actor)) for actor, n in enumerate(left) if n}
        chosen = planned.pop(0) if planned else min(costs, key=costs.get)
        left[chosen] -= 1
        turns.append(Turn(costs, chosen))
    return turns


def preemptions(order):
    return len(list(groupby(order))) - len(set(order))


@pytest.mark.parametrize("lengths", [(1, 1), (3, 3), (5, 2), (2, 3, 2)])
@pytest.mark.parametrize("bound", [0, 1, 2, None])
def test_each_order_within_the_bound_is_tried_once_and_simplest_first(lengths, bound):
    orders, tried = Orders(bound), []
    while orders.more:
        turns = play(lengths, orders.next())
        orders.record(turns)
        tried.append(tuple(turn.chosen for turn in turns))

    every = set(permutations([actor for actor, n in enumerate(lengths) for _ in range(n)]))
    within = {order for order in every if bound is None or preemptions(order) <= bound}
    assert sorted(tried) == sorted(within)
    assert tried == sorted(tried, key=preemptions)
    assert orders.exhaustive == (within == every)


def test_the_same_choices_must_lead_to_the_same_place():
    orders = Orders(None)
    orders.next()
    orders.record([Turn({0: 0, 1: 0}, 0, "reads")])
    orders.next()

    with pytest.raises(Diverged):
        orders.record([Turn({0: 0, 1: 0}, 1, "writes")])


def test_a_server_may_settle_a_wait_either_way_at_the_cost_of_exhaustiveness():
    orders = Orders(None)
    orders.next()
    orders.record([Turn({0: 0, 1: 0}, 0, "both go on", after_wait=True)])
    orders.next()

    orders.record([Turn({0: 0}, 0, "one was the victim")])

    assert not orders.more
    assert not orders.exhaustive
