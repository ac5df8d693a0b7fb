"""`storeproof migrations`: runs each migration when empty, down and up again, and over rows.

The command starts one process for each provider, which lends the application a database as under
`storeproof run`. There a `History` (`history.py`) stands for Alembic or Django, and `walk.py` goes
through it once. Say that the second migration adds a NOT NULL column to `logins`:

1. It is applied to the empty database. Its statements name `logins` (`attempts.py`), so only that
   table and its relatives are reflected (`tables.py`) and filled. That keeps the time linear.
2. The database is copied (`checkpoints.py`), and the migration is run down and up again.
3. The copy from before it is restored, `logins` gets rows (`rows.py`, `values.py`), and the
   migration runs again. The database refuses it. `over_rows.py` then tries fewer kinds of row, to
   tell a fault of the migration from one of the generated values. Had it passed, `losses.py`
   would have compared the rows.
4. The copy from after it is restored, and the next migration follows.

The process posts `events.py`'s events, from which `results.py` makes the findings and the table.
"""
