"""How `storeproof run` runs a pytest for each provider.

`schedule.py` starts them side by side, as far as the cores allow, and runs again alone what failed
beside another. `parts.py` reads each one's record and says what is in doubt, and `display.py` shows
their progress and their output. `reversed_rows.py` adds the column of `--reverse-rows`.
"""
