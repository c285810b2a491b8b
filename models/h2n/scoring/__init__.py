"""The category filter, the arm network and its UCB: by a compiled kernel on a CPU, or in batches of torch anywhere."""
