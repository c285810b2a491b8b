"""Records and rules, with no SQL and no HTTP: storage reads what they need, and writes what they decide."""
