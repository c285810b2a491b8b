"""Which purchases a return takes back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from h2n.history.events import PURCHASE

# The latest purchases of an item that a return looks through for one of its own order or variant.
_SEARCHED = 100


class Line(NamedTuple):
    """Columns of an event."""

    user_id: str
    item_id: str
    type: str | None
    time: float
    serial: int
    value: float | None
    basket_id: str | None
    origin: str | None


class Part(NamedTuple):
    """What a line changes. `purchase` is the line itself, the one that it takes back, or None if none is known."""

    line: Line
    purchase: Line | None
    purchases: int
    revenue: float


def parts_of_returns(trades: Iterable[Line], owners: Mapping[str, str]) -> Iterator[Part]:
    """From one user's purchases and returns. A return takes the latest purchases of its item that still stand."""
    standing = defaultdict[str, list[tuple[Line, float]]](list)
    for line in sorted(trades, key=lambda each: (each.time, each.type != PURCHASE, each.serial)):
        own = standing[owners.get(line.item_id, line.item_id)]
        if line.type == PURCHASE:
            own.append((line, line.value or 0.0))
            continue
        left = line.value
        while (place := _best_match(own, line)) is not None:
            purchase, kept = own.pop(place)
            taken = kept if left is None else min(kept, left)
            if is_partial := round(kept - taken, 6) > 0:
                own.insert(place, (purchase, kept - taken))
            yield Part(line, purchase, is_partial - 1, -taken)
            if not (left := left and round(left - taken, 6)) or not purchase.value:
                break
        if left:
            yield Part(line, None, 0, -left)


def _best_match(standing: list[tuple[Line, float]], returned: Line) -> int | None:
    """One without a value says nothing but "this line", so it keeps to its own order, if it names one."""

    def likeness(place: int) -> tuple[bool, bool, int]:
        bought = standing[place][0]
        return bought.basket_id == returned.basket_id is not None, bought.item_id == returned.item_id, place

    is_of_order, _, place = max(map(likeness, range(len(standing))[-_SEARCHED:]), default=(False, False, -1))
    return None if place < 0 or (returned.value is None and returned.basket_id and not is_of_order) else place
