"""Why each item of a slate scored as it did. A cause is named only if taking it away lowers the item's score.

The links suggest the likely causes. The request is then scored again without each, which tests it for the whole slate.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from h2n.catalog import CatalogView
from h2n.encoding.tokens import ID_FLAG
from h2n.history.affinity import HistoryModel
from h2n.history.events import NO_EVENTS
from h2n.history.evidence import Lookup, Profile
from h2n.history.seeds import Related
from h2n.model import Snapshot
from h2n.model.signals import ITEM_PRIOR
from h2n.runtime.arrays import Array
from h2n.schema.records import Request

MOST_REASONS = 3
# A slate may have this many causes tested, and one more for each item, up to the most.
_SPARE_TRIALS = 14
_MOST_TRIALS = 63
# As a share of the score. Any change to a history moves every score a little.
_LEAST_DROP = 0.002
_SUSPECTS_OF_A_KIND = 8
# Popular items are among this share of those with events, by their recent users, or so many with the best rewards.
_POPULAR_SHARE = 0.1
_MOST_REWARDED = 20

Reason = dict[str, str]
_T = TypeVar("_T")


class _Cause(NamedTuple):
    """A part of a request: the context, one seed, or the user's events with one item or in one category."""

    part: Literal["context", "seed", "item", "category"]
    name: str = ""


# For one item, the likeliest first: what may have raised its score, and the reason to give if it did.
_Suspects = dict[_Cause, Reason]


def explain(
    request: Request,
    slate: Sequence[int],
    catalog: CatalogView,
    snapshot: Snapshot,
    rescore: Callable[[Request], Array],
) -> list[list[Reason]]:
    """Each row's reasons, strongest first. `rescore` gives the slate's scores under a changed request."""
    rows, model = np.array(slate, np.int64), snapshot.history
    history = NO_EVENTS if request.history is None else request.history
    profile = None if model is None else Profile(history, model.index, catalog)
    related = None
    if request.seed_items and request.base_scores is None:
        related = Related(request.seed_items, request.relation, model, catalog, None)
    has_prior = request.base_scores is not None or not (related is None or related.is_empty)

    sources: list[list[_Suspects]] = [
        [{} if request.context is None else {_Cause("context"): {"kind": "context"}} for _ in slate]
    ]
    if related is not None:
        sources.append(list(_seeds(related, rows)))
    if profile is not None and len(history):
        sources += map(
            list, (_own(profile, rows, catalog), _neighbours(profile, rows), _categories(profile, rows, catalog))
        )
    suspects = [dict(_in_turn([each.items() for each in of_row])) for of_row in zip(*sources, strict=True)]

    # Each item's likeliest cause is tested before any item's second.
    causes = list(dict.fromkeys(_in_turn([list(each) for each in suspects])))
    scores = rescore(request)
    drops = {
        cause: scores - rescore(_without(request, cause, catalog))
        for cause in causes[: min(_SPARE_TRIALS + len(slate), _MOST_TRIALS)]
    }
    # A prior starts in its own order, whatever is popular elsewhere.
    popularity = np.zeros(len(rows)) if has_prior else _popularity_drops(rows, scores, catalog, snapshot, profile)
    reasons = []
    for slot, of_row in enumerate(suspects):
        tested = [(drops[cause][slot], reason) for cause, reason in of_row.items() if cause in drops]
        tested.append((popularity[slot], {"kind": "popular"}))
        tested.sort(key=lambda each: -each[0])
        reasons.append([reason for drop, reason in tested[:MOST_REASONS] if drop > _LEAST_DROP * abs(scores[slot])])
    return reasons


def _without(request: Request, cause: _Cause, catalog: CatalogView) -> Request:
    if cause.part == "context":
        return replace(request, context=None)
    if cause.part == "seed":
        return replace(request, seed_items=[seed for seed in request.seed_items or () if seed != cause.name])
    ids = request.history["id"]
    if cause.part == "item":
        return replace(request, history=request.history[ids != cause.name])
    is_kept = [cause.name not in catalog.items.categories(row) for row in catalog.items.rows(ids).tolist()]
    return replace(request, history=request.history[is_kept])


def _seeds(related: Related, rows: Array) -> Iterator[_Suspects]:
    support, ids = related.support(rows), related.seed_ids
    for strength, is_of_baskets in zip(support.strength.T, support.is_of_baskets.T, strict=True):
        kinds = np.where(is_of_baskets, "bought_with", "similar_to").tolist()
        yield {_Cause("seed", ids[n]): {"kind": kinds[n], "item_id": ids[n]} for n in _likeliest(strength)}


def _own(profile: Profile, rows: Array, catalog: CatalogView) -> Iterator[_Suspects]:
    liked = set(profile.tastes.ids[profile.tastes.weights > 0].tolist())
    for item_id in map(catalog.items.ids.__getitem__, rows.tolist()):
        yield {_Cause("item", item_id): {"kind": "taken_before", "item_id": item_id}} if item_id in liked else {}


def _neighbours(profile: Profile, rows: Array) -> Iterator[_Suspects]:
    ids = profile.tastes.ids
    for similar, follows in profile.sources(rows).transpose(2, 0, 1):
        kinds = np.where(follows > similar, "follows", "similar_to").tolist()
        yield {_Cause("item", ids[n]): {"kind": kinds[n], "item_id": ids[n]} for n in _likeliest(similar + follows)}


def _categories(profile: Profile, rows: Array, catalog: CatalogView) -> Iterator[_Suspects]:
    """Of an item's categories, the one in which the user has most other items."""
    store, tastes = catalog.items, profile.tastes
    liked = store.rows(tastes.ids[tastes.weights > 0]).tolist()
    counts = Counter(chain.from_iterable(map(store.categories, liked)))
    for row in rows.tolist():
        path = max(store.categories(row), key=counts.__getitem__, default="")
        has_others = counts[path] > (row in liked)
        yield {_Cause("category", path): {"kind": "category", "category": path}} if has_others else {}


def _popularity_drops(
    rows: Array, scores: Array, catalog: CatalogView, snapshot: Snapshot, profile: Profile | None
) -> Array:
    """No request can take popularity away, so these come from the terms through which it enters the score."""
    tokens = catalog.items.tokens.host[rows, 0]
    rewards = snapshot.item_terms[:, snapshot.signals.names.index("item_reward")]
    keys, drops = snapshot.arrays["item.keys"], np.zeros(len(rows))
    if len(of_items := rewards[keys & ID_FLAG != 0]):
        drops = ITEM_PRIOR * np.maximum(np.append(rewards, 0)[Lookup(keys)(tokens)] - max(of_items.mean(), 0), 0)
        drops *= [catalog.items.ids[row] in snapshot.top_items[:_MOST_REWARDED] for row in rows.tolist()]
    if snapshot.history is not None and profile is not None:
        drops = drops + np.abs(scores) * _share_of_affinity(snapshot.history, profile, rows, tokens)
    return drops


def _share_of_affinity(model: HistoryModel, profile: Profile, rows: Array, tokens: Array) -> Array:
    """What a bestseller's would lose if it sold as the mean item does."""
    figures = model.index.figures[:, :-1]
    if not figures.shape[1]:
        return np.zeros(len(rows))
    is_popular = model.index.figures[1, model.index.find(tokens)] >= np.quantile(figures[1], 1 - _POPULAR_SHARE)
    own, usual = (model.affinity(profile.evidence(rows, sales)) for sales in (None, figures[:2].mean(1)))
    shares: Array = is_popular * np.maximum(1 - usual / np.maximum(own, 1e-12), 0)
    return shares


def _likeliest(strengths: Array) -> list[int]:
    best = np.argsort(-strengths, kind="stable")[:_SUSPECTS_OF_A_KIND]
    return [place for place in best.tolist() if strengths[place] > 0]


def _in_turn(lists: Sequence[Iterable[_T]]) -> Iterator[_T]:
    """The first of each, then the second of each, and so on."""
    return (each for each in chain.from_iterable(zip_longest(*lists)) if each is not None)
