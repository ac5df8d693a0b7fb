"""What differs between Linux, macOS and Windows. Other modules ask this one.

The parts for Windows have run only under Wine, and those for macOS have never run. Every child of a
run imports this as it starts, so each function imports what it needs.
"""

from __future__ import annotations

import os
import sys
from functools import cache

# Bound now, since a test may replace the module's functions.
from os import close, write
from os import open as open_file
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import asyncio
    import subprocess

IS_WINDOWS = sys.platform == "win32"
CAN_REMOVE_OPEN_FILES = not IS_WINDOWS
HAS_SHELL_SCRIPTS = not IS_WINDOWS
"""Whether a file that starts with `#!/bin/sh` can stand in for a program."""
BINARY = getattr(os, "O_BINARY", 0)
"""The flag of `os.open` without which Windows translates line ends."""
OWN_SESSION: dict[str, Any] = (
    {"creationflags": 0x200} if IS_WINDOWS else {"start_new_session": True}
)
"""The options of `Popen` that keep Ctrl-C from a process. 0x200 is CREATE_NEW_PROCESS_GROUP."""

_TERMINATE_FILE = "terminate"
_TERMINATE_POLL_SECONDS = 0.1
_STATX_BTIME, _AT_FDCWD = 0x800, -100
_LOCKFILE_EXCLUSIVE_LOCK = 2
_THREAD_QUERY_LIMITED_INFORMATION = 0x800


@cache
def _kernel32() -> Any:
    """Loads a copy of our own, since others may declare types on the one in `ctypes.windll`."""
    import ctypes

    return vars(ctypes)["WinDLL"]("kernel32")


# Files


def append(path: str, content: bytes) -> None:
    """Adds to the end of a file, whole, whoever else is doing so.

    On Windows, O_APPEND is a seek and then a write, so two processes could overwrite each other.
    They take turns by locking a byte far past the end, which stops no reader.
    """
    file = open_file(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | BINARY, 0o600)
    try:
        if sys.platform == "win32":
            import ctypes
            import msvcrt

            kernel, handle = _kernel32(), ctypes.c_void_p(msvcrt.get_osfhandle(file))
            pointer = ctypes.sizeof(handle)
            # An OVERLAPPED: two pointers, the byte's offset, and a third.
            far = bytes(2 * pointer) + (1 << 40).to_bytes(8, "little") + bytes(pointer)
            byte = ctypes.create_string_buffer(far)
            kernel.LockFileEx(handle, _LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, byte)
            try:
                write(file, content)
            finally:
                kernel.UnlockFileEx(handle, 0, 1, 0, byte)
        else:
            write(file, content)
    finally:
        close(file)


def birth_time(path: str) -> float | None:
    """Gives the time at which a file was created, or None if the file system keeps none.

    On Linux, `os.stat` does not give it.
    """
    if sys.platform != "linux":
        found = os.stat(path)
        return getattr(found, "st_birthtime", found.st_ctime if IS_WINDOWS else None)
    import ctypes
    import struct

    statx, buffer = getattr(ctypes.CDLL(None), "statx", None), ctypes.create_string_buffer(256)
    if statx is None or statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, buffer):
        return None
    (mask,) = struct.unpack_from("I", buffer)
    seconds, nanoseconds = struct.unpack_from("qI", buffer, 80)
    return seconds + nanoseconds / 1e9 if mask & _STATX_BTIME and seconds else None


def path_of_descriptor(descriptor: int) -> str:
    """Gives the path of an open folder. Windows has no such descriptors."""
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(
            fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).partition(b"\0")[0]
        )
    return os.readlink(f"/proc/self/fd/{descriptor}")


def path_of_uri(uri: str) -> str:
    """Gives the path in a `file:` URI. On Windows a slash comes before its drive."""
    from urllib.parse import unquote, urlsplit

    path = unquote(urlsplit(uri).path)
    return path[1:] if path.startswith("/") and os.path.splitdrive(path[1:])[0] else path


def relative_path(path: str | os.PathLike[str], start: str | os.PathLike[str] = ".") -> str:
    """Gives the path as seen from `start`, with forward slashes, which every system takes.

    A path on another drive stays absolute.
    """
    try:
        path = os.path.relpath(path, start)
    except ValueError:
        path = os.path.abspath(path)
    return path.replace(os.sep, "/")


def program_folders(*patterns: str) -> list[str]:
    """Lists the folders that match, newest version first. A pattern may name `$ProgramFiles`."""
    import glob
    import re

    found = [folder for one in patterns for folder in glob.glob(os.path.expandvars(one))]
    found = [folder for folder in found if os.path.isabs(folder)]
    return sorted(found, key=lambda one: list(map(int, re.findall(r"\d+", one))), reverse=True)


# Command lines


def command_line(*words: str) -> str:
    """Joins words into a command that can be pasted into a POSIX shell and into PowerShell.

    So one from CI on Linux also works on a Windows laptop. Only a word with a quote and a `$` or
    the like has no common form, and is written for this system's shell.
    """
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    import re
    import shlex

    single = "['\u2018-\u201b]"  # PowerShell takes typographic quotes for plain ones.
    if re.fullmatch(r"[\w+=:./-]+", word, re.ASCII):
        return word
    if not re.search(single, word):
        return f"'{word}'"
    if not re.search('["\u201c-\u201e$`\\\\!]', word):
        return f'"{word}"'
    return "'" + re.sub(single, r"\g<0>\g<0>", word) + "'" if IS_WINDOWS else shlex.quote(word)


def in_shell(args: str | list[str]) -> list[str]:
    """Gives the command that `Popen` runs for `shell=True`, as `os.system` does for a string."""
    import subprocess

    if IS_WINDOWS:
        return ["cmd", "/c", args if isinstance(args, str) else subprocess.list2cmdline(args)]
    return ["sh", "-c", args if isinstance(args, str) else args[0]]


def words_of_command(args: str) -> list[str]:
    """Reads a string that `Popen` is given with no shell: a whole command line on Windows."""
    if sys.platform == "win32" and args.strip() and not os.path.isfile(args):
        import ctypes

        split, count = ctypes.WinDLL("shell32").CommandLineToArgvW, ctypes.c_int()
        split.restype = ctypes.POINTER(ctypes.c_wchar_p)
        words = split(args.strip(), ctypes.byref(count))
        try:
            return list(words[: count.value])
        finally:
            _kernel32().LocalFree(words)
    return [args]


# Processes and threads


def has_fork() -> bool:
    return hasattr(os, "fork")


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)  # Only Linux has it.
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def unprivileged_account() -> dict[str, Any]:
    """Gives the options of `Popen` that run a program as `nobody`, if this process is root's."""
    if sys.platform == "win32" or os.geteuid() != 0:
        return {}
    import pwd

    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def interrupt_main_thread() -> None:
    """Does what Ctrl-C does, from any thread. On Windows, `os.kill` would end the process."""
    import signal

    if IS_WINDOWS:
        signal.raise_signal(signal.SIGINT)
    else:
        os.kill(os.getpid(), signal.SIGINT)


def terminate(process: subprocess.Popen[bytes], folder: str | os.PathLike[str]) -> None:
    """Sends SIGTERM to a child that has called `receive_termination` with the same folder.

    Windows has no signals between processes, and `Popen.terminate` allows no clean-up there. So a
    file stands for the signal.
    """
    if IS_WINDOWS:
        append(os.path.join(folder, _TERMINATE_FILE), b"")
    else:
        process.terminate()


def receive_termination(folder: str | os.PathLike[str]) -> None:
    """Has `terminate` raise SIGTERM in this process."""
    import signal
    import threading

    def watch() -> None:
        never, file = threading.Event(), os.path.join(folder, _TERMINATE_FILE)
        while not os.access(file, os.F_OK):
            never.wait(_TERMINATE_POLL_SECONDS)
        signal.raise_signal(signal.SIGTERM)

    if IS_WINDOWS:
        threading.Thread(target=watch, name="storeproof-termination", daemon=True).start()


def thread_activity(native_id: int) -> tuple[bool, str]:
    """Gives whether a thread may be asleep, and a value that changes once it has run.

    Linux counts the thread's sleeps, and Windows its processor time. macOS is not asked.
    """
    if sys.platform == "win32":
        import ctypes

        kernel, times = _kernel32(), [ctypes.c_uint64() for _ in range(4)]
        thread = ctypes.c_void_p(kernel.OpenThread(_THREAD_QUERY_LIMITED_INFORMATION, 0, native_id))
        kernel.GetThreadTimes(thread, *map(ctypes.byref, times))
        kernel.CloseHandle(thread)
        return True, str(times[2].value + times[3].value)
    try:
        with open(
            f"/proc/self/task/{native_id}/status", encoding="ascii", errors="replace"
        ) as file:
            status = file.read()
    except OSError:
        return True, ""
    return "\nState:\tS" in status, status.partition("\nvoluntary_ctxt_switches:")[2]


def process_activity(process: int) -> tuple[bool, str]:
    """Gives whether a process may be asleep, and the kernel's function that it waits in.

    Only Linux says.
    """
    from pathlib import Path

    try:
        status, wait = (Path(f"/proc/{process}/{name}").read_text() for name in ("status", "wchan"))
    except OSError:
        return True, ""
    return "\nState:\tS" in status, wait


def new_event_loop() -> asyncio.AbstractEventLoop:
    """Makes a loop that every async driver accepts. psycopg refuses Windows' default kind."""
    import asyncio

    return asyncio.SelectorEventLoop() if IS_WINDOWS else asyncio.new_event_loop()
