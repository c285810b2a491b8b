"""The last columns of the matrix, which are all that a scorer reads. model/signals.py says what they mean.

They are the arm network's signals, what counts add to its variance, and the share of its score that an item keeps.
"""

import math
from typing import NamedTuple

from h2n.encoding.lookup import find_row
from h2n.model.fading import FREE_SHOWINGS, MOST_SHOWINGS
from h2n.model.history import TYPICAL_SIGNAL
from h2n.model.keyed import SCRAMBLED_BITS, SCRAMBLER
from h2n.runtime.arrays import Array
from h2n.runtime.compiled.entry import EntryPoint
from h2n.runtime.compiled.lanes import f32, i64, inlined, power_of_two, prefetch, u32, u64
from h2n.runtime.compiled.records import Floats, Held, Integers, IntegerTable, Matrix, Places, hold, record_in
from h2n.runtime.compiled.selection import place_of

_AHEAD = 8


class Keyed(NamedTuple):
    keys: Integers
    values: Matrix


class SignalTables(NamedTuple):
    tokens: IntegerTable
    # The items' id table, and for each of its rows their signals and then their variance. New items have their own.
    keys: Integers
    slots: Places
    item_terms: Matrix
    new_rows: Integers
    new_terms: Matrix
    # For rows that were met lately, by their low bits: the row, its token, and its row of those terms.
    known: IntegerTable
    pairs: Keyed
    ignored: Keyed
    kept_per_showing: float
    category_set: Places
    lifts: Matrix  # for each list of categories: the log of its lift, and the lift
    affinity_gain: float
    affinity_power: float
    # Of the features that the arm network takes. The first is the user's number of events with the item.
    columns: Integers
    feature_gain: float
    width: int


@EntryPoint
def hold_signals(tables: SignalTables) -> Held[SignalTables]:
    return hold(tables)


@EntryPoint
def write_signals(
    held: Held[SignalTables],
    matrix: Matrix,
    rows: Integers,
    affinities: Floats,
    visitor: int,
    count_weight: float,
    may_fade: bool,
    uncounted: IntegerTable,
) -> None:
    """`affinities` is empty without a history. `uncounted` is [2, n]: ascending rows, and their showings."""
    tables = record_in(held)
    _write_counts(tables, matrix, rows, visitor, count_weight)
    _write_history(tables, matrix, rows, affinities)
    if may_fade:
        _write_fades(tables, matrix, rows, len(affinities) > 0, visitor, uncounted)


@inlined
def _write_counts(tables: SignalTables, matrix: Array, rows: Array, visitor: int, count_weight: float) -> None:
    pairs, new_rows, end = tables.pairs, tables.new_rows, u64(matrix.shape[1])
    known = tables.known
    start, count = end - u64(tables.width), u64(tables.item_terms.shape[1] - 1)
    for at in range(u64(len(rows))):
        prefetch(known, rows[min(at + u64(_AHEAD), u64(len(rows) - 1))] & (len(known) - 1))
        prefetch(pairs.keys, _slot_ahead(tables, pairs, rows, at, visitor))
        row, out = rows[at], matrix[at]
        met = known[u64(row & (len(known) - 1))]
        if met[0] != row:
            met[0], met[1], new = row, tables.tokens[row, 0], place_of(new_rows, row)
            is_new = new < len(new_rows) and new_rows[new] == row
            met[2] = -1 - new if is_new else find_row(tables.keys, tables.slots, met[1])
        terms = tables.item_terms[u64(met[2])] if met[2] >= 0 else tables.new_terms[-1 - met[2]]
        pair = _find(pairs, met[1] ^ visitor)
        _copy(terms, count, out, start)
        _copy(pairs.values[pair], u64(pairs.values.shape[1]), out, start + count)
        out[end - u64(2)], out[end - u64(1)] = terms[count] * count_weight, 1.0


@inlined
def _write_history(tables: SignalTables, matrix: Array, rows: Array, affinities: Array) -> None:
    columns, gain = tables.columns, f32(tables.feature_gain)
    power, typical = f32(tables.affinity_power), f32(TYPICAL_SIGNAL)
    start = matrix.shape[1] - 2 - len(columns) - 3
    for at in range(u64(len(rows) if len(columns) else 0)):
        out, lift = matrix[at, start:], tables.lifts[u32(tables.category_set[u64(rows[at])])]
        affinity = affinities[at] * f32(tables.affinity_gain) if len(affinities) else f32(0)
        raised = affinity if power == 1 else typical * f32(math.pow(affinity / typical, power))
        out[0], out[1], out[2] = affinity, lift[0], raised * lift[1]
        for signal in range(u64(len(columns))):
            out[u64(3) + signal] = matrix[at, u64(columns[signal])] * gain if len(affinities) else 0


@inlined
def _write_fades(
    tables: SignalTables, matrix: Array, rows: Array, has_history: bool, visitor: int, uncounted: Array
) -> None:
    ignored, lately = tables.ignored, 0
    for at in range(u64(len(rows))):
        prefetch(ignored.keys, _slot_ahead(tables, ignored, rows, at, visitor))
        row, events = rows[at], i64(power_of_two(matrix[at, tables.columns[0]]) - 0.5) if has_history else 0
        key = tables.tokens[u64(row), 0] ^ visitor ^ (events * SCRAMBLER & SCRAMBLED_BITS)
        showings = ignored.values[_find(ignored, key), 0]
        while lately < uncounted.shape[1] and uncounted[0, lately] <= row:
            showings, lately = showings + uncounted[1, lately] * (uncounted[0, lately] == row), lately + 1
        if showings > FREE_SHOWINGS:
            matrix[at, -1] = math.pow(tables.kept_per_showing, min(showings, MOST_SHOWINGS) - FREE_SHOWINGS)


@inlined
def _copy(values: Array, count: int, out: Array, start: int) -> None:
    """The test keeps the compiler from preparing for a long row, which would cost more than these few do."""
    for at in range(count):
        if values[at] == values[at]:
            out[start + at] = values[at]


@inlined
def _slot_ahead(tables: SignalTables, table: Keyed, rows: Array, at: int, visitor: int) -> int:
    return i64((tables.tokens[rows[min(at + u64(_AHEAD), u64(len(rows) - 1))], 0] ^ visitor) & (len(table.keys) - 1))


@inlined
def _find(table: Keyed, key: int) -> int:
    slot = u64(key & (len(table.keys) - 1))
    return slot if table.keys[slot] == key else u64(0)
