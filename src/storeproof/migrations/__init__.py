"""`storeproof migrations`: runs each migration when empty, down and up again, and over rows.

The command starts one process for each provider, which lends the application a database as under
`storeproof run`. There a `History` (`history.py`) stands for Alembic or Django, and `walk.py` goes
through it once. Say that the second migration adds a NOT NULL column to `logins`:

1. It is applied to the empty database. Its statements name `logins` (`attempts.py`), so only that
   table and its relatives are reflected (`tables.py`) and filled. That keeps the time linear.
2. It is run down, and the schema is compared with the one before.
3. `logins` gets rows (`rows.py`, `values.py`), and the migration runs again. Had that passed,
   `losses.py` would have compared the rows, and they would have been deleted for the next
   migration. So most migrations need no copy of the database.
4. But the database refuses it. A downgrade or a DELETE may have left something, so nothing is
   reported yet: the checks are repeated, each on a database that only the earlier migrations have
   changed (`checkpoints.py`). `over_rows.py` then tries fewer kinds of row, to tell a fault of the
   migration from one of the generated values.

At the end the whole history is applied to a new database, which is compared with the models.
The process posts `events.py`'s events, from which `results.py` makes the findings and the table.
"""
