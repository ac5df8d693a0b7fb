"""The search over orders, those with the fewest preemptions first. It runs nothing itself.

A *turn* is one choice of who takes the next step. A *preemption* is a turn that switches away from
an actor that could have gone on. The orders form a tree, with a node for each turn, that is learnt
by running them: `next` gives the path to the cheapest node that no run has reached, and `record`
adds every choice that was open along the way.

Take A and B, each of which reads a balance and then writes it:

    no preemption     Ar Aw Br Bw    Br Bw Ar Aw
    one               Ar Br Bw Aw    Br Ar Aw Bw    (both lose an update)
    two               Ar Br Aw Bw    Br Ar Bw Aw

The first run is `Ar Aw Br Bw`. It shows that B could have gone first, at no cost, and that B could
have followed `Ar`, at a cost of one. Those two nodes are queued, and are run in that order.

The reduction rests on one fact. If an actor is preempted after a turn that commutes with all that
the others do before it goes on, then to preempt it before that turn gives the same result, with no
more preemptions. In `Ar Br Aw Bw` the two reads commute, so it equals `Br Ar Aw Bw` and is skipped.
An order is only ever skipped for one that is also within the bound.
"""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

from storeproof.hazards.interleave.footprints import NOTHING, OPAQUE, Footprint

ALWAYS_TRIED = 1
"""Orders with so few preemptions are never skipped: they show Python's locks and shared memory."""


@dataclass(frozen=True)
class Turn:
    """One choice of who goes next."""

    costs: Mapping[int, int]
    """For each actor that could go, 1 if choosing it is a preemption and otherwise 0."""
    chosen: int
    shape: Hashable = None
    """What the actors were about to do. The same choices must lead to the same shape."""
    after_wait: bool = False
    """Someone had waited by then, and a server may settle the same waits in different ways."""
    footprint: Footprint = OPAQUE


@dataclass(eq=False)
class _Node:
    """The state after a turn of `actor`."""

    parent: "_Node | None" = None
    actor: int = -1
    cost: int = 0
    children: dict[int, "_Node"] = field(default_factory=dict)
    turn: Turn | None = None
    reached: bool = False
    footprint: Footprint = OPAQUE

    def allows(self, actor: int) -> bool:
        return self.turn is not None and actor in self.turn.costs


class Diverged(Exception):
    """The same choices led somewhere else, and no wait explains it."""

    def __init__(self, position: int) -> None:
        self.position = position


class Orders:
    def __init__(self, preemptions: int | None, reduce: bool = False) -> None:
        self.reduce = reduce
        """It may be turned off at any time, which brings back what was skipped."""
        self.is_bounded = False
        """Whether the bound has left an order out."""
        self.has_diverged = False
        self._bound = preemptions
        self._root = _Node()
        self._queue: list[tuple[float, int, _Node]] = [(0, 0, self._root)]
        self._skipped: list[_Node] = []
        self._has_news = False
        self._ages = count(1)
        self._touched: dict[int, Footprint] = defaultdict(Footprint)
        """By each actor, in any order so far."""

    @property
    def more(self) -> bool:
        while self._queue:
            rank, _, node = self._queue[0]
            if not node.reached and (rank > node.cost or not self._is_redundant(node)):
                return True
            heapq.heappop(self._queue)
            if not node.reached and node.cost > ALWAYS_TRIED:
                self._skipped.append(node)
            elif not node.reached:
                self._push(node, later=0.5)
        # Later orders may have shown more of what the actors touch.
        if self._has_news or not self.reduce:
            skipped, self._skipped, self._has_news = self._skipped, [], False
            for node in skipped:
                if not node.reached:
                    (self._skipped.append if self._is_redundant(node) else self._push)(node)
        return bool(self._queue)

    @property
    def exhaustive(self) -> bool:
        return not (self.more or self.is_bounded or self.has_diverged)

    def next(self) -> list[int]:
        """How an order that has not been tried begins. The rest is to have no preemption."""
        assert self.more
        return [node.actor for node in _path(heapq.heappop(self._queue)[2])]

    def record(self, turns: Sequence[Turn]) -> None:
        node, unsure, self._has_news = self._root, False, True
        for position, turn in enumerate(turns):
            unsure |= turn.after_wait or (node.turn is not None and node.turn.after_wait)
            if node.reached and (node.turn is None or node.turn.shape != turn.shape):
                self._diverge(position, unsure)
            node.reached, node.turn = True, node.turn or turn
            for actor, cost in turn.costs.items():
                if actor not in node.children:
                    child = _Node(node, actor, node.cost + cost)
                    if self._bound is None or child.cost <= self._bound or actor == turn.chosen:
                        self._push(node.children.setdefault(actor, child))
                    else:
                        self.is_bounded = True
            node = node.children[turn.chosen]
            node.footprint = turn.footprint | (node.footprint if node.reached else NOTHING)
            self._touched[turn.chosen] |= turn.footprint
        if node.turn is not None:
            self._diverge(len(turns), unsure or node.turn.after_wait)
        node.reached = True

    def _push(self, node: _Node, later: float = 0) -> None:
        heapq.heappush(self._queue, (node.cost + later, next(self._ages), node))

    def _diverge(self, position: int, explained: bool) -> None:
        if not explained:
            raise Diverged(position)
        self.has_diverged, self.reduce = True, False

    def _is_redundant(self, candidate: _Node) -> bool:
        if not self.reduce or candidate.parent is None:
            return False
        # For each actor that stands preempted, its last turn, while nothing has conflicted with it.
        movable: dict[int, Footprint] = {}
        for node in _path(candidate):
            before = node.parent
            assert before is not None
            if node.actor in movable:
                return True
            if before.actor != node.actor and before.allows(before.actor):
                movable[before.actor] = before.footprint
            movable = {a: one for a, one in movable.items() if one.commutes_with(node.footprint)}
        last = candidate.parent
        is_preemption = last.actor != candidate.actor and last.allows(last.actor)
        return is_preemption and self._commutes_with_what_follows(last, candidate.actor)

    def _commutes_with_what_follows(self, last: _Node, other: int) -> bool:
        if len(self._touched) > 2:
            others = (one for actor, one in self._touched.items() if actor != last.actor)
            return all(map(last.footprint.commutes_with, others))
        # With two actors, a preemption at an earlier turn has shown what the other one will do.
        node, passed = last, NOTHING
        while node.parent is not None and node.actor == last.actor:
            node, passed = node.parent, passed | node.footprint
            if other in node.children and node.children[other].reached:
                return passed.commutes_with(_alone(node, other))
        return False


def _path(node: _Node) -> list[_Node]:
    nodes = []
    while node.parent is not None:
        nodes.append(node)
        node = node.parent
    return nodes[::-1]


def _alone(node: _Node, actor: int) -> Footprint:
    """What the actor touches from there on, until it ends or waits."""
    touched = NOTHING
    while node.allows(actor):
        if actor not in node.children:
            return OPAQUE
        node = node.children[actor]
        touched |= node.footprint
    return touched
