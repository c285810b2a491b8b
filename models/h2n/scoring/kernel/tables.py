"""What the kernel reads, as records of arrays. Their annotations are its signature, so no call can make it compile."""

from typing import Annotated, NamedTuple

from numba import types

from h2n.runtime.arrays import Array

Floats = Annotated[Array, types.float32[::1]]
Matrix = Annotated[Array, types.float32[:, ::1]]
Doubles = Annotated[Array, types.float64[::1]]
DoubleTable = Annotated[Array, types.float64[:, ::1]]
Integers = Annotated[Array, types.int64[::1]]
IntegerTable = Annotated[Array, types.int64[:, ::1]]
Places = Annotated[Array, types.int32[::1]]
PlaceTable = Annotated[Array, types.int32[:, ::1]]
Mask = Annotated[Array, types.boolean[::1]]
Bits = Annotated[Array, types.uint64[::1]]


class Side(NamedTuple):
    """Of contexts or of items. `standard` is [2, rows], or has no columns if no token is a number."""

    keys: Integers
    slots: Places
    embedding: Matrix
    scale: Floats
    standard: DoubleTable


class Layout(NamedTuple):
    """Where inputs start: in the stored weights, and from `size` on in a tile, which has the item and the `rest`."""

    gains: Floats
    context: int
    item: int
    product: int
    rest: int
    size: int
    dot: int
    constant: int
    own: int  # an arm's signals, or a node's summary
    spread: int


class ArmNetwork(NamedTuple):
    """`all_active` is each input's share of the variance if every unit is active. `prior` is by row of a tile."""

    layout: Layout
    first: Matrix
    last: Floats
    first_inverse: Matrix
    last_inverse: Floats
    all_active: Matrix
    prior: Floats


class Keyed(NamedTuple):
    keys: Integers
    values: Matrix


class Model(NamedTuple):
    """`history_signals` are the model's, by their places among all that are declared."""

    contexts: Side
    items: Side
    bridge: Matrix
    gain: float
    arm: ArmNetwork
    node_layout: Layout
    item_terms: Matrix
    pairs: Keyed
    ignored: Keyed
    history_signals: Integers


class Links(NamedTuple):
    starts: Integers
    targets: Places
    weights: Floats


class Neighbours(NamedTuple):
    """The sorted `tokens` with given high bits start where `directory` says. `items` are their numbers."""

    directory: Integers
    shift: int
    tokens: Integers
    items: Integers
    figures: Matrix  # [items + 1, 3]
    similar: Links
    follows: Links
    popular: Integers
    # The affinity network. Its inputs are all the evidence and then a constant.
    first: Matrix
    last: Floats
    last_bias: float


class Level(NamedTuple):
    """One level of the tree with its networks. `first` has one more unit, which gives the mean of the inputs."""

    children: IntegerTable
    summary: Matrix
    token: Integers
    parent: Integers
    first: Matrix
    last: Floats
    exploration_first: Matrix
    exploration_last: Floats
    # Nodes as the model sees them, filled in as they are met.
    described: Matrix
    is_described: Mask


class Catalog(NamedTuple):
    vectors: Matrix
    tokens: IntegerTable
    values: DoubleTable
    is_eligible: Mask
    category_set: Places
    categories_of_sets: PlaceTable
    category_count: int
    lifts_of_sets: Floats
    new_rows: Integers
    new_terms: Matrix
    homes: PlaceTable
    levels: tuple[Level, ...]
    depth: int
    top_nodes: Integers
    # Items as the model sees them, in the slot that a row's low bits name. `known` has the row, the id's token, the
    # number among the neighbours and the list of categories.
    described: Matrix
    known: IntegerTable


class Tables(NamedTuple):
    """All that the requests of one scorer share."""

    model: Model
    neighbours: Neighbours
    catalog: Catalog
    beams: Integers
    explores_categories: bool
    alpha: float
