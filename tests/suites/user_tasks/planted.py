"""Faults. The first four occurred in a real system."""

import sqlite3
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

from storeproof.suites.user_tasks import (
    GuestSessionsSuite,
    InvitationOutboxSuite,
    InvitationService,
    Page,
    Refused,
    RevisionConflict,
    TaskFaultSuite,
    TaskRepositorySuite,
    TaskStores,
)
from storeproof.suites.user_tasks.guests.memory import MemoryGuestSessions
from storeproof.suites.user_tasks.outbox.memory import MemoryInvitationOutbox, Queues
from storeproof.suites.user_tasks.repository import keys
from storeproof.suites.user_tasks.repository.cursors import page_of, place_of, resume_after
from storeproof.suites.user_tasks.repository.memory import MemoryTaskRepository
from storeproof.suites.user_tasks.repository.sql import SqlTaskRepository, metadata
from storeproof.suites.user_tasks.samples import HOUR
from storeproof.suites.user_tasks.services.invitations import redeemed, revoked


class PlantedRepository(TaskRepositorySuite):
    providers = ["memory"]

    def create(self, db):
        store = self.Store()
        store.db = db
        return store


class PlantedServices(TaskFaultSuite):
    providers = ["memory"]
    Repository = MemoryTaskRepository

    def create(self, db, ttl, **outbox):
        return TaskStores(
            self.Repository(), MemoryGuestSessions(ttl), MemoryInvitationOutbox(**outbox)
        )


class Rewritten(MemoryTaskRepository):
    """Searches among its tasks as `seen` gives them, as if by a wrong column or a wrong join."""

    def search(self, actor, query):
        copy = MemoryTaskRepository()
        copy._events = self._events
        copy._tasks = {address: self.seen(task) for address, task in self._tasks.items()}
        return copy.search(actor, query)


class LeaksTheDriversError(MemoryTaskRepository):
    def save(self, task, event=None):
        try:
            return super().save(task, event)
        except RevisionConflict:
            raise sqlite3.DatabaseError("expected to update 1 row; 0 were matched") from None


class Test01LostSaveIsTheDriversError(PlantedRepository):
    caught_by = ["TASK-REPO-08"]
    fails_with = ["DatabaseError"]
    Store = LeaksTheDriversError


class Test01LostSaveReachesTheServicesCaller(PlantedServices):
    caught_by = ["TASK-FAULT-01"]
    fails_with = ["DatabaseError"]
    Repository = LeaksTheDriversError


class Test02RevokeRefusesARedeemedInvitation(PlantedServices):
    caught_by = ["TASK-FAULT-06"]

    class invitation_service(InvitationService):
        def revoke(self, actor, task_id, revision, invitation_id):
            invitations = self._load(actor, task_id).invitations
            if any((one.id, one.state) == (invitation_id, "redeemed") for one in invitations):
                raise Refused("wrong_state")
            return super().revoke(actor, task_id, revision, invitation_id)


class Test03RevokeSavesAndThenSweeps(PlantedServices):
    caught_by = ["TASK-FAULT-05", "TASK-FAULT-06"]

    class invitation_service(InvitationService):
        def revoke(self, actor, task_id, revision, invitation_id):
            task = self._load(actor, task_id)
            [invitation] = [one for one in task.invitations if one.id == invitation_id]
            if invitation.state != "revoked":
                task = self._save(revoked(task, invitation), "revoked", actor.user, self._now())
                self._sessions.revoke(task.tenant, task.id, invitation_id)
            return task


class Test04RedeemSavesAndThenIssues(PlantedServices):
    caught_by = ["TASK-FAULT-07"]

    class invitation_service(InvitationService):
        def redeem(self, token):
            task, invitation = self._find(token)
            if invitation.state != "pending" or not self._save(
                redeemed(task, invitation), "redeemed", invitation.guest, self._now()
            ):
                raise Refused("unavailable")
            return self._sessions.issue(invitation, self._now())


class Test05SaveChecksAndThenWritesUnconditionally(TaskRepositorySuite):
    caught_by = ["TASK-REPO-09"]
    providers = ["sqlite"]
    schema = metadata

    class Store(SqlTaskRepository):
        def save(self, task, event=None):
            if self.get(task.tenant, task.id).revision != task.revision:
                raise RevisionConflict(task.id, task.revision)
            while True:
                with suppress(RevisionConflict):
                    whatever = self.get(task.tenant, task.id).revision
                    return super().save(replace(task, revision=whatever), event)

    def create(self, db):
        return self.Store(db.engine)


class Test06AddChecksAndThenInserts(PlantedRepository):
    caught_by = ["TASK-REPO-03"]

    class Store(MemoryTaskRepository):
        def add(self, task):
            if earlier := self.by_origin(task.tenant, task.origin_key):
                return earlier
            self.db.step("the round trip between the check and the insert")
            with self._lock:
                self._holders.pop(keys.origin(task.tenant, task.origin_key), None)
                self._tasks.pop((task.tenant, task.id), None)
                return self._put(replace(task, revision=1))


class Test07KeyLookupOmitsTheTenant(PlantedRepository):
    caught_by = ["TASK-REPO-05"]

    class Store(MemoryTaskRepository):
        def by_callback(self, tenant, key):
            return next((task for task in self._tasks.values() if task.callback_key == key), None)


class Test08AppendingBumpsTheRevision(PlantedRepository):
    caught_by = ["TASK-REPO-11"]

    class Store(MemoryTaskRepository):
        def append_event(self, tenant, id, event):
            if task := self.get(tenant, id):
                self.save(task, event)


class Test09VisibilityComesAfterCountingAndLimiting(PlantedRepository):
    caught_by = ["TASK-REPO-18"]

    class Store(MemoryTaskRepository):
        def search(self, actor, query):
            visible = super().search(actor, replace(query, limit=200, cursor=None)).items
            page = super().search(replace(actor, manager=True), replace(query, view="all"))
            return replace(page, items=[task for task in page.items if task in visible])


class Test10RosterAndLiveCandidatesAreOred(PlantedRepository):
    caught_by = ["TASK-REPO-16"]

    class Store(Rewritten):
        def seen(self, task):
            return replace(task, roster=None, users=task.users | (task.roster or set()))


class Test11TheCursorHasNoId(PlantedRepository):
    caught_by = ["TASK-REPO-22"]

    class Store(MemoryTaskRepository):
        def search(self, actor, query):
            page = super().search(actor, replace(query, limit=200))
            after = resume_after(query)
            rest = [t for t in page.items if not after or place_of(t, query).value != after.value]
            return page_of(rest, page.total, query)


class Test11TheCursorDropsUndatedTasks(PlantedRepository):
    caught_by = ["TASK-REPO-22"]

    class Store(MemoryTaskRepository):
        def search(self, actor, query):
            page = super().search(actor, query)
            if query.cursor and query.sort == "due":
                dated = super().search(actor, replace(query, undated=False))
                return Page(dated.items, page.total, dated.next_cursor)
            return page


class Test12UpdatedSortsByCreated(PlantedRepository):
    caught_by = ["TASK-REPO-21"]

    class Store(Rewritten):
        def seen(self, task):
            return replace(task, updated_at=task.created_at)


class Test13SearchIgnoresTags(PlantedRepository):
    caught_by = ["TASK-REPO-20"]

    class Store(Rewritten):
        def seen(self, task):
            return replace(task, tags=())


class Test13PercentIsAWildcard(PlantedRepository):
    caught_by = ["TASK-REPO-20"]

    class Store(MemoryTaskRepository):
        def search(self, actor, query):
            return super().search(actor, replace(query, text=query.text and query.text.strip("%")))


class Test14ASessionOutlivesItsInvitation(GuestSessionsSuite):
    caught_by = ["TASK-GUEST-03"]
    providers = ["memory"]

    class Store(MemoryGuestSessions):
        def issue(self, invitation, now):
            if now < invitation.expires_at:
                return super().issue(replace(invitation, expires_at=now + HOUR), now)

    def create(self, db, ttl):
        return self.Store(ttl)


class Test15ExpiredDeliveriesAreHiddenButKept(InvitationOutboxSuite):
    caught_by = ["TASK-OUTBOX-07"]
    providers = ["memory"]

    class Store(MemoryInvitationOutbox):
        def due(self, now, limit):
            expired = {id: one for id, one in self._held.items() if one[0].expires_at <= now}
            listed = super().due(now, limit)
            self._held.update(expired)
            return listed

    def create(self, db, **options):
        return self.Store(**options, storage=db.shared.setdefault("queues", Queues()))


class Test16InviteSavesAndThenEnqueues(PlantedServices):
    caught_by = ["TASK-FAULT-10"]

    class invitation_service(InvitationService):
        def invite(self, *request):
            outbox, held_back = self._outbox, []
            self._outbox = SimpleNamespace(enqueue=held_back.append)
            try:
                task = super().invite(*request)
            finally:
                self._outbox = outbox
            for delivery in held_back:
                outbox.enqueue(delivery)
            return task


class TestLastDeferralEmptiesTheQueue(InvitationOutboxSuite):
    caught_by = ["TASK-OUTBOX-06"]
    providers = ["memory"]

    class Store(MemoryInvitationOutbox):
        def defer(self, id, now):
            was_held = id in self._held
            super().defer(id, now)
            if was_held and id not in self._held:
                self._held.clear()

    def create(self, db, **options):
        return self.Store(**options, storage=db.shared.setdefault("queues", Queues()))


class TestSaveClearsTheSearchTextOfOthers(PlantedRepository):
    caught_by = ["TASK-REPO-26"]

    class Store(Rewritten):
        saved = None

        def save(self, task, event=None):
            self.saved = task.id
            return super().save(task, event)

        def seen(self, task):
            return task if self.saved in (None, task.id) else replace(task, summary="")
