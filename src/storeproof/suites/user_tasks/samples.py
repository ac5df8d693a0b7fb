"""Records for clauses to store."""

from typing import Any

from storeproof.suites.kit.clock import MINUTE, START
from storeproof.suites.kit.names import own_words
from storeproof.suites.user_tasks.checks import MAX_CHARS
from storeproof.suites.user_tasks.hashes import hash_of
from storeproof.suites.user_tasks.records import Actor, Event, Invitation, Task

TENANT = "acme"
HOUR = 60 * MINUTE

LONGEST = "🔑" * MAX_CHARS
"""200 characters, 400 UTF-16 units and 800 bytes."""
LONGEST_GUEST = f"guest:{LONGEST}:{LONGEST}"
NAMES = [
    *["a", "A", "a ", " a", " ", "e", "é", "e\u0301", "ß", "ss", "1", "01"],
    *["a_", "a%", "ab", "a,b", "a'\"\\", "[a]", "\uff5e", "🔑", "🔒", LONGEST, LONGEST[1:] + "🔒"],
]
"""Valid names that a collation, a wildcard, a separator or a short column would confuse.

U+FF5E sorts before an emoji by code point, and after it in UTF-16.
"""
WORDS = ["a", *own_words("events tasks task origin callback token sessions due queue")]

SPLITS = [("a", f"b{mark}c") for mark in ("", ":", "/", "|")]
SPLITS += [(f"a{mark}b", "c") for mark in ("", ":", "/", "|")]
"""Distinct pairs of names that become one if they are joined carelessly."""


def new_task(id: str = "task", **fields: Any) -> Task:
    usual = {"tenant": TENANT, "origin_key": id, "callback_key": id, "title": "Sign off"}
    usual_times = {"created_at": START - HOUR, "updated_at": START - HOUR}
    return Task(id=id, **{**usual, **usual_times, **fields})


def keyed_task(id: str = "task", tenant: str = TENANT, **fields: Any) -> Task:
    """One whose id, keys and token hash all differ."""
    keys = {"origin_key": f"origin of {id}", "callback_key": f"callback of {id}"}
    invitations = {"invitations": (new_invitation(id, tenant=tenant),)}
    return new_task(id, tenant=tenant, **{**keys, **invitations, **fields})


def new_invitation(
    task_id: str = "task", id: str = "invitation", tenant: str = TENANT, **fields: Any
) -> Invitation:
    usual = {
        "recipient": "guest@example.com",
        "token_hash": hash_of(token_of(task_id, id, tenant)),
        "actions": ("approve",),
        "expires_at": START + HOUR,
    }
    return Invitation(tenant=tenant, task_id=task_id, id=id, **{**usual, **fields})


def token_of(task_id: str = "task", id: str = "invitation", tenant: str = TENANT) -> str:
    """The token of `new_invitation`."""
    return hash_of(repr((tenant, task_id, id)))[:43]


def new_event(id: str = "event", **fields: Any) -> Event:
    return Event(id=id, **{"kind": "noted", "user": "ann", "at": START, **fields})


def member(user: str = "ann", *groups: str, tenant: str = TENANT) -> Actor:
    return Actor(tenant=tenant, user=user, groups=frozenset(groups))


def manager(tenant: str = TENANT) -> Actor:
    return Actor(tenant=tenant, user="boss", manager=True)
