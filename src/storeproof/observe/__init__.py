"""Sees what the code under test sends to a database."""
