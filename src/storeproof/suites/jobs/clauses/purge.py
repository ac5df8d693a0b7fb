"""Retention."""

from collections.abc import Iterable
from dataclasses import replace
from operator import methodcaller as call

from storeproof import Database, clause
from storeproof.suites.jobs.clauses.helpers.given import (
    EARLY,
    LATE,
    LEASE,
    LIMITS,
    MANY,
    NOW,
    QUEUE,
    SOON,
    WORKER,
    Given,
    report,
    requeued,
    stored,
    succeeded,
)
from storeproof.suites.jobs.clauses.helpers.looks import each_raises, read
from storeproof.suites.jobs.contract import JobStore, UnknownParent
from storeproof.suites.jobs.records import FINAL, Done, Entry, Fail, Retry, State
from storeproof.suites.kit.clock import TICK
from storeproof.suites.kit.raw import dump_tables, forms_found


class Purging:
    def dump(self, db: Database) -> Iterable[object]:
        """Every stored value, for `raw`. By default, those of the database's tables."""
        return dump_tables(db.engine)

    @clause("JOB-PURGE-01")
    def test_jobs_go_only_if_they_ended_by_the_cutoff_whatever_their_due(
        self, store: JobStore, given: Given
    ) -> None:
        given.final(State.SUCCEEDED, SOON - TICK)
        store.cancel(given.job(due=LATE).id, SOON)
        recent = given.final(State.SUCCEEDED, SOON + TICK, due=EARLY)

        assert store.purge(FINAL, NOW, MANY) == 0
        assert store.purge(FINAL, SOON, MANY) == 2
        assert store.find() == [recent]

    @clause("JOB-PURGE-02")
    def test_only_listed_states_go_and_one_that_is_not_final_is_a_value_error(
        self, store: JobStore, given: Given
    ) -> None:
        jobs = {state: given.in_state(state) for state in State}
        unfinished = [state for state in State if state not in FINAL]
        lists = [[state] for state in unfinished] + [[State.FAILED, State.PENDING]]

        each_raises(store, ValueError, *(call("purge", listed, LATE, MANY) for listed in lists))
        assert store.purge([], LATE, MANY) == 0
        for state in FINAL:
            assert store.purge([state, state], LATE, MANY) == 1
            del jobs[state]
            assert store.find(queue=QUEUE) == list(jobs.values())

    @clause("JOB-PURGE-03")
    def test_at_most_the_lowered_limit_go_by_ended_at_then_seq(
        self, store: JobStore, given: Given
    ) -> None:
        endings = [3, 2, 1, 2, 2, 3, 2, 3]
        jobs = [given.final(FINAL[n % 3], NOW + at * TICK) for n, at in enumerate(endings)]

        assert store.purge(FINAL, LATE, 2) == 2
        assert store.find() == [jobs[n] for n in (0, 3, 4, 5, 6, 7)]
        assert store.purge(FINAL, LATE, LIMITS.purge + 1) == LIMITS.purge
        assert store.find() == [jobs[5], jobs[7]]

    @clause("JOB-PURGE-04")
    def test_tags_output_and_history_go_too_and_the_id_starts_afresh(
        self, store: JobStore, given: Given
    ) -> None:
        kept, old = given.running(tags=["old"]), given.running(tags=["old"])
        store.settle([report(old, Done(b"old"))], NOW)
        store.settle([report(kept, Done(b"kept"))], SOON)

        assert store.purge(FINAL, NOW, MANY) == 1

        assert (store.get(old.id), store.output(old.id), store.history(old.id)) == (None, None, [])
        new = given.new(id=old.id)
        assert store.enqueue(new, SOON) is True
        job = read(store, new)
        assert job == stored(new, job.seq)
        assert job.seq > old.seq
        assert (store.output(job.id), store.history(job.id)) == (
            None,
            [Entry(0, SOON, job.state, 0)],
        )
        assert store.find(tags=["old"]) == [succeeded(kept, SOON)]
        assert (store.output(kept.id), len(store.history(kept.id))) == (b"kept", 3)

    @clause("JOB-PURGE-04")
    def test_edges_go_too_so_that_a_reused_id_has_no_old_relatives(
        self, store: JobStore, given: Given
    ) -> None:
        done, failing, slow = given.running(), given.running(), given.running()
        gone, survivor = given.child(failing), given.child(done, slow)
        store.cancel(gone.id, NOW)
        store.settle([report(done, Done())], NOW)
        assert store.purge(FINAL, NOW, MANY) == 2

        each_raises(store, UnknownParent, call("enqueue", given.new(parents=[done.id]), NOW))
        reborn = given.child(slow, id=gone.id)
        store.settle([report(failing, Fail())], SOON)
        store.cancel(given.job(id=done.id).id, SOON)

        assert reborn.waiting_on == {slow.id}
        assert read(store, reborn) == reborn
        assert read(store, survivor) == replace(survivor, waiting_on=frozenset([slow.id]))

    @clause("JOB-PURGE-05")
    def test_purging_a_parent_or_a_child_never_disturbs_the_survivor(
        self, store: JobStore, given: Given
    ) -> None:
        done, failed, slow = given.running(), given.running(), given.running()
        waiting, freed = given.child(done, slow), given.child(done)
        tolerant, withdrawn = given.child(failed, slow, always=True), given.child(slow)
        store.settle([report(done, Done()), report(failed, Fail())], NOW)
        store.cancel(withdrawn.id, NOW)

        assert store.purge(FINAL, NOW, MANY) == 3

        left, freed = frozenset([slow.id]), requeued(freed, NOW)
        assert store.find() == [
            slow,
            replace(waiting, waiting_on=left),
            freed,
            replace(tolerant, waiting_on=left),
        ]
        assert store.settle([report(slow, Done())], SOON) == [True]
        assert store.find(queue="children") == [
            requeued(waiting, SOON),
            freed,
            requeued(tolerant, SOON),
        ]

    @clause("JOB-PURGE-07", needs="raw")
    def test_no_row_of_a_purged_job_stays_in_storage(
        self, store: JobStore, given: Given, db: Database
    ) -> None:
        tag, detail = "tag-of-the-purged", "detail-of-the-purged"
        payload, output = b"payload-of-the-purged", b"output-of-the-purged"
        parent = given.running(tags=[tag], payload=payload)
        children = [given.child(parent, tags=[tag]) for _ in range(2)]
        store.settle([report(parent, Retry(EARLY, detail))], NOW)
        (again,) = store.claim(WORKER, [QUEUE], 1, LEASE, NOW)
        store.cancel(children[0].id, NOW)
        store.settle([report(again, Done(output))], NOW)
        store.cancel(children[1].id, NOW)
        marks = {payload: "payload", output: "output", detail.encode(): "history"}
        for job in parent, *children:
            marks |= {job.id.bytes: "id", str(job.id).encode(): "id"}

        def traces() -> set[str]:
            values = list(self.dump(db))
            found = {what for mark, what in marks.items() if forms_found(mark, values)}
            # A table of distinct tags may keep the name once.
            tagged = [value for value in values if forms_found(tag.encode(), [value])]
            return found | ({"tags"} if len(tagged) > 1 else set())

        assert traces(), "The dump shows nothing of the jobs. Define dump(self, db) so that it does"
        assert store.purge(FINAL, NOW, MANY) == 3
        assert traces() == set()

    @clause("JOB-PURGE-07", needs="raw")
    def test_storage_does_not_grow_as_jobs_come_and_are_purged(
        self, store: JobStore, given: Given, db: Database
    ) -> None:
        """That includes the rows that link a job to its parents."""
        sizes = []
        for _ in range(3):
            parent = given.running(tags=["tag"])
            child = given.child(parent, tags=["tag"])
            store.cancel(child.id, NOW)
            store.settle([report(parent, Done())], NOW)
            assert store.purge(FINAL, NOW, MANY) == 2
            sizes.append(len(list(self.dump(db))))

        assert sizes[2] <= sizes[1], f"The values in storage after each round: {sizes}"
