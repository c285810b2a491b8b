"""Which column holds the types of events, and which of a bandit's types its words stand for."""

from collections.abc import Iterable, Mapping

from h2n.column_names import TYPE_NAMES, fold
from h2n.settings import EVENT_WEIGHTS
from h2n_service.files.columns import Columns

_SPELLINGS = {
    "view": "views viewed pageview pv viewitem itemview itemviewed viewproduct productview productviewed viewcontent "
    "detailview detailpageview",
    "click": "clicks clicked itemclick productclick productclicked selectitem tap",
    "cart": "addtocart addedtocart addcart cartadd addtobasket addedtobasket addtobag productadded",
    "purchase": "purchases purchased buy bought order ordered orderplaced placedorder ordercompleted orderedproduct "
    "purchasecomplete transaction sale",
    "like": "likes liked thumbsup upvote",
    "dislike": "dislikes disliked thumbsdown downvote notinterested",
    "return": "returns returned refund refunded orderrefunded",
}
_USUAL = {word: kind for kind, words in _SPELLINGS.items() for word in (kind, *words.split())}


def usual_type(word: object) -> str | None:
    return _USUAL.get(fold(str(word)))


def type_named(word: str, types: Iterable[str], renamed: Mapping[str, str]) -> str | None:
    """What the user renamed comes first, then the bandit's own `types`, and only then the usual spellings."""
    own = {kind: kind for kind in types}
    for names in (renamed, own):
        # A word of signs alone, such as + or an emoji, folds to nothing.
        alike = (kind for name, kind in names.items() if fold(name) == fold(word) != "")
        if kind := names.get(word) or next(alike, None):
            return kind
    return usual_type(word)


def holds_usual_types(columns: Columns, column: str) -> bool:
    cells = columns.sample[column]
    return 2 * sum(usual_type(value) is not None for _, value in cells) >= len(cells) > 0


def type_columns(columns: Columns) -> list[str]:
    """The free columns that are likeliest to hold the types: one, unless the file leaves it open."""
    filled = [column for column in columns.free if columns.sample[column]]
    certain, possible = ([column for column in filled if fold(column) in tier.split()] for tier in TYPE_NAMES)
    for found in (
        [column for column in certain if holds_usual_types(columns, column)],
        [column for column in possible if holds_usual_types(columns, column)],
        [column for column in filled if _holds_only_types(columns, column)],
        certain,
    ):
        if found:
            return found
    return possible


def _holds_only_types(columns: Columns, column: str) -> bool:
    """Under another name, `view` or `cart` alone could be where the user was, and `order` what a page is about."""
    kinds = {usual_type(value) for value in {str(value) for _, value in columns.sample[column]}}
    weights = [abs(EVENT_WEIGHTS.get(kind or "", 0)) for kind in kinds]
    return len(kinds) > 1 and min(weights) > 0 and max(weights) == 1
