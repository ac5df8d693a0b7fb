"""What the commands that look for untested behaviour have in common.

Such a command reports each thing that the tests do not assert as a `Finding` (`model.py`).
`places.py` gives it the application's line, from the stack of the statement. Its id is a hash that
leaves line numbers out, so that an entry in the accepted file (`accepted.py`) outlasts edits.
`text.py` shows the worst ones, grouped by function, and `file.py` lists them all as JSON. A finding
never changes the gate's record.
"""
