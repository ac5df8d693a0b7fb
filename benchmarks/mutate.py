"""What `storeproof mutate` costs beside a plain run, and whether its probes can be trusted.

    python benchmarks/mutate.py [--thorough] [--in FOLDER] [PYTEST ARGS]

By default it takes the shipped contract for chat messages, on SQLite and on each server whose
variable is set. `--in` takes another project, whose tests must pass. `--thorough` adds
a run in which every test that reaches a mutant is rerun.
It exits with 1 if a target is missed.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from storeproof.mutation.model import load_mutants

DEFAULT = ["tests/suites/chat/test_enrolments.py"]


def timed(folder, *arguments):
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", *arguments, f"--storeproof-out={out}"]
        began = time.perf_counter()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        seconds, found = time.perf_counter() - began, load_mutants(Path(out))
    if done.returncode or (found and not found.mutants):
        sys.exit(done.stdout + done.stderr)
    return seconds, found


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--thorough", action="store_true")
    parser.add_argument("--in", dest="folder")
    given, arguments = parser.parse_known_args()
    if not given.folder:
        given.folder, arguments = Path(__file__).parents[1], arguments or DEFAULT
    plain, _ = timed(given.folder, "pytest", *arguments)
    ours, found = timed(given.folder, "storeproof", "mutate", *arguments)
    invalid = sum(mutant.status == "invalid" for mutant in found.mutants)
    print(f"on {', '.join(found.providers)}; {len(found.left_out)} tests left out")
    print(f"plain {plain:.1f} s, mutate {ours:.1f} s, ratio {ours / plain:.1f} (at most 10)")
    print(f"{len(found.unreadable)} of {found.statements} statements unreadable (at most 1%)")
    print(f"{invalid} of {len(found.mutants)} mutants invalid (under 1%)", flush=True)
    missed = [
        ours > 10 * plain,
        100 * len(found.unreadable) > found.statements,
        100 * invalid >= len(found.mutants),
    ]
    if given.thorough:
        quiet = [mutant.id for mutant in found.mutants if mutant.status == "never_mattered"]
        only = f"--only={','.join(quiet)}"
        full = quiet and timed(given.folder, "storeproof", "mutate", "--thorough", only, *arguments)
        killed = [mutant for mutant in full[1].mutants if not mutant.survived] if full else []
        print(
            f"{len(killed)} of {len(quiet)} that never mattered are killed by a full rerun (none)"
        )
        missed.append(killed)
    sys.exit(any(missed))


if __name__ == "__main__":
    main()
