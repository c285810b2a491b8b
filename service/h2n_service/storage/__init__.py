"""SQL, the only truth, and the caches in front of it."""
