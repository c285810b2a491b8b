"""Logs of positives only, such as purchases.

They tell how popular an item is and whom it suits, but no rate. Taken as rewards they would promise far more than any
item earns, and the policy would then abandon each good item for one that it has not yet found disappointing.
"""

from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np

from h2n.catalog import Catalog
from h2n.device import Array
from h2n.features.history import HISTORY_PRIOR
from h2n.learning.ledger import Ledger
from h2n.policy.totals import Totals
from h2n.records import Label
from h2n.tuning import Tuning

NEGATIVES = 4
# Of the mean reward. Where every item is rare, this still lets the network learn taste.
_LEAST_GUESS = 0.1


def with_negatives(
    labels: Sequence[Label], catalog: Catalog | None, lowest: float, random: np.random.Generator
) -> list[Label]:
    """Items drawn at random stand in for those passed over: one uniformly, and the others by popularity."""
    positives = [label for label in labels if label.implicit]
    if not positives:
        return list(labels)
    chosen = {(label.user_id, label.item.id) for label in positives if label.user_id is not None}
    items = [positives[index].item for index in random.integers(len(positives), size=len(positives) * NEGATIVES)]
    if catalog:
        items[::NEGATIVES] = map(catalog.store.item, random.choice(catalog.eligible_rows, len(positives)).tolist())
    drawn, examples = iter(items), []
    for label in labels:
        examples += [label] + [
            Label(label.context, label.user_id, item, lowest, implicit=True)
            for item in islice(drawn, NEGATIVES if label.implicit else 0)
            if item.id != label.item.id and (label.user_id, item.id) not in chosen
        ]
    return examples


def scale_implicit(sample: Mapping[str, Array], items: Ledger, totals: Totals, tuning: Tuning) -> None:
    """Gives a sample's implicit examples the scale that live rewards have now.

    An item's examples then average what its history alone predicts, so the network learns only whom it suits.
    """
    implicit = sample["implicit"]
    if implicit.any():
        guesses = items["implied"][items.rows(sample["item.tokens"][implicit, 0])] * totals.implied_reward
        sample["history"][implicit, 0] = guesses * tuning.item_history
        sample["rewards"][implicit] *= NEGATIVES * HISTORY_PRIOR[0] * (guesses + _LEAST_GUESS * totals.mean_reward)
