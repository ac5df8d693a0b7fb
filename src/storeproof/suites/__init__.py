"""The contracts that Storeproof ships, and their kit."""
