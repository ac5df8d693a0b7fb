"""What a user declares: suites, clauses and enrolments, and how they are read."""
