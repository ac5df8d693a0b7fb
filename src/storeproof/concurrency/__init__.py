"""Threads and event loops. Nothing here knows of databases."""
