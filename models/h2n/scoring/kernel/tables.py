"""What the kernel reads, as records of arrays."""

from typing import NamedTuple

from h2n.runtime.compiled.records import DoubleTable, Floats, Integers, IntegerTable, Mask, Matrix, Places, PlaceTable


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


class Model(NamedTuple):
    contexts: Side
    items: Side
    bridge: Matrix
    gain: float
    arm: ArmNetwork
    node_layout: Layout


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
    homes: PlaceTable
    levels: tuple[Level, Level, Level]
    depth: int
    top_nodes: Integers
    # Items as the model sees them, in the slot that a row's low bits name. `known` has that row.
    described: Matrix
    known: Integers


class Tables(NamedTuple):
    """All that the requests of one scorer share."""

    model: Model
    catalog: Catalog
    beams: Integers
    explores_categories: bool
    alpha: float
