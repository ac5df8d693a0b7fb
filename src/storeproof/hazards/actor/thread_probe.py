"""Looks at an actor that is taking no step, to tell one that waits for a lock from a slow one."""

import dis
import gc
import linecache
import re
import sys
import sysconfig
import threading
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FrameType
from typing import Literal

from storeproof.systems import process_activity, thread_activity

_STANDARD = sysconfig.get_path("stdlib")
_OWN_WORK = {"Thread.join", "Thread.start"}


@dataclass(frozen=True)
class ThreadSample:
    """Where a thread is. It equals an earlier sample only if the thread has not moved."""

    doing: Literal["lock", "flock", "signal", "sleep", "work", "other"]
    """`signal` is a wait for an event, a condition or a queue."""
    place: tuple[tuple[int, int], ...] = ()
    activity: str = ""


def sample_thread(thread: threading.Thread) -> ThreadSample:
    frames = _frames(thread)
    asleep, activity = thread_activity(thread.native_id or 0)
    # On a loaded machine, a thread that has been given its lock may not have run yet.
    if not frames or not asleep or any(f.f_code.co_name == "__connect" for f in frames):
        return ThreadSample("work")
    place = tuple((id(frame), frame.f_lasti) for frame in frames)
    return ThreadSample(_doing(frames), place, activity)


def sample_process(process: int) -> ThreadSample:
    """Does the same for an actor in a process of its own. Only Linux says more than `other`."""
    is_asleep, wait = process_activity(process)
    if not is_asleep:
        return ThreadSample("work")
    is_file_lock = re.search(r"flock|locks_lock|fcntl_setlk", wait)
    return ThreadSample("flock" if is_file_lock else "other")


def _doing(frames: list[FrameType]) -> Literal["lock", "flock", "signal", "sleep", "other"]:
    top = frames[0]
    if _module(top) == "threading":
        # To wait for a future or a thread is to wait for the actor's own work.
        own = any(
            frame.f_code.co_qualname in _OWN_WORK or _module(frame).startswith("concurrent.")
            for frame in frames[:3]
        )
        return "other" if own else "signal"
    line = linecache.getline(top.f_code.co_filename, top.f_lineno or 0)
    if re.search(r"\b(flock|lockf)\(", line):
        return "flock"
    # With no frame above it, the `__enter__` that is running is written in C.
    if top.f_lasti in _enter_offsets(top.f_code) or re.search(r"\bacquire\(", line):
        return "lock"
    return "sleep" if "sleep(" in line else "other"


@lru_cache(256)
def _enter_offsets(code: CodeType) -> set[int]:
    """Where `with` calls `__enter__`: one instruction until Python 3.13, and then a plain call."""
    return {
        this.offset
        for previous, this in pairwise(dis.get_instructions(code))
        if this.opname == "BEFORE_WITH"
        or (previous.opname, previous.argrepr) == ("LOAD_SPECIAL", "__enter__")
    }


def current_line(thread: threading.Thread) -> str:
    """The innermost line that is neither Python's nor ours."""
    for frame in _frames(thread):
        file = frame.f_code.co_filename
        standard = file.startswith(_STANDARD) and "-packages" not in file
        if not standard and not _module(frame).startswith(
            ("storeproof.hazards", "storeproof.observe", "storeproof.concurrency")
        ):
            return f"{file}:{frame.f_lineno}"
    return "an `await`"


def _frames(thread: threading.Thread) -> list[FrameType]:
    # On Python 3.11, a collection in mid-walk lets the thread run on and free what is being read.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return _walk(thread.ident or 0)
    finally:
        if collecting:
            gc.enable()


def _walk(ident: int) -> list[FrameType]:
    frames = []
    frame = sys._current_frames().get(ident)
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
