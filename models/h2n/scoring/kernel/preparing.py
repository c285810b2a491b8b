"""From a snapshot and a view of a catalogue to the kernel's tables. Large arrays are shared, not copied."""

from collections.abc import Mapping
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from h2n.catalog.level import Level as TreeLevel
from h2n.model import inputs, layout
from h2n.model.covariance import Diagonal
from h2n.model.snapshot import Snapshot
from h2n.runtime.arrays import Array
from h2n.scoring.kernel.layers import UNITS_AT_ONCE
from h2n.scoring.kernel.tables import ArmNetwork, Catalog, Layout, Level, Model, Side, Tables
from h2n.scoring.scorer import Scorer

_MOST_DESCRIBED_BYTES = 4 << 20
_NO_NUMBERS = np.zeros((2, 0))

# Inline candidates bring a new catalogue with each request.
_models = WeakKeyDictionary[Snapshot, tuple[Model, list[tuple[Array, ...]]]]()


def tables_of(scorer: Scorer) -> Tables:
    if (snapshot := scorer.snapshot) not in _models:
        _models[snapshot] = _model(snapshot, scorer.dot_prior), []
    model, networks = _models[snapshot]
    networks += [_level_networks(snapshot.arrays, depth) for depth in range(len(networks), len(scorer.levels))]
    beams, explores = np.array(scorer.beams), scorer.settings.tuning.category_exploration
    return Tables(model, _catalog(scorer, model, networks), beams, explores, float(scorer.alpha))


def _model(snapshot: Snapshot, dot_prior: float) -> Model:
    arrays, sides, signals = snapshot.arrays, snapshot.inputs, snapshot.signals
    assert isinstance(sides, inputs.Interactions)
    assert isinstance(snapshot.covariance, Diagonal)
    arms, last = _layout(sides.arm_layout, "signals"), snapshot.network("arm")[1].numpy().ravel()
    first_inverse, last_inverse = (part.numpy() for part in snapshot.covariance.inverse)
    # A unit's squared signal is either 0 or its squared output weight, so that folds in too.
    first_inverse = first_inverse * last**2
    prior = np.zeros(arms.size, np.float32)
    prior[arms.dot], prior[arms.own :] = dot_prior, signals.prior(snapshot.totals)
    all_active = first_inverse.sum(1, keepdims=True)
    return Model(
        _side(arrays, "context", sides.context),
        _side(arrays, "item", sides.item),
        arrays["bridge"],
        arrays["gain"].item(),
        ArmNetwork(arms, arrays["arm.0"], last, first_inverse, last_inverse.ravel(), all_active, prior),
        _layout(sides.node_layout, "summary"),
    )


def _side(arrays: Mapping[str, Array], name: str, side: inputs.Side) -> Side:
    standard = _NO_NUMBERS if side.table.standard is None else side.table.standard.numpy()
    return Side._make((*(arrays[f"{name}.{part}"] for part in Side._fields[:-1]), standard))


@lru_cache(maxsize=64)
def _layout(named: layout.Layout, own: str) -> Layout:
    stored, folded = ({name: at.start for name, at in each.columns.items()} for each in (named, named.folded))
    in_tile = named.folded.size, folded["dot"], folded["constant"], folded[own], folded.get("dot_spread", 0)
    return Layout(named.gains, stored["context"], stored["item"], stored["product"], stored["dot"], *in_tile)


def _level_networks(arrays: Mapping[str, Array], depth: int) -> tuple[Array, ...]:
    first, last = arrays[f"exploitation{depth}.0"], arrays[f"exploitation{depth}.1"]
    with_mean = np.column_stack([first, np.full(len(first), 1 / len(first), np.float32)])
    return with_mean, last.ravel(), _padded(arrays[f"exploration{depth}.0"]), arrays[f"exploration{depth}.1"].ravel()


def _catalog(scorer: Scorer, model: Model, networks: list[tuple[Array, ...]]) -> Catalog:
    view, items = scorer.catalog, scorer.catalog.items
    levels = [_level(level, network, model) for level, network in zip(scorer.levels, networks, strict=False)]
    size = model.bridge.shape[1]
    slots = 2 ** min(len(items.ids), _MOST_DESCRIBED_BYTES // (8 * size)).bit_length()
    return Catalog(
        items.vectors.host,
        items.tokens.host,
        items.values.host,
        view.tree.homes.host,
        (levels[0], levels[min(1, len(levels) - 1)], levels[-1]),
        len(levels),
        scorer.levels[-1].nodes,
        np.empty((slots, size), np.float32),
        np.zeros(slots, np.int64),
    )


def _level(level: TreeLevel, networks: tuple[Array, ...], model: Model) -> Level:
    columns, count = (
        (column.host for column in (level.children, level.summary, level.token, level.parent)),
        len(level.names),
    )
    return Level._make(
        (*columns, *networks, np.empty((count, model.node_layout.size), np.float32), np.zeros(count, np.bool_))
    )


def _padded(weights: Array) -> Array:
    padded = np.zeros((len(weights), weights.shape[1] + -weights.shape[1] % UNITS_AT_ONCE), np.float32)
    padded[:, : weights.shape[1]] = weights
    return padded
