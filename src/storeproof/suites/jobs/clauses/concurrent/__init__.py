"""The job clauses about callers that overlap, crash or share a transaction."""
