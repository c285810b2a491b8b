"""How strongly links lead from the user's items, or from the seeds, to an item. history/reach.py sums them."""

import numpy as np

from h2n.features.declaring import Pair, feature
from h2n.history.reach import DISLIKED, FOLLOWS, RECENT_SUMS, SECOND_STEP, SIMILAR, SPANS, TOGETHER_SUM
from h2n.history.tables import TOGETHER
from h2n.history.tastes import WEIGHT
from h2n.runtime.compiled.lanes import f32

_MOST_REPELLED = 0.95


@feature(SPANS, scale=100)
def similar(pair: Pair, span: int) -> float:
    """Who else took both."""
    return f32(pair.user.neighbours.values[pair.place, SIMILAR + span])


@feature(SPANS, scale=20)
def follows(pair: Pair, span: int) -> float:
    return f32(pair.user.neighbours.values[pair.place, FOLLOWS + span])


@feature(prior=0.3, scale=7)
def similar_share(pair: Pair) -> float:
    """Beside the best item's."""
    return f32(pair.user.neighbours.values[pair.place, SIMILAR] / pair.user.best[SIMILAR])


@feature(prior=0.3, scale=7)
def follows_share(pair: Pair) -> float:
    return f32(pair.user.neighbours.values[pair.place, FOLLOWS + 1] / pair.user.best[FOLLOWS + 1])


@feature(prior=1.0, scale=100)
def same_basket(pair: Pair) -> float:
    """Only for seeds that ask for it."""
    return f32(pair.user.neighbours.values[pair.place, TOGETHER_SUM] * (pair.user.relation == TOGETHER))


@feature(scale=300)
def second_step(pair: Pair) -> float:
    """What follows the items that follow the user's."""
    return f32(pair.user.neighbours.values[pair.place, SECOND_STEP] * (pair.user.relation != TOGETHER))


@feature(scale=30)
def second_step_share(pair: Pair) -> float:
    return f32(second_step(pair) / pair.user.best[SECOND_STEP])


@feature(RECENT_SUMS, prior={"after": 0.1, "same_visit": 0.1}, scale=300)
def recent(pair: Pair, column: int) -> float:
    return f32(pair.user.recent.values[pair.recent_place, column])


@feature(prior=-np.log(2), is_learned=False)
def repulsion(pair: Pair) -> float:
    """By how much an item's odds are divided, as it is more like what the user disliked than like what they liked.

    Dislikes are too few to learn a weight for.
    """
    sums = pair.user.neighbours.values
    disliked, liked = max(sums[pair.place, DISLIKED], f32(0)), max(sums[pair.place, SIMILAR], f32(0))
    share = max(disliked / (disliked + liked + f32(0.01)), -pair.user.tastes.figures[pair.taste, WEIGHT])
    return f32(1) / (f32(1) - f32(_MOST_REPELLED) * share) - f32(1)
