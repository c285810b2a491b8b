"""Learning: the replay, the counts, the covariance's updates and the three losses."""

from h2n.learning.learner import Learner

__all__ = ["Learner"]
