"""Throwaway servers, which live for one run.

`containers.py` starts one from an image. `local.py` starts one from this machine's binaries, on a
copy of a data folder that `kept_folders.py` has kept, under a `supervisor.py` that outlives a
killed run. `readiness.py` has what both need: a new password, and a wait that Ctrl-C can end.
"""
