"""Keeps a built schema between runs, for as long as nothing that its build read has changed.

`watching.py` observes a build, and lists its `Inputs`: modules, files, folders, variables and
settings. `inputs.py` makes one digest of their present state. `store.py` keeps the list, that
digest and a copy of the database in the user's cache. A later run digests the same inputs again,
and takes the copy only if the two digests are equal.

Say that migration 0002 imports `shop.prices`, which reads `prices.csv`. The inputs are those three
files and the listing of `migrations/`. An edit to any, or a new migration, changes the digest. An
edit to a test does not. A build that does what no copy would repeat, such as starting a program, is
not kept at all.
"""
