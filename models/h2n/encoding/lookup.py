"""ids.py's lookup from a token to its learned row, compiled."""

from h2n.encoding.ids import SECOND_SLOT_SHIFT
from h2n.runtime.arrays import Array
from h2n.runtime.compiled.lanes import inlined


@inlined
def find_row(keys: Array, slots: Array, token: int) -> int:
    first, second = slots[token & (len(slots) - 1)], slots[(token >> SECOND_SLOT_SHIFT) & (len(slots) - 1)]
    row: int = first if keys[first] == token else second * (keys[second] == token)
    return row
