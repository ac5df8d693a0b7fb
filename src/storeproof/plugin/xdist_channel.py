"""Messages between xdist's controller and its workers.

xdist has no channel at the moment that matters, between collecting and running: only then does the
controller learn whether there is a reason to start servers.
"""

from pathlib import Path
from typing import TypeVar

import msgspec

from storeproof.report.files import write

T = TypeVar("T")
PROVIDERS = "providers"


def post(channel: Path, name: str, content: object) -> None:
    channel.mkdir(mode=0o700, exist_ok=True)
    write(channel / name, msgspec.json.encode(content))


def fetch(channel: Path, name: str, shape: type[T]) -> T:
    return msgspec.json.decode((channel / name).read_bytes(), type=shape)
