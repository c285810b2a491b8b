"""An item that a user keeps seeing and ignoring loses part of its score for that user.

An ignored item yields its label late or never, so showings are counted, and labels only say how much each costs.
"""

from h2n.model.keyed import scrambled
from h2n.runtime.arrays import Array, Numbers

# One showing says little: most items that are taken in the end were passed over first.
FREE_SHOWINGS = 1
# Until rewards show how much is really lost.
KEPT_PER_SHOWING = 0.7
# Counts stop here, at a twelfth of the score. Among items that have all faded, the model's order returns.
MOST_SHOWINGS = 8


def faded(score: Numbers, kept: Numbers) -> Numbers:
    """A score below zero falls too."""
    return score - (1 - kept) * abs(score)


def fading_keys(pairs: Array, own_counts: Array) -> Array:
    """The user's number of events with the item is part of the key, so that a new event starts a fresh count."""
    keys: Array = pairs ^ scrambled(own_counts)
    return keys
