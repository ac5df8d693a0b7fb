"""Works out the configuration of a project that has tests already, for `storeproof init`.

Reading comes first, and imports nothing of the project. `sources.py` holds its files, and
`variables.py`, `selectors.py` and `django_module.py` find candidates in them. `reading.py` makes
those into a first `Guess`.

Reading cannot tell which candidates matter, so `trial.py` then runs a sample of the tests with the
guess, in a child pytest (`plugin/tasks/trial.py`) that reports what it saw (`events.py`).
`revising.py` says what to try next, and the guess under which most tests worked is kept.

For example, a project's code reads `DATABASE_URL`, and so the first guess sets that. The sample
passes, but its statements went to an engine on `sqlite://`. The second guess adds `redirect`, the
same tests reach PostgreSQL, and that guess is written.

`summary.py` says what was seen, `table.py` adds the guess to pyproject.toml, and `workflow.py`
writes the CI job, with the commands of `installing.py`.
"""
