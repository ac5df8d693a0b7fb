"""Starts pytest processes for a command, and talks to them.

A command first starts the providers' servers, once (`servers.py`). It then asks a `Launcher`
(`launcher.py`) for as many child pytests as it needs, which may run at the same time. Each child
has a private folder, its `Channel` (`protocol.py`). The launcher writes a `Job` there, the child
appends `Event`s, and the launcher reads those as they come. When a child ends, however it ends,
the launcher removes the databases that it left.

`storeproof run` gives each child a provider. A command that makes its own use of the tests, such as
`storeproof mutate`, also gives it a `Task`: a plugin to run, with its own kinds of event.
"""

VARIABLE = "_STOREPROOF_JOB"
"""Names the folder of a child's channel. It is here since every pytest process looks for it."""
