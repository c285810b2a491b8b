"""Why each item of a slate scored as it did. A cause is named only if taking it away lowers the item's score.

The links suggest the likely causes. The request is then scored again without each, which tests it for the whole slate.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from h2n.catalog import CatalogView
from h2n.encoding.ids import find_rows
from h2n.encoding.tokens import ID_FLAG, id_token
from h2n.features.describer import affinity_of
from h2n.features.matrix import NAMES, describe, value_of
from h2n.history.activity import KINDS, SPANS
from h2n.history.events import NO_EVENTS, tastes_of
from h2n.history.reach import RECENT_DECAY
from h2n.history.tables import TOGETHER
from h2n.history.view import HistoryView, Profile
from h2n.model.history import HistoryModel
from h2n.model.signals import ITEM_PRIOR
from h2n.model.snapshot import Snapshot
from h2n.recommend import Stages
from h2n.retrieval.candidates import Query
from h2n.runtime.arrays import Array
from h2n.schema.records import Request

MOST_REASONS = 3
# A slate may have this many causes tested, and one more for each item, up to the most.
_SPARE_TRIALS = 14
_MOST_TRIALS = 63
# As a share of the score. Any change to a history moves every score a little.
_LEAST_DROP = 0.002
_SUSPECTS_OF_A_KIND = 8
# Popular items are among this share of those with events, by their users, or so many with the best rewards.
_POPULAR_SHARE = 0.1
_MOST_REWARDED = 20
# A trending item has doubled its share of all users, and has had so many.
_RISING_DOUBLINGS, _FEWEST_RISING_USERS = 1, 5

Reason = dict[str, str]
_T = TypeVar("_T")


class _Cause(NamedTuple):
    """A part of a request: the context, one seed, or the user's events with one item or in one category."""

    part: Literal["context", "seed", "item", "category"]
    name: str = ""


# For one item, the likeliest first: what may have raised its score, and the reason to give if it did.
_Suspects = dict[_Cause, Reason]


def explain(
    stages: Stages, query: Query, slate: Sequence[int], rescore: Callable[[Request], Array]
) -> list[list[Reason]]:
    """Each row's reasons, strongest first. `rescore` gives the slate's scores under a changed request."""
    request, catalog, rows = query.request, query.pool.catalog, np.array(slate, np.int64)
    sources: list[list[_Suspects]] = [
        [{} if request.context is None else {_Cause("context"): {"kind": "context"}} for _ in slate]
    ]
    if request.seed_items and request.base_scores is None and query.prior is not None:
        sources.append(list(_seeds(stages.history()[1], request, rows)))
    tastes = tastes_of(NO_EVENTS if request.history is None else request.history)
    if query.profile is not None and (liked := [item_id for item_id, taste in tastes.items() if taste > 0][::-1]):
        kinds = _own(liked, rows, catalog), _linked(query.profile, liked, rows), _categories(liked, rows, catalog)
        sources += map(list, kinds)
    suspects = [dict(_in_turn([each.items() for each in of_row])) for of_row in zip(*sources, strict=True)]

    # Each item's likeliest cause is tested before any item's second.
    causes = list(dict.fromkeys(_in_turn([list(each) for each in suspects])))
    scores = rescore(request)
    drops = {
        cause: scores - rescore(_without(request, cause, catalog))
        for cause in causes[: min(_SPARE_TRIALS + len(slate), _MOST_TRIALS)]
    }
    # A prior starts in its own order, whatever is popular elsewhere.
    of_everyone = {} if query.prior else _drops_without_sales(stages.snapshot, query.profile, rows, scores, catalog)
    reasons = []
    for slot, of_row in enumerate(suspects):
        tested = [(drops[cause][slot], reason) for cause, reason in of_row.items() if cause in drops]
        tested += [(drop[slot], {"kind": kind}) for kind, drop in of_everyone.items()]
        tested.sort(key=lambda each: -each[0])
        reasons.append([reason for drop, reason in tested[:MOST_REASONS] if drop > _LEAST_DROP * abs(scores[slot])])
    return reasons


def _without(request: Request, cause: _Cause, catalog: CatalogView) -> Request:
    if cause.part == "context":
        return request._replace(context=None)
    if cause.part == "seed":
        return request._replace(seed_items=[seed for seed in request.seed_items or () if seed != cause.name])
    ids = request.history["id"]
    if cause.part == "item":
        return request._replace(history=request.history[ids != cause.name])
    is_kept = [cause.name not in catalog.items.categories(row) for row in catalog.items.rows(ids).tolist()]
    return request._replace(history=request.history[is_kept])


def _seeds(view: HistoryView, request: Request, rows: Array) -> Iterator[_Suspects]:
    ids = list(dict.fromkeys(request.seed_items or ()))
    similar, follows, together, alike = _support(view, ids, rows)
    is_of_baskets = np.zeros(similar.shape, np.bool_)
    if request.relation == "together":
        lifts = [
            value_of(describe(view.of_seeds([each], TOGETHER, request.now), rows), "partner_category") for each in ids
        ]
        is_of_baskets = together + np.array(lifts) > 0
    for strengths, of_baskets in zip((similar + follows + alike + is_of_baskets).T, is_of_baskets.T, strict=True):
        kinds = np.where(of_baskets, "bought_with", "similar_to").tolist()
        yield {_Cause("seed", ids[n]): {"kind": kinds[n], "item_id": ids[n]} for n in _likeliest(strengths)}


def _own(liked: list[str], rows: Array, catalog: CatalogView) -> Iterator[_Suspects]:
    for item_id in map(catalog.items.ids.__getitem__, rows.tolist()):
        yield {_Cause("item", item_id): {"kind": "taken_before", "item_id": item_id}} if item_id in liked else {}


def _linked(profile: Profile, liked: list[str], rows: Array) -> Iterator[_Suspects]:
    """`liked` are the user's items, the latest first."""
    support = _support(profile.view, liked, rows) * RECENT_DECAY ** np.arange(len(liked))[:, None]
    similar, follows = (each / max(each.max(), 1e-9) for each in support[:2])
    follows[0] += value_of(describe(profile, rows), "recent_near_last") > 0
    for strengths, is_sequel in zip((similar + follows + support[3]).T, (follows > similar).T, strict=True):
        kinds = np.where(is_sequel, "follows", "similar_to").tolist()
        yield {_Cause("item", liked[n]): {"kind": kinds[n], "item_id": liked[n]} for n in _likeliest(strengths)}


def _support(view: HistoryView, ids: list[str], rows: Array) -> Array:
    """[4, ids, rows]: the links from these items of each kind, and a little for each term or vector in common."""
    neighbours, items, own = view.neighbours, view.items, view.items.rows(ids)
    sources, asked = (
        view.activity.numbers(each) for each in (np.array([*map(id_token, ids)]), items.tokens.host[rows, 0])
    )
    known = np.flatnonzero(sources < len(neighbours.ids))
    links = neighbours.similar, neighbours.follows, neighbours.together
    terms = items.terms().of_rows.host
    alike = [(np.isin(terms[own], terms[row]) & (terms[own] != 0)).sum(axis=1) for row in rows.tolist()]
    cosines = np.sign(items.vectors.host[own].astype(np.float64) @ items.vectors.host[rows].T).clip(0)
    tables = (each.table(sources[known], known, len(ids), asked).clip(0) for each in links)
    support: Array = np.array([*tables, (np.array(alike).T + cosines) / 1000]) * (own[:, None] != rows)
    return support


def _categories(liked: list[str], rows: Array, catalog: CatalogView) -> Iterator[_Suspects]:
    """Of an item's categories, the one in which the user has most other items."""
    store, own = catalog.items, catalog.items.rows(liked).tolist()
    counts = Counter(chain.from_iterable(map(store.categories, own)))
    for row in rows.tolist():
        path = max(store.categories(row), key=counts.__getitem__, default="")
        has_others = counts[path] > (row in own)
        yield {_Cause("category", path): {"kind": "category", "category": path}} if has_others else {}


def _drops_without_sales(
    snapshot: Snapshot, profile: Profile | None, rows: Array, scores: Array, catalog: CatalogView
) -> dict[str, Array]:
    """No request can take away what others do, so these come from the terms through which that enters the score."""
    tokens, keys = catalog.items.tokens.host[rows, 0], snapshot.arrays["item.keys"]
    rewards, popular = snapshot.item_terms[:, snapshot.signals.names.index("item_reward")], np.zeros(len(rows))
    if len(of_items := rewards[keys & ID_FLAG != 0]):
        own = rewards[find_rows(keys, snapshot.arrays["item.slots"], tokens)]
        popular = ITEM_PRIOR * np.maximum(own - max(of_items.mean(), 0), 0)
        popular *= [catalog.items.ids[row] in snapshot.top_items[:_MOST_REWARDED] for row in rows.tolist()]
    if snapshot.history is None or profile is None:
        return {"popular": popular}
    of_sales, of_trend = _shares_of_affinity(snapshot.history, describe(profile, rows), tokens)
    return {"trending": np.abs(scores) * of_trend, "popular": popular + np.abs(scores) * of_sales}


def _shares_of_affinity(history: HistoryModel, matrix: Array, tokens: Array) -> tuple[Array, Array]:
    """What a bestseller's would lose if it sold as the mean item does, and a rising item's if it sold as usual."""
    affinity, activity = affinity_of(history), history.activity
    shares = np.array([[NAMES.index(f"share_{kind}_{span}") for span in SPANS] for kind in KINDS])
    sales = [*shares.ravel(), *map(NAMES.index, ("recent_users", "share_for_strangers"))]
    takers = activity.takers(activity.tables.tokens[: max(1, len(activity.ids))])
    is_popular = activity.takers(tokens) >= np.quantile(takers, 1 - _POPULAR_SHARE)
    usual, steady = matrix.copy(), matrix.copy()
    usual[:, sales] = (usual[:, sales] - np.log2((activity.takers(tokens) + 1) / (takers.mean() + 1))[:, None]).clip(0)
    steady[:, shares] = np.minimum(matrix[:, shares], matrix[:, shares[:, -1:]])
    steady[:, NAMES.index("surge")] = 0
    is_rising = (matrix[:, shares] - steady[:, shares]).max(axis=(1, 2)) >= _RISING_DOUBLINGS
    is_rising &= activity.takers(tokens) >= _FEWEST_RISING_USERS
    own = np.maximum(affinity(matrix), 1e-12)
    return is_popular * (1 - affinity(usual) / own).clip(0), is_rising * (1 - affinity(steady) / own).clip(0)


def _likeliest(strengths: Array) -> list[int]:
    best = np.argsort(-strengths, kind="stable")[:_SUSPECTS_OF_A_KIND]
    return [place for place in best.tolist() if strengths[place] > 0]


def _in_turn(lists: Sequence[Iterable[_T]]) -> Iterator[_T]:
    """The first of each, then the second of each, and so on."""
    return (each for each in chain.from_iterable(zip_longest(*lists)) if each is not None)
