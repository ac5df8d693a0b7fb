"""Thread ids and namespaces.

No name here starts with a slash or climbs above where it starts, so a saver that makes paths of
them stays within its own folder.
"""

from functools import partial
from typing import Any
from uuid import UUID

import pytest

from storeproof.suites.checkpoints.contract import undocumented
from storeproof.suites.checkpoints.drafts import THREAD, Draft, at, task_id
from storeproof.suites.checkpoints.driver import Driver, refusal
from storeproof.suites.checkpoints.views import address, brief
from storeproof.suites.kit.names import own_words

PLAIN = [("a", ""), ("a", "b"), ("b", "a"), ("ab", ""), ("a", "bc"), ("ab", "c")]
WORDS = own_words("writes checkpoints checkpoint blobs metadata latest threads")
CONFUSABLE = {
    "words": [pair for word in WORDS for pair in [(word, ""), ("a", word)]],
    "separators": [
        *((f"a{mark}b", "c") for mark in [":", "::", "|", "/", "$", "#", "_", "-", "."]),
        *(("a", f"b{mark}c") for mark in [":", "::", "|", "/", "$", "#", "_", "-", "."]),
        *[("a:b", ""), ("a/b", ""), ("a:", "b"), ("a", ":b"), ("a%3Ab", "c")],
    ],
    "spelling": [
        *((name, "") for name in ["A", "a ", "á", "a\u0301", "a%", "a_", "a*", "a?", "[a]"]),
        *(("a", name) for name in ["B", "b ", " ", "%", "_", "*"]),
        # What a saver might write for the root.
        *(("a", name) for name in ["__empty__", "__root__", "__default__", "default", "root"]),
    ],
}

THREADS: dict[str, list[Any]] = {
    "unusual": ["a b", "o'b\"c", "a\\b", "a/../b", "{a}:%s", "a\nb", "a\0b", "日本語🔑", "007", ""],
    "long": ["x" * 200, "x" * 300, "x" * 299 + "y", "é" * 600, "x" * 5000, "x" * 4999 + "y"],
    "non-string": [7, 0, 2**40, UUID(int=7)],
}


def accepted(saver: Driver, thread: object, ns: str) -> list[Draft]:
    """A checkpoint with a write, or nothing if `put` refuses the name."""
    draft = saver.draft(1, thread=thread, ns=ns)
    if refusal(partial(saver.put, draft)):
        return []
    saver.write(draft, [("items", draft.values["items"])])
    return [draft]


class Names:
    @undocumented("CKPT-ID-01")
    @pytest.mark.parametrize("kind", CONFUSABLE)
    def test_distinct_threads_and_namespaces_never_see_each_others_data(
        self, saver: Driver, kind: str
    ) -> None:
        """Distinct pairs of thread and namespace never see each other's data, however spelled."""
        drafts = [draft for thread, ns in PLAIN for draft in saver.history(thread, [ns], 1)]
        drafts += [draft for pair in CONFUSABLE[kind] for draft in accepted(saver, *pair)]

        for draft in drafts:
            place = at(draft.thread, draft.ns)
            assert brief(saver.get(place)) == brief(draft), place
            assert [brief(found) for found in saver.listing(place)] == [brief(draft)], place
        for thread in dict.fromkeys(draft.thread for draft in drafts):
            own = [brief(draft) for draft in drafts if draft.thread == thread]
            listed = map(brief, saver.listing(at(thread, None)))
            assert [found for found in listed if found not in own] == [], thread

    @undocumented("CKPT-ID-02")
    def test_subgraph_namespaces_work(self, saver: Driver) -> None:
        """Subgraph namespaces work: `name:id` parts joined by `|`."""
        outer = f"outer:{task_id(1)}"
        deep = "|".join(f"level_{n}:{task_id(n)}" for n in range(4))
        namespaces = ["", "a:1", "a:1|b:2", outer, f"{outer}|inner node:{task_id(2)}", deep]

        drafts = saver.history(THREAD, namespaces)

        saver.assert_holds(drafts)
        for first, second in zip(drafts[::2], drafts[1::2], strict=True):
            for found in [saver.read(second), saver.listing(at(THREAD, second.ns))[0]]:
                assert address(found.config) == address(second.config)
                assert address(found.parent_config) == address(first.config)

    @undocumented("CKPT-ID-03")
    @pytest.mark.parametrize("kind", THREADS)
    def test_an_odd_thread_id_round_trips_or_is_refused_when_written(
        self, saver: Driver, kind: str
    ) -> None:
        """Unusual, long or non-string thread ids round-trip, or are refused when written."""
        drafts = saver.history(THREAD, [""], 1)
        drafts += [draft for thread in THREADS[kind] for draft in accepted(saver, thread, "")]

        saver.assert_holds(drafts)
        for draft in drafts:
            for found in [saver.get(at(draft.thread)), *saver.listing(at(draft.thread))]:
                assert found and str(found.config["configurable"]["thread_id"]) == str(draft.thread)
