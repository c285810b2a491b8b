"""What compiled code reads of a log and a catalogue, and what it works out for one user."""

from typing import NamedTuple

from h2n.history.activity import ActivityTables
from h2n.runtime.compiled.records import Doubles, Floats, Integers, IntegerTable, Matrix, Places, PlaceTable

# Whose events a `User` holds: a user's own, or a request's seeds.
PERSONAL, SIMILAR, TOGETHER = range(3)


class LinkTables(NamedTuple):
    starts: Integers
    targets: Places
    weights: Floats


class NeighbourTables(NamedTuple):
    """Their items are the activity's first."""

    figures: Matrix  # a row for each item, and then one of zeros
    similar: LinkTables
    follows: LinkTables
    together: LinkTables


class CatalogTables(NamedTuple):
    tokens: IntegerTable
    vectors: Matrix
    published: Doubles
    newest: Integers
    # catalog/terms.py explains these.
    terms: PlaceTable
    term_counts: Places
    term_keys: Integers
    unsorted: Integers
    size: int  # the number of items that `term_counts` is over


class Tables(NamedTuple):
    activity: ActivityTables
    neighbours: NeighbourTables
    catalog: CatalogTables


class Tastes(NamedTuple):
    """A user's distinct items, numbered from 1, the latest first. Number 0 stands for every other item."""

    slots: Places  # a hash table of their numbers, by token
    tokens: Integers
    items: Integers  # in the activity
    events: Integers  # each one's last
    figures: Matrix
    of_user: Floats


class Sums(NamedTuple):
    """The items that links lead to from the user's, numbered from 1, with some sums over those links."""

    places: Places  # by item; empty if none is reached
    items: Places
    values: Matrix


class Likes(NamedTuple):
    """The terms of the user's items, numbered from 1, with the share of those items that each stands for."""

    slots: Places  # by a term's low bits
    terms: Places
    shares: Matrix
    vector: Floats  # the mean of their vectors, each of length 1
    figures: Floats


class User(NamedTuple):
    relation: int
    pause: float  # the seconds from the activity's last event to the request, as the log's clock counts them
    staleness: float  # the share of the day's pulses that is from before a pause of a day or more
    tastes: Tastes
    neighbours: Sums
    best: Floats  # of each of their sums
    recent: Sums
    likes: Likes
    pulse_scales: Floats  # what makes each pulse a share of all items'
