"""What `storeproof races` costs against a plain run, and whether it finds each planted fault.

    python benchmarks/races.py
    python benchmarks/races.py --in FOLDER [-- PYTEST ARGS]

The first form searches the three applications of tests/races/planted, with and without their
faults. The second takes a project that is configured for `storeproof run`. Both use the first of
STOREPROOF_POSTGRES, STOREPROOF_MYSQL and STOREPROOF_MARIADB that is set, or else SQLite. The plain
run is that of pytest on the same provider. Neither uses a kept schema.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PLANTED = Path(__file__).parents[1] / "tests/races/planted"
FAULTS = 5
SERVERS = [
    name for name in ("postgres", "mysql", "mariadb") if os.getenv(f"STOREPROOF_{name.upper()}")
]


def measure(title, folder, arguments, **variables):
    """Prints the times and the counts, and gives the findings that are no advice."""
    with tempfile.TemporaryDirectory() as out:
        options = f"--storeproof-provider={[*SERVERS, 'sqlite'][0]}", f"--storeproof-out={out}"
        seconds = []
        for command in ["pytest"], ["storeproof", "races"]:
            began = time.perf_counter()
            words = [sys.executable, "-m", *command, *options, "--create-db", *arguments]
            subprocess.run(words, cwd=folder, env=os.environ | variables, capture_output=True)
            seconds.append(time.perf_counter() - began)
        result = json.loads(Path(out, "races.json").read_text())
    assert result["finished"]
    found = [one for one in result["findings"] if not one["advice"]]
    print(
        f"{title:20} plain {seconds[0]:6.1f} s, races {seconds[1]:6.1f} s, ratio "
        f"{seconds[1] / seconds[0]:.1f}; {len(found)} of {len(result['findings'])} are no advice",
        flush=True,
    )
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arguments", nargs="*")
    parser.add_argument("--in", dest="folder")
    given = parser.parse_args()
    if given.folder:
        measure(given.folder, given.folder, given.arguments)
        return
    for application in "django", "flask", "fastapi":
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(PLANTED / application, folder, dirs_exist_ok=True)
            assert len(measure(application, folder, [])) == FAULTS
            assert not measure(f"{application}, corrected", folder, [], FIXED="1")


if __name__ == "__main__":
    main()
