"""What a pytest process does last, after the application's own `atexit` functions."""

import atexit
import os
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec.structs import replace

from storeproof.coverage_gate.record import Record
from storeproof.observe.guard.journal import Journal, Refused
from storeproof.observe.guard.scratch import KeptScratch
from storeproof.plugin.run import Run
from storeproof.problems import Problem, StoreproofError
from storeproof.report.files import read_record, write_report


def stack_until_exit() -> ExitStack:
    """Gives a stack that closes after every later `atexit` function, and never in a fork."""
    stack, process = ExitStack(), os.getpid()
    atexit.register(lambda: stack.close() if os.getpid() == process else None)
    return stack


def own_journal_of_run(run: Run) -> None:
    """Does `own_journal` for plain pytest, whose journal is the run's own folder."""
    kept = run.at_start.kept or KeptScratch(run.paths.project)
    own_journal(run.journal, kept, run.paths.out, stack_until_exit())


def own_journal(journal: Journal, kept: KeptScratch, out: Path, until_exit: ExitStack) -> None:
    """Makes this process remove the journal at exit, and fail for refusals after its verdict."""
    late: list[Refused] = []
    until_exit.callback(lambda: _fail_the_run([one.problem for one in late], out))
    until_exit.enter_context(kept.during(journal))
    until_exit.callback(lambda: late.extend(journal.read(Refused)))


def _fail_the_run(problems: list[Problem], out: Path) -> None:
    if not (problems := list(dict.fromkeys(problems))):
        return
    print("storeproof: the run has failed after all.", *problems, sep="\n", file=sys.stderr)
    record = read_record(out)
    if isinstance(record, Record) and record.verdict != "unfinished":
        errors, shown = record.errors + problems, record.problems + problems
        with suppress(StoreproofError):
            write_report(out, replace(record, verdict="fail", errors=errors, problems=shown))
        if record.green:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(1)  # pytest has returned its exit code, and nothing else can change it now.
