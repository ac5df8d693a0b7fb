"""`storeproof mutate`: breaks the SQL that tests send, to see which breaks no test notices."""
