"""Choosing: the networks, the covariance, the two levels of scoring, slates and snapshots."""

from h2n.policy.model import snapshot_bytes_bound
from h2n.policy.policy import Policy
from h2n.policy.snapshot import Snapshot

__all__ = ["Policy", "Snapshot", "snapshot_bytes_bound"]
