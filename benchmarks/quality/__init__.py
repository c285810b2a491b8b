"""How good the recommendations are, on public data."""
