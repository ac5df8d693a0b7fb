"""Calls that fail part of the way."""

from dataclasses import replace
from functools import partial
from typing import Any

import pytest
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT

from storeproof.hazards import Faulty
from storeproof.suites.checkpoints.contract import undocumented
from storeproof.suites.checkpoints.drafts import (
    OTHER,
    Unstorable,
)
from storeproof.suites.checkpoints.driver import Driver, holding, refusal
from storeproof.suites.checkpoints.scenes import (
    assert_no_trace,
    assert_writes_are_gone,
    plan,
    scene,
    without,
)
from storeproof.suites.checkpoints.views import assert_same, brief

MOST_STEPS = 200


class Failures:
    @undocumented("CKPT-FAIL-01")
    @pytest.mark.parametrize("flaw", ["value", "metadata"])
    def test_a_put_that_raises_leaves_nothing_that_a_later_call_can_reveal(
        self, saver: Driver, flaw: str
    ) -> None:
        first = saver.add(1, {})
        values = {name: ["lost"] for name in ("a", "m", "z")}
        lost = saver.draft(2, values | {"m": [Unstorable()]}, parent=first)
        if flaw == "metadata":
            attempt = saver.draft(2, values, parent=first, metadata={"odd": Unstorable()})
            # A saver may drop metadata that is not JSON. It is then tried on a value again.
            if not refusal(partial(saver.put, attempt)):
                first = saver.add(1, {}, thread=OTHER)
                lost = replace(lost, thread=OTHER)

        assert refusal(partial(saver.put, lost)), "put took a value that cannot be serialised"

        saver.assert_holds([first], gone=[lost])
        assert_no_trace(saver, lost)
        retried = saver.add(2, {name: ["retried"] for name in values}, parent=first)
        assert brief(saver.read(retried)) == brief(retried)

    @undocumented("CKPT-FAIL-02", needs="atomic_writes")
    def test_a_batch_that_raises_stores_no_write(self, saver: Driver) -> None:
        draft = saver.add(1)
        saver.write(draft, [(ERROR, "earlier")])
        bad = ("bad", Unstorable())
        batches: list[list[Any]] = [
            [("a", "lost"), bad],
            [bad, ("a", "lost")],
            [(ERROR, "lost"), (INTERRUPT, Unstorable())],
            [*[("a", "lost")] * 150, bad],
        ]
        for batch in batches:
            assert refusal(partial(saver.write, draft, batch)), "it took an unserialisable write"
            saver.assert_holds([draft])

        saver.write(draft, [("a", "retried"), ("b", "retried")])
        saver.assert_holds([draft])

    @undocumented("CKPT-FAIL-03", needs="fault_injection")
    def test_a_storage_error_midway_through_any_mutation_leaves_all_of_it_or_none(
        self, saver: Driver, faulty: Faulty, mutation: str
    ) -> None:
        before = scene(saver, 0)
        for nth in range(1, MOST_STEPS):
            call, after = plan(saver, mutation, before, nth)
            added, gone = without(after, before), without(before, after)

            with faulty.statements(nth) as outage:
                error = refusal(call)

            if error and not outage.point:
                raise error
            seen = saver.survey(before + added)
            if error and seen == holding(before, gone=added):
                continue
            when = f"with an error at `{outage.point}`" if outage.point else "after the errors"
            assert_same(seen, holding(after, gone), when)
            assert_writes_are_gone(saver, gone)
            if not outage.point:
                break
            before = scene(saver, nth)
        else:
            pytest.fail(f"{mutation} went on for {MOST_STEPS} steps")
