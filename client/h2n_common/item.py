"""What can be recommended."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Item:
    """One entry of a catalogue. Only `id` is required.

    `categories` are paths such as "Food > Bakery". `features` is a list of numbers or a dict of raw values.
    `active=None` keeps the stored value, and means active for a new item. `expires_at` is in Unix seconds.
    `vector` is an embedding beside a dict of `features`. `attributes` are for rules and display, and are never learned:
    None keeps the stored ones, and `{}` clears them. `blocked=True` keeps the item out whatever `active` says, so that
    a feed cannot undo a person's decision. None keeps the stored value. `aliases` are other ids of the item, such as
    its variants' SKUs: None keeps the stored ones, and `()` clears them.
    """

    id: str
    categories: Sequence[str] = ()
    features: Any = None
    active: bool | None = None
    expires_at: float | None = None
    vector: Any = None
    attributes: Mapping[str, Any] | None = None
    blocked: bool | None = None
    aliases: Sequence[str] | None = None
