"""Pending writes."""

from typing import Any

import pytest
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME, SCHEDULED

from storeproof.suites.checkpoints.contract import documented, undocumented
from storeproof.suites.checkpoints.drafts import CHILD, OTHER, TASK, at, task_id
from storeproof.suites.checkpoints.driver import Driver
from storeproof.suites.checkpoints.views import number, unordered, writes_of

SPECIAL = [RESUME, INTERRUPT, SCHEDULED, ERROR]
"""In the order of their indexes, -4 to -1."""
SECOND = task_id(2)


class Writes:
    @documented("CKPT-WRITE-01")
    def test_a_batch_of_any_length_reads_back_as_task_channel_and_value(
        self, saver: Driver
    ) -> None:
        for n, length in enumerate([1, 2, 12, 300, 0], 1):
            draft = saver.add(n)
            # Channels repeat, and so do whole writes.
            saver.write(draft, [(f"channel {2 - i % 3}", [i // 6]) for i in range(length)])

            for found in [saver.read(draft), saver.listing(at())[0]]:
                assert writes_of(found) == draft.writes, f"a batch of {length}"

    @documented("CKPT-WRITE-01")
    def test_writes_appear_on_their_own_checkpoint_and_namespace_only(self, saver: Driver) -> None:
        drafts = [*saver.chain([1, 2, 3]), *saver.chain([2, 3], ns=CHILD)]
        drafts += saver.chain([2, 3], thread=OTHER)

        saver.write(drafts[1], [("items", "on the root"), ("text", "too")])
        saver.write(drafts[4], [("items", "on the child")])

        saver.assert_holds(drafts)

    @documented("CKPT-WRITE-02")
    def test_task_path_is_accepted_and_several_tasks_writes_coexist(self, saver: Driver) -> None:
        draft = saver.add(1)
        paths = ["~__pregel_pull, node", "~__pregel_pull, node", "~__pregel_push, 0000000001", ""]

        for n, path in enumerate(paths, 1):
            saver.write(draft, [("items", n), ("text", "same")], task_id(n), task_path=path)
        saver.write(draft, [("items", "no path")], task_id(9))

        saver.assert_holds([draft])

    @documented("CKPT-WRITE-03")
    def test_special_writes_never_displace_ordinary_ones(self, saver: Driver) -> None:
        """Error, scheduled, interrupt and resume writes never displace ordinary ones."""
        ordinary = [(f"channel {n}", n) for n in range(5)]
        special = [(channel, f"for {channel}") for channel in SPECIAL]
        alone: list[list[Any]] = [[write] for write in special]
        orders: list[list[list[Any]]] = [
            [ordinary, *alone],
            [*alone, ordinary],
            [ordinary, special],
            [special, ordinary],
            [[special[0], ordinary[0], special[1], ordinary[1], *special[2:]]],
        ]
        for n, batches in enumerate(orders, 1):
            draft = saver.add(n)
            for batch in batches:
                saver.write(draft, batch)

            assert unordered(writes_of(saver.read(draft))) == unordered(draft.writes), batches

    @undocumented("CKPT-WRITE-04")
    @pytest.mark.parametrize("batch", ["alone", "mixed"])
    def test_a_tasks_later_special_write_always_replaces_its_earlier_one(
        self, saver: Driver, batch: str
    ) -> None:
        """On the error, scheduled, interrupt and resume channels, a task's later write always
        replaces its earlier one, also in a batch with ordinary writes."""
        company = [("items", "ordinary")] if batch == "mixed" else []
        for n, channel in enumerate(SPECIAL, 1):
            draft = saver.add(n)
            saver.write(draft, [(channel, "another task's")], SECOND)
            saver.write(draft, [(channel, "first")])

            for value in ("second", "third"):
                saver.write(draft, [*company, (channel, value)])

                due = [(SECOND, channel, "another task's"), (TASK, channel, value)]
                due += [(TASK, *write) for write in company]
                assert unordered(writes_of(saver.read(draft))) == unordered(due)

    @undocumented("CKPT-WRITE-04")
    def test_a_special_write_replaces_only_on_its_own_checkpoint(self, saver: Driver) -> None:
        """The same task's write on another checkpoint, namespace or thread stays."""
        drafts = [*saver.chain([1, 2]), saver.add(1, ns=CHILD), saver.add(1, thread=OTHER)]
        for draft in drafts:
            saver.write(draft, [(ERROR, "first")])

        saver.write(drafts[0], [(ERROR, "second")])

        for other in drafts[1:]:
            assert writes_of(saver.read(other)) == [(TASK, ERROR, "first")]

    @documented("CKPT-WRITE-05")
    def test_writes_are_ordered_by_task_path_task_id_then_index(self, saver: Driver) -> None:
        draft = saver.add(1)
        # By code point, which a collation that ignores case or punctuation would not keep.
        tasks = [("", 8), ("", 9), ("p1", 7), ("p2", 2), ("p2", 6), ("~B", 5), ("~_", 4), ("~a", 1)]
        batches: dict[int, list[Any]] = {task: [("z", task), ("a", task)] for _, task in tasks}
        batches[6] = [(f"channel {20 - index}", index) for index in range(12)]

        for place in [3, 7, 1, 4, 0, 6, 2, 5]:
            path, task = tasks[place]
            saver.write(draft, batches[task], task_id(task), task_path=path)
        for channel in [INTERRUPT, ERROR, RESUME, SCHEDULED]:
            saver.write(draft, [(channel, "special")], task_id(2), task_path="p2")
        batches[2] = [(channel, "special") for channel in SPECIAL] + batches[2]

        due = [(task_id(task), *write) for _, task in tasks for write in batches[task]]
        assert writes_of(saver.read(draft)) == due
        assert [writes_of(found) for found in saver.listing(at())] == [due]

    @undocumented("CKPT-WRITE-06")
    def test_writes_that_arrive_before_their_checkpoint_appear_once_it_is_put(
        self, saver: Driver
    ) -> None:
        first = saver.draft(1)
        drafts = [first, saver.draft(2, parent=first), saver.draft(3, ns=CHILD)]
        for draft in drafts:
            saver.write(draft, [("items", "early"), (INTERRUPT, "early")])
            assert number(saver.get(draft.config)) is None

        for draft in drafts:
            saver.put(draft)
        saver.write(first, [("items", "late")], SECOND)

        saver.assert_holds(drafts)

    @undocumented("CKPT-IDEM-02")
    def test_a_repeated_ordinary_write_adds_nothing_and_the_first_value_stays(
        self, saver: Driver
    ) -> None:
        draft = saver.add(1)
        saver.write(draft, [("a", 1), ("b", 1)])
        due = list(draft.writes)
        repeats: list[tuple[list[Any], list[Any]]] = [
            ([("a", 1), ("b", 1)], []),
            ([("a", 2)], []),
            ([("other", 3), ("a", 3)], []),
            ([("a", 4), ("b", 4), ("c", 4)], [(TASK, "c", 4)]),
            ([("a", 5), (ERROR, "special")], [(TASK, ERROR, "special")]),
        ]
        for batch, added in repeats:
            saver.write(draft, batch)
            due += added

            assert unordered(writes_of(saver.read(draft))) == unordered(due), batch
