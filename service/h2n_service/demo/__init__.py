"""A generated shop, and the simulated traffic behind `h2n demo`."""
