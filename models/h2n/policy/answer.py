"""A slate as its caller and the log get it: each item with its figures and its reasons."""

from collections.abc import Collection, Mapping, Sequence
from math import log
from typing import Any, NamedTuple

import numpy as np

from h2n.catalog import CatalogView
from h2n.history.events import tastes_of
from h2n.model.logged import plain_header, prior_header
from h2n.model.trace import write_trace
from h2n.policy.reasons import MOST_REASONS, explain
from h2n.recommend import Ranked, Stages, rank
from h2n.retrieval.candidates import Query
from h2n.retrieval.prior import find_prior
from h2n.runtime.arrays import Array
from h2n.schema.pages import NEWEST, ORDERS
from h2n.schema.records import Choice, Decision, Request
from h2n.scoring.steps import describe_steps, pseudo_rewards
from h2n.slate.boosts import boost_factors


class Slate(NamedTuple):
    rows: list[int]
    chances: list[float]
    drawn_slot: int | None
    # Rows that are here as new items on trial.
    on_trial: Sequence[int]
    pinned_slots: Collection[int]
    # Under a strategy that has its own order: by row, the number that it went by.
    strengths: Mapping[int, float] | None


# The expected reward, the bonus, the score, and the row for the log.
_Figures = tuple[float, float, float, list[float]]


def no_answer(request: Request, version: int) -> Decision:
    return Decision([], [], version, 0, 0, {"items": [], "categories": []} if request.debug else None)


def answer(stages: Stages, query: Query, ranked: Sequence[Ranked], slate: Slate) -> Decision:
    """The first of `ranked` is that of `query`. The others hold the drawn and pinned rows that it did not score."""
    request, snapshot, levels, steps = query.request, stages.snapshot, stages.scorer.levels, ranked[0].scores.steps
    figures, (low, high) = _figures(stages, query, ranked, slate.rows), snapshot.settings.reward_range
    items = map(query.pool.catalog.items.learned_item, slate.rows)
    choices = [
        Choice(
            item.id,
            low + (high - low) * expected,
            chance,
            slot == slate.drawn_slot,
            item,
            low + (high - low) * score if slate.strengths is None else slate.strengths.get(slate.rows[slot], 0.0),
        )
        for slot, (item, (expected, _, score, _), chance) in enumerate(zip(items, figures, slate.chances, strict=True))
    ]
    if request.explain:
        for choice, reasons in zip(choices, _reasons(stages, query, ranked[0], slate), strict=True):
            choice.because = reasons
    if request.return_attributes not in (None, False):
        for choice, row in zip(choices, slate.rows, strict=True):
            choice.attributes = _attributes(query.pool.catalog, row, request.return_attributes)
    debug = None
    if request.debug:
        bonuses = [{"id": each.id, "bonus": bonus} for each, (_, bonus, _, _) in zip(choices, figures, strict=True)]
        if query.profile is not None:
            tokens = query.pool.catalog.items.tokens.host[slate.rows, 0]
            for item, users in zip(bonuses, query.profile.view.activity.takers(tokens).tolist(), strict=True):
                item["users"] = users
        debug = {"items": bonuses, "categories": describe_steps(levels, steps)}
    trace = b""
    if query.is_traced or (query.is_filtered and slate.drawn_slot is not None):
        trace = write_trace([kept for each in ranked for kept in pseudo_rewards(levels, each.scores)])
    kept = [levels[0].names[leaf] for leaf in steps[0].kept.tolist()] if steps else None
    scored = np.unique(np.concatenate([r.scores.scored for r in ranked])) if ranked[1:] else ranked[0].scores.scored
    own = request.history
    return Decision(
        choices,
        _selected_categories(kept, choices),
        snapshot.version,
        len(scored),
        query.pool.count + len(slate.pinned_slots) if request.baseline is None else len(choices),
        debug,
        trace,
        query.profile.items if query.profile else 0 if own is None else len(tastes_of(own)),
        [logged for _, _, _, logged in figures],
    )


def _figures(stages: Stages, query: Query, ranked: Sequence[Ranked], slate: list[int]) -> list[_Figures]:
    """A row counts with the first pass that scored it."""
    signals, kept, prior = stages.snapshot.signals, stages.snapshot.totals.kept_per_showing, query.prior
    is_imposed = query.request.fixed_order is not None or query.request.strategy in ORDERS
    level, found = stages.snapshot.totals.level if prior is None and not is_imposed else 1.0, dict[int, _Figures]()
    for scores, final, _ in reversed(ranked):
        places = scores.rows.searchsorted(slate)
        last_columns = scores.matrix.take(places, 0, mode="clip")[:, signals.history_start - len(signals) - 2 :]
        for row, at, columns in zip(slate, places.tolist(), last_columns.tolist(), strict=True):
            if at == len(scores.rows) or scores.rows.item(at) != row:
                continue
            expected, share_kept = min(1.0, max(0.0, final.expected.item(at))), columns[-1]
            if prior is None or final.priors is None or final.log_ratios is None:
                header = plain_header(expected * share_kept, round(log(share_kept, kept)), is_imposed)
            else:
                header = prior_header(
                    expected, prior.kind, final.priors.item(at), final.log_ratios.item(at), prior.anchor
                )
            bonus, score = level * final.bonus.item(at), level * final.score.item(at)
            found[row] = min(1.0, level * expected), bonus, score, header + columns[:-2]
    return [found[row] for row in slate]


def _reasons(stages: Stages, query: Query, ranked: Ranked, slate: Slate) -> list[list[dict[str, Any]]]:
    """A drawn or pinned item is here for that, whatever its score. A fixed order has no reasons of the model's."""
    if query.request.fixed_order is not None or slate.strengths is not None:
        kind, strengths = "new" if query.request.strategy == NEWEST else "trending", slate.strengths or {}
        return [
            [{"kind": "pinned"}] if slot in slate.pinned_slots else [{"kind": kind}] if strengths.get(row) else []
            for slot, row in enumerate(slate.rows)
        ]
    catalog, rows = query.pool.catalog, np.sort(slate.rows)

    def rescore(changed: Request) -> Array:
        prior = query.prior
        if prior is not None and changed.base_scores is None:
            # The place and the normaliser stay, or the best item would score the same whatever was taken away.
            found = find_prior(changed, query.pool, stages.history, proposes=False)
            prior = prior._replace(strengths=(lambda rows, _: 0 * rows) if found is None else found.strengths)
        again = Query(changed, query.pool, len(rows), rows, stages.profile(changed), prior, ranked.final.normaliser)
        return rank([(stages, again)], lambda _: None)[0].final.score.take(rows.searchsorted(slate.rows))

    found = explain(stages, query, slate.rows, rescore)
    factors = boost_factors(catalog, query.request, np.array(slate.rows))
    for slot, (row, reasons) in enumerate(zip(slate.rows, found, strict=True)):
        if slot in slate.pinned_slots:
            reasons[:] = [{"kind": "pinned"}]
        elif slot == slate.drawn_slot:
            reasons[:] = [{"kind": "explored"}]
        elif row in slate.on_trial:
            reasons[:] = [{"kind": "new"}, *reasons][:MOST_REASONS]
        elif factors is not None and factors[slot] > 1:
            reasons[:] = [{"kind": "boosted"}, *reasons][:MOST_REASONS]
    return found


def _attributes(catalog: CatalogView, row: int, keys: list[str] | bool | None) -> dict[str, Any]:
    if not isinstance(keys, list):
        return catalog.attributes.of(row) or {}
    return {key: value for key in keys if (value := catalog.matcher.value(row, key)) is not None}


def _selected_categories(kept: list[str] | None, choices: Sequence[Choice]) -> list[str]:
    """Those the filter kept. An item that it did not supply, from the shortlist or a small pool, adds its own."""
    names = dict.fromkeys(kept or ())
    for choice in choices:
        if kept is None or not (choice.explored or any(path in names for path in choice.item.categories)):
            names.update(dict.fromkeys(choice.item.categories))
    return [name for name in names if name]
