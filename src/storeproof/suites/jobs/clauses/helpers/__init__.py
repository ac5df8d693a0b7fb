"""What the job clauses use to prepare a store and to read it."""
