"""Writes a file so that its readers see the old content or the new, and never a part."""

import os
import secrets
from pathlib import Path

from storeproof.problems import StoreproofError


def write(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(content)
            os.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        cause = f"{path} cannot be written: {error.strerror}."
        raise StoreproofError(
            "cannot-write", cause, "Make room, or name a place that you may write."
        ) from None
