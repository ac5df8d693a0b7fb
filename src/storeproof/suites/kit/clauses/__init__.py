"""What the shipped clauses are written with. A store needs none of it."""
