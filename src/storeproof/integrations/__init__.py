"""Support for other tools."""
