"""One module for each subcommand of `storeproof`.

`storeproof.cli` imports a command only when it is called. A command reads the project's settings,
starts any pytest through `storeproof.launch`, and prints through `show.py`. It reports bad input by
raising `StoreproofError`, which `cli` prints with no traceback. `finding_options.py` has the
options of the commands that report findings.
"""
