"""How much an item resembles the user's items, or the seeds. history/likes.py measures it."""

from h2n.features.declaring import Pair, feature
from h2n.history.likes import CATEGORIES, CATEGORY_WEIGHT, LABEL_WEIGHT, LABELS, LIFT, VECTOR_WEIGHT
from h2n.runtime.compiled.lanes import f32

# Two items that are just alike have the value 1.
_SCALE = 15


@feature(["all", "latest"], prior=0.3, scale=_SCALE)
def like_labels(pair: Pair, span: int) -> float:
    """Tags, a brand, the words of a title."""
    return f32(pair.likeness[LABELS + span])


@feature(["all", "latest"], prior=0.3, scale=_SCALE)
def like_categories(pair: Pair, span: int) -> float:
    return f32(pair.likeness[CATEGORIES + span])


@feature(scale=_SCALE, prior=0.5)
def like_vectors(pair: Pair) -> float:
    """Unrelated embeddings often have a cosine of a half or more, so it is raised to a power."""
    return max(pair.cosine, 0.0) ** 4


@feature(prior=0.7)
def partner_category(pair: Pair) -> float:
    """Sales of one pasta and one sauce are often too few to show what those of all pasta and all sauce do."""
    return pair.likeness[LIFT]


@feature(scale=_SCALE, is_learned=False)
def resemblance(pair: Pair) -> float:
    """In all respects, for seeds. A rare word in common says more than a shelf in common, however small the shelf."""
    weights = pair.user.likes.figures
    labels, categories, vectors = (
        weights[LABEL_WEIGHT],
        weights[CATEGORY_WEIGHT] / f32(2),
        weights[VECTOR_WEIGHT],
    )
    matched = labels * pair.likeness[LABELS + 1] + categories * pair.likeness[CATEGORIES + 1]
    return f32((matched + vectors * max(pair.cosine, 0.0) ** 4) / (labels + categories + vectors + 1e-9))
