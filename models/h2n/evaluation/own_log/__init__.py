"""The own-log protocol: learn from the past of a log, and be paid for finding its future. All of it is internal."""
