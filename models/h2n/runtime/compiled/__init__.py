"""What compiled code stands on: its vectors, its records, and its cache on disk."""
