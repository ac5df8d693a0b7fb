"""Threads and event loops. Nothing here knows of databases.

A driver or a test may hang, and the run must still end. So work that could hang goes to a daemon
thread (`threads.py`), and the caller waits with a deadline. Synchronous code reaches async code
through a loop on a thread of its own (`loop.py`), or by borrowing the test's loop while the test's
thread is blocked (`borrowed_loop.py`).
"""
