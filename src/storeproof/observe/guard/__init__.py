"""Keeps every process of a run away from data that the run did not create.

`guard.py` is asked before each statement, each step on a file (`file_steps.py`) and each new
process (`children.py`). It lets through what is *ours*: a namespace that Storeproof lent, or
something that the run was seen to create (`access.py`, `scratch.py`). A run's processes tell each
other what they created through one `journal.py`.

For example, a test runs `python manage.py seed`. The child finds `_STOREPROOF_GUARD` in its
environment, and `storeproof.bootstrap` gives it a guard of its own (`child.py`). It connects to
`dev.db`, which no process has noted as made, so its statement is refused. It also appends the
refusal to its parent's reports. The parent reads those as the test ends, and fails the test
whatever became of the child's exit code.

`confinement.py` adds stricter limits for code that is given wrong results on purpose.
"""
