"""Reads and writes a run's files, and renders its record."""
