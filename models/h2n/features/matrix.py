"""Fills the matrix with every declared feature, in one compiled loop over the candidates."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from h2n.features import links, own, pulses, resemblance  # noqa: F401  (importing them declares their features)
from h2n.features.declaring import DECLARED, Pair
from h2n.history import likes
from h2n.history.activity import LAST_TIME, NOW, find_item
from h2n.history.reach import place_in
from h2n.history.tables import Tables, User
from h2n.history.tastes import slot_of
from h2n.history.view import Profile
from h2n.runtime.arrays import Array, expanded
from h2n.runtime.compiled.entry import EntryPoint
from h2n.runtime.compiled.lanes import (
    LANES,
    compress,
    f32,
    inlined,
    load,
    prefetch,
    primitive,
    store,
    u64,
)
from h2n.runtime.compiled.records import Held, Integers, record_in

FEATURES = tuple(DECLARED)
NAMES = [each.name for each in FEATURES]
# Rows are read in whole vectors.
WIDTH = -(-len(FEATURES) // LANES) * LANES
_SCALES = np.pad(np.array([each.scale for each in FEATURES], np.float32), (0, WIDTH - len(FEATURES)))
_AHEAD = 8


def describe(profile: Profile, rows: Array, spare: int = 0) -> Array:
    """[rows, WIDTH + spare]. The spare columns are the caller's to fill."""
    return fill(profile.view.tables, profile.user, rows, WIDTH + spare)


@primitive
def _write_features(typing: Any, pair: Any, out: Any) -> Any:
    """Compiles to one inlined call for each feature, which a loop over functions of different types cannot."""
    kinds = [typing.resolve_value_type(each.value) for each in FEATURES]
    arguments = [(pair, *[types.intp] * len(each.arguments)) for each in FEATURES]
    signatures = [typing.resolve_function_type(*call, {}) for call in zip(kinds, arguments, strict=True)]

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        data = context.make_array(out)(context, builder, values[1]).data
        for column, (each, kind, signature) in enumerate(zip(FEATURES, kinds, signatures, strict=True)):
            numbers = (context.get_constant(types.intp, number) for number in each.arguments)
            value = context.get_function(kind, signature)(builder, (values[0], *numbers))
            value = context.cast(builder, value, signature.return_type, types.float32)
            builder.store(value, cgutils.gep_inbounds(builder, data, column))

    return types.void(pair, out), emit


@EntryPoint
def fill(held: Held[Tables], held_user: Held[User], rows: Integers, width: int) -> Array:
    matrix = np.empty((len(rows), width), np.float32)
    _fill(record_in(held), record_in(held_user), rows, matrix, np.empty((len(rows), 4), np.uint64))
    return matrix


@inlined
def _fill(tables: Tables, user: User, rows: Array, matrix: Array, found: Array) -> None:
    activity, catalog, last = tables.activity, tables.catalog, u64(len(rows) - 1)
    # In two sweeps, so that what the second reads is on its way from memory by then.
    for at in range(u64(len(rows))):
        prefetch(catalog.tokens, rows[min(at + u64(2 * _AHEAD), last)])
        prefetch(activity.slots, catalog.tokens[rows[min(at + u64(_AHEAD), last)], 0] & (len(activity.slots) - 1))
        token = catalog.tokens[rows[at], 0]
        found[at, 0] = item = u64(find_item(activity, token))
        found[at, 1], found[at, 2] = place_in(user.neighbours, item), place_in(user.recent, item)
        found[at, 3] = user.tastes.slots[slot_of(user.tastes.slots, user.tastes.tokens, token)]
    for at in range(u64(len(rows))):
        ahead = min(at + u64(_AHEAD), last)
        prefetch(activity.pulses, found[ahead, 0])
        prefetch(activity.pulses[found[ahead, 0]], LAST_TIME)
        prefetch(user.neighbours.values, found[ahead, 1])
        prefetch(catalog.terms, rows[ahead])
        row, item, out = u64(rows[at]), found[at, 0], matrix[at]
        idle = f32(activity.state[NOW]) - activity.pulses[item, LAST_TIME] + f32(user.pause)
        likeness, cosine = likes.resemblance(tables, user.likes, row), likes.cosine(tables, user.likes, row)
        store(out, WIDTH - LANES, 0.0)
        _write_features(
            Pair(tables, user, row, item, found[at, 1], found[at, 2], found[at, 3], idle, likeness, cosine), out
        )
    for at in range(len(rows)):
        for column in range(0, WIDTH, LANES):
            store(matrix[at], column, compress(load(matrix[at], column) * load(_SCALES, column)))


def value_of(matrix: Array, name: str) -> Array:
    """A column as its feature gave it, before it was scaled and compressed."""
    return expanded(matrix[:, (column := NAMES.index(name))]) / FEATURES[column].scale
