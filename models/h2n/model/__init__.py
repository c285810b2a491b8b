"""The networks, their inputs and the covariance. Start with algorithm.py."""
