"""Reading a hash table of totals, two numbers a key. learning/keyed_totals.py writes them."""

from collections.abc import Mapping

import numpy as np

from h2n.encoding.tokens import ID_FLAG
from h2n.runtime.arrays import Array

SCRAMBLER, SCRAMBLED_BITS = 0x1545F4914F6CDD1D, ID_FLAG - 1


def look_up(table: Mapping[str, Array], keys: Array) -> Array:
    """[n, 2]. A key lives in the slot that its low bits name, or nowhere. Slot 0 stays empty."""
    slots = keys & (len(table["keys"]) - 1)
    totals: Array = table["totals"].take(slots * (table["keys"].take(slots) == keys), 0)
    return totals


def scrambled(numbers: Array) -> Array:
    """Small whole numbers spread over all the bits of a key. 0 stays 0."""
    return numbers.astype(np.int64) * SCRAMBLER & SCRAMBLED_BITS
