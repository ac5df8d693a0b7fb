"""Which commit a checkout is at."""

import shutil
import subprocess
from pathlib import Path


def head_of(folder: Path) -> str:
    """Blank outside git."""
    if not shutil.which("git"):
        return ""
    command = ["git", "-C", str(folder), "rev-parse", "--verify", "-q", "HEAD"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
