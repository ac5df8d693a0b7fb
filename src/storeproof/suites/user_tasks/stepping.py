"""Forced orders that suit any store."""

from collections.abc import Callable, Sequence

from storeproof.hazards import Actor, Attempt, Faulty, Interleave

Run = Callable[..., Sequence[Attempt]]
"""`race`, or what `in_steps` gives."""


def in_steps(interleave: Interleave, faulty: Faulty) -> Run:
    """`interleave`, with each actor's call made a step, so that it needs no capability.

    Where a store's statements are seen, or it calls `db.step`, the orders reach inside its calls.
    """

    def stepping(actor: Actor) -> Actor:
        return lambda store: actor(faulty(store))

    return lambda *actors: interleave(*map(stepping, actors), preemptions=1)
