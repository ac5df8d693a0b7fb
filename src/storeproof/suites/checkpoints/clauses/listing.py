"""Listing, without the metadata filter's own rules."""

from collections import defaultdict
from itertools import product
from typing import Any

from storeproof.suites.checkpoints.contract import documented, undocumented
from storeproof.suites.checkpoints.drafts import CHILD, OTHER, THREAD, at
from storeproof.suites.checkpoints.driver import Driver
from storeproof.suites.checkpoints.views import address, assert_same, brief, number, numbers, whole


class Listing:
    @undocumented("CKPT-LIST-01")
    def test_a_namespace_lists_by_descending_id(self, saver: Driver) -> None:
        """A namespace lists by descending id, each tuple equal to `get_tuple`'s. With no match the
        list is empty."""
        assert saver.listing(at()) == []
        drafts = saver.history(length=3)
        saver.history(OTHER, [""], length=1)
        drafts += [saver.add(late, metadata={"step": 20 - late}) for late in (17, 9, 10)]

        for ns in ("", CHILD):
            here = sorted((d for d in drafts if d.ns == ns), key=lambda draft: -draft.number)
            listed = saver.listing(at(THREAD, ns))

            assert [brief(found) for found in listed] == [brief(draft) for draft in here]
            assert [whole(found) for found in listed] == [whole(saver.read(d)) for d in here]
        for config in [at("thread"), at(THREAD, "chil"), at(OTHER, CHILD)]:
            assert saver.listing(config) == [], config

    @undocumented("CKPT-LIST-01")
    def test_a_long_history_lists_completely(self, saver: Driver, far: int) -> None:
        oldest = newest = saver.add(
            1, {"carried": ["from the first"]}, metadata={"source": "input"}
        )
        saver.write(oldest, [("items", "on the first")])
        for n in range(2, far + 1):
            newest = saver.add(n, {}, parent=newest)

        assert numbers(saver.listing(at())) == list(range(far, 0, -1))
        assert numbers(saver.listing(at(), filter={"source": "input"}, limit=1)) == [1]
        assert numbers(saver.listing(at(), before=at(number=3), limit=1)) == [2]
        assert [brief(saver.read(oldest)), brief(saver.get(at()))] == [brief(oldest), brief(newest)]

    @undocumented("CKPT-LIST-02")
    def test_omitting_the_namespace_lists_them_all_descending_overall(self, saver: Driver) -> None:
        namespaces = {1: "", 2: CHILD, 3: "", 4: CHILD, 5: "another", 6: "", 7: "another"}
        for n, ns in namespaces.items():
            saver.add(n, ns=ns)
        saver.add(8, thread=OTHER)
        everywhere = at(THREAD, None)

        listed = saver.listing(everywhere)

        assert numbers(listed) == [7, 6, 5, 4, 3, 2, 1]
        due = [address(at(THREAD, namespaces[n], n)) for n in range(7, 0, -1)]
        assert [address(found.config) for found in listed] == due
        assert numbers(saver.listing(everywhere, limit=3)) == [7, 6, 5]
        assert numbers(saver.listing(everywhere, before=at(number=6), limit=2)) == [5, 4]

    @documented("CKPT-LIST-03")
    def test_limit_caps_the_results_zero_included(self, saver: Driver) -> None:
        saver.chain([1, 2, 3, 4, 5])
        saver.chain([6, 7], ns=CHILD)
        limits = [0, 1, 2, 4, 5, 6, 1000]

        found = {limit: numbers(saver.listing(at(), limit=limit)) for limit in limits}

        assert_same(found, {limit: [5, 4, 3, 2, 1][:limit] for limit in limits}, "by limit")

    @documented("CKPT-LIST-03")
    def test_limit_applies_after_filter_and_before(self, saver: Driver) -> None:
        for n in range(1, 15):
            saver.add(n, {}, metadata={"source": "input" if n in (1, 3, 4) else "loop"})
        inputs = {"source": "input"}

        assert numbers(saver.listing(at(), before=at(number=6), limit=2)) == [5, 4]
        assert numbers(saver.listing(at(), filter=inputs, limit=1)) == [4]
        assert numbers(saver.listing(at(), filter=inputs, limit=5)) == [4, 3, 1]
        assert numbers(saver.listing(at(), filter=inputs, before=at(number=4), limit=2)) == [3, 1]
        assert numbers(saver.listing(at(), filter=inputs, limit=0)) == []

    @documented("CKPT-LIST-03")
    def test_filter_before_and_limit_hold_in_every_combination(self, saver: Driver) -> None:
        for n in range(1, 7):
            saver.add(n, {}, ns=CHILD, metadata={"source": "input" if n % 2 else "loop"})

        for ns, odd, bound, limit in product([CHILD, None], [False, True], [None, 5], [None, 1]):
            found = saver.listing(
                at(THREAD, ns),
                filter={"source": "input"} if odd else None,
                before=at(THREAD, CHILD, bound) if bound else None,
                limit=limit,
            )
            due = [n for n in range((bound or 7) - 1, 0, -1) if n % 2 or not odd]
            assert numbers(found) == due[:limit], (ns, odd, bound, limit)

    @documented("CKPT-LIST-04")
    def test_before_may_be_beyond_all_that_the_saver_holds(self, saver: Driver) -> None:
        assert saver.listing(at(), before=at(number=9)) == []
        saver.chain([2, 3, 4])

        for config, limit in product([at(), at(THREAD, None)], [None, 2]):
            above = saver.listing(config, before=at(number=0xFFFF), limit=limit)
            assert numbers(above) == [4, 3, 2][:limit], config
            assert saver.listing(config, before=at(number=1), limit=limit) == [], config

    @documented("CKPT-LIST-04")
    def test_before_keeps_exactly_the_smaller_ids(self, saver: Driver) -> None:
        """`before` keeps exactly the smaller ids, whether or not its own is stored, so paging loses
        nothing."""
        for step, n in enumerate([4, 16, 2, 10, 8]):
            saver.add(n, metadata={"step": step})
        saver.add(5, ns=CHILD)
        stored, bounds = [16, 10, 8, 4, 2], [1, 2, 3, 4, 5, 9, 10, 16, 17]

        found = {bound: numbers(saver.listing(at(), before=at(number=bound))) for bound in bounds}

        assert_same(found, {b: [n for n in stored if n < b] for b in bounds}, "by `before`")
        pages = [saver.listing(at(), limit=2)]
        while pages[-1] and len(pages) < 5:
            pages.append(saver.listing(at(), before=pages[-1][-1].config, limit=2))
        assert [numbers(page) for page in pages] == [[16, 10], [8, 4], [2], []]

    @undocumented("CKPT-LIST-05")
    def test_an_id_in_the_config_narrows_the_list_to_that_checkpoint(self, saver: Driver) -> None:
        for draft in [*saver.chain([1, 2, 3, 4, 5]), *saver.chain([2, 6], ns=CHILD)]:
            assert [brief(found) for found in saver.listing(draft.config)] == [brief(draft)]

        assert numbers(saver.listing(at(number=6))) == []
        assert numbers(saver.listing(at(number=2), limit=1)) == [2]
        assert numbers(saver.listing(at(number=2), before=at(number=2))) == []

    @undocumented("CKPT-LIST-06", needs="list_all")
    def test_a_none_config_covers_every_thread(self, saver: Driver) -> None:
        """A None config covers every thread, and honours the other arguments."""
        assert saver.listing(None) == []
        saver.add(1, metadata={"kind": "odd"})
        assert numbers(saver.listing(None, before=at(number=9))) == [1]
        root, child, other = (THREAD, ""), (THREAD, CHILD), (OTHER, "")
        for (thread, ns), stored in {root: [4, 7], child: [2, 5], other: [1, 3, 6]}.items():
            for n in stored:
                saver.add(n, thread=thread, ns=ns, metadata={"kind": "odd" if n % 2 else "even"})

        def listed(**options: Any) -> dict[tuple[str, str], list[object]]:
            """By place, as the order across threads is the saver's own business."""
            places = defaultdict(list)
            for found in saver.listing(None, **options):
                given = found.config["configurable"]
                places[given["thread_id"], given["checkpoint_ns"]].append(number(found))
            return dict(places)

        assert listed() == {root: [7, 4, 1], child: [5, 2], other: [6, 3, 1]}
        assert listed(before=at(number=4)) == {root: [1], child: [2], other: [3, 1]}
        assert listed(filter={"kind": "even"}) == {root: [4], child: [2], other: [6]}
        assert [len(saver.listing(None, limit=limit)) for limit in (1, 4, 9)] == [1, 4, 8]
        narrow = listed(filter={"kind": "even"}, before=at(number=6), limit=2)
        assert narrow == {root: [4], child: [2]}

    @undocumented("CKPT-LIST-06", needs="list_all")
    def test_many_checkpoints_of_one_id_are_each_listed_once(self, saver: Driver) -> None:
        """Equal ids in different threads and namespaces survive a saver's own paging."""
        places = [*product([THREAD, OTHER], [f"child:{n}" for n in range(55)])]
        with_a_newer = places[::5]
        for n, (thread, ns) in [*product([1], places), *product([2], with_a_newer)]:
            saver.add(n, {}, thread=thread, ns=ns)

        listed = (found.config["configurable"] for found in saver.listing(None))

        found = [(one["thread_id"], one["checkpoint_ns"]) for one in listed]
        assert sorted(found) == sorted(places + with_a_newer)
