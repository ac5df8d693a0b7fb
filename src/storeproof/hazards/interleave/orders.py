"""The search over orders, those with the fewest preemptions first. It runs nothing itself."""

import heapq
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count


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


@dataclass(eq=False)
class _Node:
    parent: "_Node | None" = None
    actor: int = -1
    children: dict[int, "_Node"] = field(default_factory=dict)
    turn: Turn | None = None
    reached: bool = False


class Diverged(Exception):
    """The same choices led somewhere else, and no wait explains it."""

    def __init__(self, position: int) -> None:
        self.position = position


class Orders:
    def __init__(self, preemptions: int | None) -> None:
        self._bound = preemptions
        self._root = _Node()
        self._queue: list[tuple[int, int, _Node]] = [(0, 0, self._root)]
        self._ages = count(1)
        self._left_out = False

    @property
    def more(self) -> bool:
        while self._queue and self._queue[0][2].reached:
            heapq.heappop(self._queue)
        return bool(self._queue)

    @property
    def exhaustive(self) -> bool:
        return not self.more and not self._left_out

    def next(self) -> list[int]:
        """How an order that has not been tried begins. The rest is to have no preemption."""
        assert self.more
        node = heapq.heappop(self._queue)[2]
        choices = []
        while node.parent is not None:
            choices.append(node.actor)
            node = node.parent
        return choices[::-1]

    def record(self, turns: Sequence[Turn]) -> None:
        node, spent, unsure = self._root, 0, False
        for position, turn in enumerate(turns):
            unsure |= turn.after_wait or (node.turn is not None and node.turn.after_wait)
            if node.reached and (node.turn is None or node.turn.shape != turn.shape):
                self._diverge(position, unsure)
            node.reached, node.turn = True, node.turn or turn
            for actor, cost in turn.costs.items():
                if actor not in node.children:
                    if self._bound is None or spent + cost <= self._bound or actor == turn.chosen:
                        child = node.children[actor] = _Node(node, actor)
                        heapq.heappush(self._queue, (spent + cost, next(self._ages), child))
                    else:
                        self._left_out = True
            node = node.children.setdefault(turn.chosen, _Node(node, turn.chosen))
            spent += turn.costs[turn.chosen]
        if node.turn is not None:
            self._diverge(len(turns), unsure or node.turn.after_wait)
        node.reached = True

    def _diverge(self, position: int, explained: bool) -> None:
        if not explained:
            raise Diverged(position)
        self._left_out = True
