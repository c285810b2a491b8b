"""Which items get scored: the eligible pool, and the sources of candidates. Start with candidates.py."""
