"""Sentences on the parts of a request that could have no effect. Most are typing mistakes."""

from collections.abc import Collection, Iterator
from itertools import chain, islice

from h2n.catalog import CatalogView
from h2n.encoding.item_table import ItemTable
from h2n.retrieval.pool import Pool
from h2n.schema.items import ancestry, in_both_spellings, state_of
from h2n.schema.records import Request
from h2n.schema.rules.attributes import CATEGORY
from h2n.schema.rules.where import values_of

MOST_WARNINGS = 10


def warnings_of(request: Request, pool: Pool, pinned: Collection[int]) -> list[str]:
    """`pool` is as it was before the `pinned` rows left it."""
    if request.categories is None and request.rules is None and request.objective is None:
        return []
    found = _of_categories(request, pool.catalog), _of_keys(request, pool.catalog), _of_pins(request, pool, pinned)
    return list(islice(chain(*found), MOST_WARNINGS))


def _of_categories(request: Request, catalog: CatalogView) -> Iterator[str]:
    named = list(request.categories or ())
    for where in request.rules.filters if request.rules else ():
        named += (value for key, value in values_of(where.tree) if key == CATEGORY and value)
    known = catalog.tree.prefixes
    if named and request.candidates is not None:
        paths = set(chain.from_iterable(ItemTable.of(request.candidates).categories))
        known = set(chain.from_iterable(map(ancestry, paths)))
    for path in dict.fromkeys(named):
        if known.isdisjoint(in_both_spellings([path])):
            meant = next((each for each in known if _is_like(path, each)), None)
            advice = (
                f"Did you mean {meant!r}?" if meant else "A category is a whole path from the top, such as 'A > B'."
            )
            yield f"No item in service is in the category {path!r}. {advice}"


def _is_like(given: str, path: str) -> bool:
    return (" > " + path).casefold().endswith((" > " + given).casefold())


def _of_keys(request: Request, catalog: CatalogView) -> Iterator[str]:
    for key in sorted(request.keys) if len(catalog.items.ids) > 1 else ():
        if not catalog.has_key(key):
            yield f"No item has the key {key!r} among its attributes or features, so every item counts as lacking it."


def _of_pins(request: Request, pool: Pool, pinned: Collection[int]) -> Iterator[str]:
    items = pool.catalog.items
    for item_id, slot in request.rules.pinned_items or () if request.rules else ():
        if (row := items.row_of.get(item_id, 0)) in pinned or item_id in request.earlier:
            continue
        if not row:
            cause = "no such item is " + ("in the catalogue" if request.candidates is None else "among the candidates")
        elif slot >= request.k:
            cause = f"slots count from 0, and k is {request.k}"
        elif (state := state_of(items.item(row), request.now)) != "active":
            cause = f"the item is {state}"
        else:
            cause = "max_per leaves it no room" if pool.holds(items.rows([item_id]))[0] else "a filter leaves it out"
        yield f"The pin of {item_id!r} to slot {slot} has no effect: {cause}."
