"""The networks, their inputs, the covariance, and the scorers that run them. Start with algorithm.py."""

from h2n.model.parameters import snapshot_bytes_bound
from h2n.model.snapshot import Snapshot

__all__ = ["Snapshot", "snapshot_bytes_bound"]
