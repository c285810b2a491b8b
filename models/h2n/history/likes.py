"""What a user's items are like, by their terms and their vectors, and how much another item resembles them.

It needs no events of that other item. A term weighs the square of its rarity, which is 1 if only two items have it.
"""

import math

import numpy as np

from h2n.history.reach import LATEST_DECAY
from h2n.history.tables import PERSONAL, Likes, Tables, Tastes
from h2n.history.tastes import WEIGHT
from h2n.runtime.arrays import Array
from h2n.runtime.compiled.lanes import compiled, f32, i64, inlined, u32, u64

# The columns of `Likes.shares`: for labels and words, and then for categories, of all the user's items and of the
# latest. Last, how much more often than by chance a category shares a basket with the seeds'.
LABELS, CATEGORIES, LIFT = 0, 2, 4
# The places of `Likes.figures`, for the latest items: their mean weight in each respect, and numbers of terms.
LABEL_WEIGHT, CATEGORY_WEIGHT, VECTOR_WEIGHT, LABEL_COUNT, CATEGORY_COUNT = range(5)
_FEWEST_SLOTS = 4096
# So that sharing one common term is no likeness.
_LEAST_WEIGHT = 0.05


@compiled
def read_likes(tables: Tables, tastes: Tastes, rows: Array, relation: int, partners: Array, lifts: Array) -> Likes:
    """`rows` are those of the user's events. `partners` are categories as terms, and `lifts` theirs."""
    catalog, count = tables.catalog, len(tastes.items)
    most, room = (count - 1) * catalog.terms.shape[1] + len(partners) + 1, _FEWEST_SLOTS if count > 1 else 1
    while room < 8 * (most - 1):
        room *= 2
    slots, terms, shares = np.zeros(room, np.int32), np.zeros(most, np.int32), np.zeros((most, LIFT + 1), np.float32)
    vector, figures = np.zeros(catalog.vectors.shape[1], np.float32), np.zeros(CATEGORY_COUNT + 1, np.float32)
    rarities, size, total, latest_total, decay = np.zeros(most, np.float32), 0, 0.0, 0.0, 1.0
    for taste in range(1, count):
        row, weight = rows[tastes.events[taste]], tastes.figures[taste, WEIGHT]
        if row and weight > 0:
            latest, of_labels, of_categories = weight * decay, 0.0, 0.0
            total, latest_total = total + weight, latest_total + latest
            for term in catalog.terms[row]:
                place, size = _place(slots, terms, term, size)
                holders = catalog.term_counts[term & (len(catalog.term_counts) - 1)]
                if place and not rarities[place]:
                    rarities[place] = (1 - math.log(max(holders - 1, 1)) / math.log(catalog.size + 2)) ** 2
                of_categories += rarities[place] * (holders > 1) * (term & 1)
                of_labels += rarities[place] * (holders > 1) * (~term & 1)
                figures[LABEL_COUNT + (term & 1)] += latest * (term != 0)
            for term in catalog.terms[row]:
                place = _find(slots, terms, term)
                share = rarities[place] / (
                    max(of_categories if term & 1 else of_labels, rarities[place]) + _LEAST_WEIGHT
                )
                shares[place, CATEGORIES * (term & 1)] += weight * share
                shares[place, CATEGORIES * (term & 1) + 1] += latest * share
            length = _length(catalog.vectors[row])
            for axis in range(len(vector) if length else 0):
                vector[axis] += latest * catalog.vectors[row, axis] / length
            figures[LABEL_WEIGHT] += latest * max(of_labels, _LEAST_WEIGHT)
            figures[CATEGORY_WEIGHT] += latest * of_categories
            figures[VECTOR_WEIGHT] += latest * (length > 0)
        if relation == PERSONAL:
            decay *= LATEST_DECAY * (decay > 1e-12)
    for place in range(size + 1):
        for column in range(LIFT):
            shares[place, column] /= (latest_total if column & 1 else total) + 1e-12
    for values in (vector, figures):
        for at in range(len(values)):
            values[at] /= latest_total + 1e-12
    for at in range(len(partners)):
        place, size = _place(slots, terms, partners[at], size)
        shares[place, LIFT] += lifts[at] * (place > 0)
    return Likes(slots, terms[: size + 1], shares, vector, figures)


@inlined
def resemblance(tables: Tables, likes: Likes, row: int) -> tuple[float, float, float, float, float]:
    """The row's sums over the columns of `Likes.shares`."""
    terms, shares, row = tables.catalog.terms, likes.shares, u64(row)
    labels = latest_labels = categories = latest_categories = lift = f32(0)
    count = of_categories = 0
    for at in range(terms.shape[1] if len(likes.terms) > 1 else 0):
        place = _find(likes.slots, likes.terms, terms[row, at])
        labels, latest_labels = labels + shares[place, LABELS], latest_labels + shares[place, LABELS + 1]
        categories += shares[place, CATEGORIES]
        latest_categories, lift = latest_categories + shares[place, CATEGORIES + 1], lift + shares[place, LIFT]
        count, of_categories = count + (terms[row, at] != 0), of_categories + (terms[row, at] & 1)
    # An item with many terms matches more by chance.
    first = _brevity(likes.figures[LABEL_COUNT], count - of_categories)
    second = _brevity(likes.figures[CATEGORY_COUNT], of_categories)
    return labels * first, latest_labels * first, categories * second, latest_categories * second, lift


@inlined
def cosine(tables: Tables, likes: Likes, row: int) -> float:
    """The mean over the user's latest items."""
    vector, product = tables.catalog.vectors[u64(row)], 0.0
    if not likes.figures[VECTOR_WEIGHT] or len(vector) != len(likes.vector):
        return 0.0
    for axis in range(len(vector)):
        product += np.float64(vector[axis]) * likes.vector[axis]
    return product / (_length(vector) + 1e-300)


@inlined
def _length(vector: Array) -> float:
    squares = 0.0  # the square of a large number overflows float32
    for axis in range(len(vector)):
        squares += np.float64(vector[axis]) ** 2
    return math.sqrt(squares)


@inlined
def _brevity(usual: float, count: int) -> float:
    return f32(math.sqrt(f32(usual) / max(f32(count), f32(usual), f32(1))))


@inlined
def _find(slots: Array, terms: Array, term: int) -> int:
    place = u32(slots[u32(term) >> u32(1) & u32(len(slots) - 1)])
    return u32(place * u32(terms[place] == term))


@inlined
def _place(slots: Array, terms: Array, term: int, size: int) -> tuple[int, int]:
    """A term that finds its slot taken is left out. The latest items come first, and the slots are nearly all free."""
    slot = term >> 1 & (len(slots) - 1)
    if term and not slots[slot]:
        size += 1
        slots[slot], terms[size] = size, term
    return i64(_find(slots, terms, term)), size
