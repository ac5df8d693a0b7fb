"""One actor: its thread, its connections, and what became of it.

`threads.py` gives each actor of an iteration a thread, and stops those that outlast the deadline. A
`RunningActor` (`running.py`) is asked before each step, and rolls back its connections as a dead
process would. Its end is an `Attempt` (`attempt.py`). `thread_probe.py` tells an actor that waits
for a Python lock from one that is only slow.
"""
