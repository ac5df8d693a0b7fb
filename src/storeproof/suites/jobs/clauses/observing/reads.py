"""Tags, and finding jobs."""

from dataclasses import replace
from functools import partial
from itertools import combinations, product
from typing import Any
from uuid import UUID

from storeproof import clause
from storeproof.suites.jobs.clauses.helpers.given import (
    DEADLINE,
    EARLY,
    LEASE,
    LIMITS,
    MANY,
    NOW,
    OUTCOMES,
    QUEUE,
    SCHEDULE,
    SOON,
    UNKNOWN,
    Given,
    report,
    with_tags,
)
from storeproof.suites.jobs.clauses.helpers.looks import claim, ids, read
from storeproof.suites.jobs.contract import JobStore
from storeproof.suites.jobs.records import FINAL, Done, State
from storeproof.suites.kit.clock import SECOND, TICK
from storeproof.suites.kit.names import own_words

PATTERNS = ["a%", "a_", "ab", "a", "a\\b", "[a]", "a,b", "a'\"b"]
WORDS = own_words("paused jobs pending PENDING running queue queues tags schedules feed cap")


class Tags:
    @clause("JOB-TAG-01")
    def test_tags_are_a_set_for_each_job_and_jobs_may_share_one(
        self, store: JobStore, given: Given
    ) -> None:
        jobs = [given.job(tags=tags) for tags in (["a", "b", "a"], ["b", "a,b"], [])]

        assert [job.tags for job in jobs] == [{"a", "b"}, {"b", "a,b"}, set()]
        assert store.find(tags=["a"]) == jobs[:1]
        assert store.find(tags=["b"]) == jobs[:2]

    @clause("JOB-TAG-02")
    def test_tag_adds_in_any_state_ignores_repeats_and_is_false_for_unknown_ids(
        self, store: JobStore, given: Given
    ) -> None:
        bystander = given.job()
        jobs = [given.in_state(state, tags=["old"]) for state in State]

        for job in jobs:
            for tags in ["new", "new", "old"], ["new"], []:
                assert store.tag(job.id, tags) is True

        assert store.find(tags=["new"]) == [with_tags(job, "new") for job in jobs]
        assert read(store, bystander) == bystander
        assert store.tag(UNKNOWN, ["new"]) is False
        assert store.tag(UNKNOWN, []) is False
        assert given.job(id=UNKNOWN).tags == set()

    @clause("JOB-TAG-03")
    def test_every_applied_report_adds_its_tags_to_those_present(
        self, store: JobStore, given: Given
    ) -> None:
        jobs = [given.running(tags=["old", "both"]) for _ in OUTCOMES]

        for job, outcome in zip(jobs, OUTCOMES, strict=True):
            store.tag(job.id, ["since"])
            assert store.settle([report(job, outcome, "both", "new", "new")], SOON) == [True]

            assert read(store, job).tags == {"old", "both", "since", "new"}
        assert ids(store.find(tags=["new"])) == ids(jobs)


class Reads:
    @clause("JOB-READ-01")
    def test_an_unknown_id_has_no_job_output_or_history(
        self, store: JobStore, given: Given
    ) -> None:
        store.settle([report(given.running(), Done(b"output"))], NOW)

        assert store.get(UNKNOWN) is None
        assert store.output(UNKNOWN) is None
        assert store.history(UNKNOWN) == []

    @clause("JOB-READ-02")
    def test_each_filter_by_name_matches_exactly_with_no_wildcards(
        self, store: JobStore, given: Given
    ) -> None:
        for name in PATTERNS:
            store.put_schedule(replace(SCHEDULE, name=name))
        by_queue = [given.job(queue=name) for name in PATTERNS]
        by_kind = [given.job(kind=name) for name in PATTERNS]
        by_tag = [given.job(tags=[name]) for name in PATTERNS]
        minted = [store.mint(name, EARLY, NOW, [NOW], NOW) for name in PATTERNS]

        assert [store.find(queue=name) for name in PATTERNS] == [[job] for job in by_queue]
        assert [store.find(kind=name) for name in PATTERNS] == [[job] for job in by_kind]
        assert [store.find(tags=[name]) for name in PATTERNS] == [[job] for job in by_tag]
        assert [ids(store.find(schedule=name)) for name in PATTERNS] == minted

    @clause("JOB-READ-02")
    def test_the_state_filter_matches_exactly(self, store: JobStore, given: Given) -> None:
        jobs = [given.in_state(state) for state in State]

        for job in jobs:
            others = store.find(queue="parents") if job.state is State.PENDING else []
            assert store.find(state=job.state) == [*others, job]

    @clause("JOB-READ-02")
    def test_a_name_may_be_a_word_that_a_store_uses_itself(
        self, store: JobStore, given: Given
    ) -> None:
        names = ["a", *WORDS]
        jobs = [given.job(queue=name, kind=name, tags=[name]) for name in names]
        for name in names:
            store.put_schedule(replace(SCHEDULE, name=name))
            store.set_cap(name, 1)

        assert store.counts() == {(name, State.PENDING): 1 for name in names}
        assert [schedule.name for schedule in store.schedules()] == sorted(names)
        for name, job in zip(names, jobs, strict=True):
            assert store.find(queue=name) == store.find(kind=name) == [job]
            assert store.find(tags=[name]) == [job]
            assert ids(store.claim(name, [name], MANY, LEASE, NOW)) == [job.id]
        assert store.expire(names, [], MANY, DEADLINE) == len(names)

    @clause("JOB-READ-03")
    def test_filters_combine_with_and_and_every_listed_tag_is_required(
        self, store: JobStore, given: Given
    ) -> None:
        def mint(name: str, tags: str, **template: Any) -> UUID:
            store.drop_schedule(name)
            store.put_schedule(replace(SCHEDULE, name=name, **template))
            minted = store.mint(name, EARLY, NOW, [NOW], NOW)
            assert minted
            store.tag(minted[0], list(tags))
            return minted[0]

        match = mint("s", "abc")
        near_misses = {
            "schedule": mint("other", "ab"),
            "queue": mint("s", "ab", queue="other"),
            "kind": mint("s", "ab", kind="other"),
            "tags": mint("s", "ac"),
            "state": mint("s", "ab"),
        }
        store.cancel(near_misses["state"], NOW)
        filters: dict[str, Any] = {"state": State.PENDING, "queue": QUEUE, "kind": SCHEDULE.kind}
        filters |= {"schedule": "s", "tags": ["a", "b", "a"]}

        assert ids(store.find(**filters)) == [match]
        for dropped, near_miss in near_misses.items():
            fewer = {name: value for name, value in filters.items() if name != dropped}
            assert ids(store.find(**fewer)) == [match, near_miss], f"without {dropped}"
        assert ids(store.find(tags=["c", "b"])) == [match]
        assert len(store.find(tags=[])) == 6

        jobs = store.find()
        for unset, newest_first in product(combinations(near_misses, 3), [False, True]):
            fewer = {name: value for name, value in filters.items() if name not in unset}
            passing = [match, *(near_misses[name] for name in unset)]
            cursor = jobs[-1] if newest_first else jobs[0]
            order = [id for id in passing[:: -1 if newest_first else 1] if id != cursor.id]
            page = store.find(**fewer, after=cursor.seq, newest_first=newest_first, limit=2)
            assert ids(page) == order[:2], (fewer, newest_first)

    @clause("JOB-READ-04")
    def test_the_order_is_by_seq_whatever_was_updated(self, store: JobStore, given: Given) -> None:
        news = [given.new(due=NOW - n * SECOND, queue=q) for n, q in enumerate("cadbe")]
        for age, new in enumerate(news):
            store.enqueue(new, NOW - age * TICK)
        store.cancel(news[2].id, SOON)
        store.tag(news[1].id, ["tag"])
        claim(store, "c")

        found = store.find()

        assert ids(found) == ids(news)
        assert [job.seq for job in found] == sorted({job.seq for job in found})
        assert store.find(newest_first=True) == found[::-1]

    @clause("JOB-READ-05")
    def test_after_pages_either_way_with_no_gap_or_repeat(
        self, store: JobStore, given: Given
    ) -> None:
        jobs = [given.job(kind=kind) for kind in "abaabaaa"]
        matches = [job for job in jobs if job.kind == "a"]

        for newest_first, order in (False, matches), (True, matches[::-1]):
            page = partial(store.find, kind="a", newest_first=newest_first, limit=4)
            assert page() == order[:4]
            assert page(after=order[3].seq) == order[4:]
            assert page(after=order[-1].seq) == []

        store.cancel(jobs[4].id, NOW)
        store.purge(FINAL, NOW, 1)
        assert store.find(after=jobs[4].seq) == jobs[5:]
        assert store.find(after=jobs[4].seq, newest_first=True) == jobs[3::-1]

    @clause("JOB-READ-05")
    def test_a_cursor_beyond_all_that_the_store_holds_gives_all_or_nothing(
        self, store: JobStore, given: Given
    ) -> None:
        assert store.find(after=1) == store.find(after=1, newest_first=True) == []
        jobs = [given.job(), given.job()]
        below, above = jobs[0].seq - 1, jobs[-1].seq + MANY

        for queue in None, QUEUE:
            page = partial(store.find, queue=queue)
            assert (page(after=below), page(after=above)) == (jobs, [])
            assert page(after=above, newest_first=True) == jobs[::-1]
            assert page(after=below, newest_first=True) == []

    @clause("JOB-READ-05-FAR")
    def test_many_jobs_hide_no_other_from_a_filter_a_claim_a_purge_or_a_duplicate(
        self, store: JobStore, given: Given, far: int
    ) -> None:
        oldest, parent = given.final(State.FAILED, kind="rare"), given.running()
        store.put_schedule(SCHEDULE)
        ticks = [SOON + number * SECOND for number in range(1, far + 1)]
        assert len(store.mint(SCHEDULE.name, EARLY, ticks[-1], ticks, NOW) or []) == far
        newest = given.job(kind="rare", tags=["rare"], parents=[parent.id])

        assert store.enqueue(given.new(id=oldest.id), NOW) is False
        assert store.find(kind="rare") == [oldest, newest]
        assert store.find(kind="rare", newest_first=True) == [newest, oldest]
        assert store.find(tags=["rare"], limit=1) == [newest]
        assert store.counts()[QUEUE, State.PENDING] == far
        assert store.settle([report(parent, Done())], NOW) == [True]
        assert claim(store) == [newest.id]
        store.cancel(given.job().id, NOW)
        assert store.purge(FINAL, NOW, MANY) == 3

    @clause("JOB-READ-06")
    def test_a_page_is_filled_up_to_its_limit_however_many_tags_each_job_has(
        self, store: JobStore, given: Given
    ) -> None:
        given.job()
        tags = [f"tag {n}" for n in range(LIMITS.page + 1)]
        jobs = [given.job(tags=tags, kind="tagged") for _ in range(LIMITS.page + 1)]
        sizes = {1: 1, 3: 3, LIMITS.page: LIMITS.page, MANY: LIMITS.page, None: LIMITS.page}

        for limit, size in sizes.items():
            assert store.find(kind="tagged", limit=limit) == jobs[:size]
            assert store.find(tags=tags[:2], limit=limit) == jobs[:size]
            assert store.find(newest_first=True, limit=limit) == jobs[::-1][:size]

    @clause("JOB-READ-07")
    def test_counts_are_exact_and_omit_zeros(self, store: JobStore, given: Given) -> None:
        store.set_cap("idle", 1)
        assert store.counts() == {}
        for state in State:
            given.in_state(state, tags=["a", "b"])
        for _ in range(LIMITS.page + 1):
            given.job(queue="long")
        expected = {(QUEUE, state): 1 for state in State}
        expected |= {("parents", State.PENDING): 1, ("long", State.PENDING): LIMITS.page + 1}
        assert store.counts() == expected

        claim(store)
        store.purge([State.FAILED], NOW, MANY)

        del expected[QUEUE, State.PENDING], expected[QUEUE, State.FAILED]
        assert store.counts() == expected | {(QUEUE, State.RUNNING): 2}
