"""Throwaway servers, which live for one run.

`containers.py` starts one from an image. `readiness.py` has what that shares with a server from
local binaries: a new password, and a wait that ends early if the run is interrupted.
"""
