"""The kept schemas, each one file in the user's cache.

A file appears by a rename and begins with a checksum, so a damaged one is only a miss. Without a
cache that can be written, each run builds its own schema.
"""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec
from filelock import FileLock
from platformdirs import user_cache_path

from storeproof.problems import StoreproofError
from storeproof.providers.kept_schemas.inputs import Inputs
from storeproof.providers.sql.reset import Copy
from storeproof.writing import write

MAX_KEPT = 40
MAX_BYTES = 512 << 20
WAIT_SECONDS = 600
"""How long a process waits for another's build of the same schema, before it builds its own."""
_CHECKSUM_BYTES = 32


class Kept(msgspec.Struct):
    inputs: Inputs
    digest: str
    built_at: float
    copy: Copy


@contextmanager
def one_at_a_time(key: str) -> Iterator[None]:
    """Lets one process build a schema, while others wait to take its copy."""
    with ExitStack() as locked:
        with suppress(OSError):
            _home().mkdir(mode=0o700, parents=True, exist_ok=True)
            locked.enter_context(FileLock(_home() / f"{key}.lock", timeout=WAIT_SECONDS))
        yield


def find(key: str, digest_of: Callable[[Inputs], str]) -> Kept | None:
    """Gives the schema under this key whose inputs are now as they were when it was built."""
    for file in _newest_first(f"{key}-*.schema"):
        with suppress(OSError, msgspec.DecodeError, UnicodeError):
            content = memoryview(file.read_bytes())
            checksum, body = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if hashlib.sha256(body).digest() == checksum:
                kept = msgspec.msgpack.decode(body, type=Kept)
                if digest_of(kept.inputs) == kept.digest:
                    os.utime(file)
                    return kept
    return None


def keep(key: str, kept: Kept) -> None:
    """Adds a schema, and removes those that were used longest ago beyond the limits."""
    with suppress(OSError, StoreproofError, UnicodeError):
        body = msgspec.msgpack.encode(kept)
        write(_home() / f"{key}-{kept.digest}.schema", hashlib.sha256(body).digest() + body)
        size = 0
        # This also counts what a cut-short write has left.
        for number, file in enumerate(_newest_first("*.schema*"), 1):
            size += file.stat().st_size
            if number > MAX_KEPT or size > MAX_BYTES:
                file.unlink()
        for lock in _newest_first("*.lock")[MAX_KEPT:]:
            lock.unlink()


def _newest_first(pattern: str) -> list[Path]:
    try:
        return sorted(_home().glob(pattern), key=os.path.getmtime, reverse=True)
    except OSError:  # Another run has just removed one.
        return []


def _home() -> Path:
    return user_cache_path("storeproof", appauthor=False) / "schemas"
