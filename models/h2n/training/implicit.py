"""Logs of positives only, such as purchases.

They tell how popular an item is and whom it suits, but no rate. Taken as rewards they would promise far more than any
item earns, and the policy would then abandon each good item for one that it has not yet found disappointing.
"""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from h2n.model.signals import ITEM_PRIOR
from h2n.schema.records import Label
from h2n.schema.tuning import Tuning
from h2n.training.counts import Counts
from h2n.training.replay import Examples

NEGATIVES = 4


def with_negatives(labels: Sequence[Label], lowest: float, random: np.random.Generator) -> list[Label]:
    """Items drawn by popularity stand in for those passed over."""
    positives = [label for label in labels if label.implicit]
    if not positives:
        return list(labels)
    chosen = {(label.user_id, label.item.id) for label in positives if label.user_id is not None}
    items = [positives[index].item for index in random.integers(len(positives), size=len(positives) * NEGATIVES)]
    drawn, examples = iter(items), []
    for label in labels:
        examples += [label] + [
            Label(label.context, label.user_id, item, lowest, implicit=True, placement=label.placement)
            for item in islice(drawn, NEGATIVES if label.implicit else 0)
            if item.id != label.item.id and (label.user_id, item.id) not in chosen
        ]
    return examples


def scale_implicit(sample: Examples, counts: Counts, tuning: Tuning) -> None:
    """Gives a sample's implicit examples the scale that live rewards have now.

    An item's examples then average what its signals alone predict, so the network learns only whom it suits.
    """
    implicit, totals, signals = sample.implicit, counts.totals, counts.signals
    if implicit.any():
        implied = counts.implied(sample.items.tokens[implicit, 0])
        unlabelled = np.stack([0 * implied, 0 * implied, implied, 0 * implied], 1)
        sample.signals[implicit, signals.columns("item")] = signals.of_items(unlabelled, totals, tuning)
        sample.rewards[implicit] *= NEGATIVES * ITEM_PRIOR * implied * totals.implied_reward
