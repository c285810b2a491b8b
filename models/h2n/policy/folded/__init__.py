"""The CPU's scorer for the `default` network. It gives the general scorer's numbers, from far fewer operations."""
