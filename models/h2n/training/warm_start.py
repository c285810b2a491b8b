"""Learning from a log, for imports and rebuilds."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

from h2n.catalog import CatalogView
from h2n.policy.decisions import Policy
from h2n.schema.records import Label, Request, Shown
from h2n.training.implicit import NEGATIVES, with_negatives

if TYPE_CHECKING:
    from h2n.training.learner import Learner

_EPOCHS = 8
_IMPLICIT_EPOCHS = 3
_PAGE, _FIRST_PAGE, _PAGES_SO_FAR = 2048, 32, 32
_REHEARSALS = 24
_REHEARSAL_ROUNDS = 64


def warm_start(learner: "Learner", labels: Iterable[Label]) -> list[Label]:
    """Streams through the log in chunks that the replay can hold, and returns the last."""
    stream, tuning = iter(labels), learner.settings.tuning
    chunk: list[Label] = []
    while following := list(islice(stream, max(1, learner.replay.recent.capacity // (1 + NEGATIVES)))):
        chunk = following
        examples = with_negatives(chunk, learner.settings.reward_range[0], learner.random)
        end = 0
        while end < len(examples):
            # Beside a history the network counts as far as it foretells labels, so it must learn as they go by.
            is_judged = learner.history is not None and len(examples[end].evidence) > 0
            size = min(_PAGE, _FIRST_PAGE + learner.counts.totals.labels // _PAGES_SO_FAR) if is_judged else _PAGE
            page, end = examples[end : end + size], end + size
            for implicit in (True, False):
                alike = [_as_shown(each) for each in page if each.implicit == implicit]
                learner.observe(alike, were_tried=not implicit)
            (learner.learn if is_judged else learner.add)(page)
        steps = math.ceil(sum(_IMPLICIT_EPOCHS if each.implicit else _EPOCHS for each in examples) / tuning.batch_size)
        learner.train_arms(steps, len(examples))
    return chunk


def _as_shown(label: Label) -> Shown:
    slots = () if label.slot is None else [label.slot]
    return Shown(label.context, label.user_id, [label.item], b"", None, [label.evidence], label.placement, slots)


def label_categories(learner: "Learner", labels: Sequence[Label], catalog: CatalogView) -> None:
    """Decide again for logged contexts, to get pseudo-rewards from the arm network as it is now."""
    tuning = learner.settings.tuning
    if not labels or tuning.filter == "never" or catalog.count <= tuning.filter_above * (tuning.filter == "auto"):
        return
    # Every round also draws an item, which labels a category that the filter would not have chosen.
    policy = Policy(replace(learner.settings, epsilon=1.0), int(learner.random.integers(2**63)))
    for _ in range(min(_REHEARSALS, math.ceil(len(labels) / 4))):
        sources = [labels[index] for index in learner.random.integers(len(labels), size=_REHEARSAL_ROUNDS)]
        requests = [Request(label.context, label.user_id, placement=label.placement) for label in sources]
        rounds = zip(requests, policy.decide(learner.snapshot(0), catalog, requests), strict=True)
        learner.rehearse([Shown(r.context, r.user_id, [], d.trace, placement=r.placement) for r, d in rounds])
