"""An id belongs to one item: as its own, or as one of its aliases."""

from collections.abc import Callable, Iterable

from h2n.errors import InvalidInput

# An item's place in a write, its id, and its aliases, or None if it keeps those that it has.
Claim = tuple[int, str, Iterable[str] | None]


def refuse_clashes(claims: Iterable[Claim], stored_owner: Callable[[str], str | None]) -> None:
    """Judges the catalogue as it would be after the write, so one write can move an alias between items."""
    claims = list(claims)
    replaced = {item_id for _, item_id, aliases in claims if aliases is not None}
    owners = {item_id: item_id for _, item_id, _ in claims}
    for place, item_id, aliases in claims:
        if (owner := stored_owner(item_id)) not in (None, item_id) and owner not in replaced:
            raise InvalidInput(f"items[{place}].id", f"{item_id!r} is an alias of the item {owner!r}")
        for alias in aliases or ():
            if (owner := stored_owner(alias)) is None or (owner != alias and owner in replaced):
                owner = owners.setdefault(alias, item_id)
            if owner != item_id:
                whose = "the id of another item" if owner == alias else f"an alias of the item {owner!r}"
                raise InvalidInput(f"items[{place}].aliases", f"has {alias!r}, which is {whose}")
