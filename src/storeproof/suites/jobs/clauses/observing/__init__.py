"""The job clauses about reading what a store holds, and what it has done."""
