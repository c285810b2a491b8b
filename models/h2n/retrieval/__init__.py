"""Which items get scored: the eligible pool, and one file for each source of candidates."""
