"""Runs a project's own tests, unedited, in a process that has one provider.

`modes.py` starts before pytest imports the project. It has `app.py` create a database and put its
address where the application looks. `collection.py` and `execution.py` extend the parts of plain
pytest: every test is expected, keeps its id, and uses the application's database (`namespaces.py`).
A skip counts as a declared gap only if `skips.py` finds that no database error led to it.
"""
