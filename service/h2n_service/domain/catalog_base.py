"""When a catalogue's *base* is built and used: the file that its copies start from, in place of reading every item."""

from __future__ import annotations

from h2n.schema.settings import Settings
from h2n.storage.catalogs import LAYOUT
from h2n_service.codec import digest
from h2n_service.domain.bandits import BanditState

FEWEST_ITEMS = 50_000  # fewer are read in about a second
# A base is built again once this share of the items has changed and an hour has passed, or twice it and half an hour.
_SHARE, _HOUR = 0.01, 3600


def basis_of(state: BanditState, settings: Settings) -> str:
    """Changes when the same stored items would give another base."""
    return digest(LAYOUT, settings.feature_types, settings.tuning.tree_shape, state.fixed_item_length)


def usable_number(state: BanditState, settings: Settings) -> int | None:
    """Below the floor, it may hold items whose deletion has been forgotten."""
    base = state.catalog_base
    is_usable = base.basis and base.basis == basis_of(state, settings) and base.version >= state.catalog_floor
    return base.number if is_usable else None


def is_wanted(state: BanditState) -> bool:
    """One that exists stays down to half the size, or a catalogue of just that size would gain and lose it all day."""
    return state.item_count >= FEWEST_ITEMS / (2 if state.catalog_base.basis else 1)


def is_due(state: BanditState, now: float) -> bool:
    """To be built, or else dropped."""
    base = state.catalog_base
    if not (is_wanted(state) or base.basis):
        return False
    is_in_use = is_wanted(state) and usable_number(state, state.settings.learning)
    changed = min(1, (state.catalog_version - base.version) / state.item_count) if is_in_use else 1
    return (_SHARE if base.failed else changed) * abs(now - base.tried_at) >= _SHARE * _HOUR
