"""Which column holds the types of events, and which of a bandit's types its words stand for."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache

from h2n.schema.settings import EVENT_WEIGHTS
from h2n_common.roles import OTHER_TYPE, TYPE, fold
from h2n_service.files.columns import Columns
from h2n_service.files.kinds import share
from h2n_service.files.numbers import is_boolean_word, readings

_MOST_WORDS = 12
SKIPPED = "(skipped)"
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
    # They say little about taste, or name no item.
    SKIPPED: "removefromcart removedfromcart cartremove productremoved removefromwishlist viewcart cartviewed checkout "
    "begincheckout checkoutstarted checkoutstep addpaymentinfo addshippinginfo viewitemlist listview productlistviewed "
    "impression viewpromotion selectpromotion promoview promoclick search productssearched viewsearchresults scroll "
    "pageping userengagement sessionstart firstvisit login signup",
}
_USUAL = {word: kind for kind, words in _SPELLINGS.items() for word in (kind, *words.split())}


@lru_cache(maxsize=1024)
def usual_type(word: str) -> str | None:
    return _USUAL.get(fold(word))


def type_named(word: str, types: Iterable[str], renamed: Mapping[str, str]) -> str | None:
    """What the user renamed comes first, then the bandit's own `types`, and only then the usual spellings."""
    own = {kind: kind for kind in types}
    for names in (renamed, own):
        # A word of signs alone, such as + or an emoji, folds to nothing.
        alike = (kind for name, kind in names.items() if fold(name) == fold(word) != "")
        if kind := names.get(word) or next(alike, None):
            return kind
    return usual_type(word)


def type_in_names(names: Iterable[str]) -> str | None:
    """As in `viewed_at` or `click_article_id`."""
    kinds = (usual_type(re.split("[^a-z]", name.lower())[0]) for name in names)
    return next((kind for kind in kinds if kind in ("view", "click", "like")), None)


def holds_usual_types(columns: Columns, column: str) -> bool:
    return share(columns.sample[column], lambda value: usual_type(str(value))) >= 0.5


def type_columns(columns: Columns) -> list[str]:
    """The free columns that are likeliest to hold the types: one, unless the file leaves it open."""
    filled = columns.filled
    certain, possible = (columns.named(tier, among=filled) for tier in TYPE.tiers)
    for found in (
        [column for column in certain if holds_usual_types(columns, column)],
        [column for column in possible if holds_usual_types(columns, column)],
        [column for column in filled if _holds_only_types(columns, column)],
        certain,
        [column for column in columns.named(*OTHER_TYPE.tiers, among=filled) if holds_usual_types(columns, column)],
    ):
        if found:
            return found
    return possible


def sure_type_columns(columns: Columns) -> list[str]:
    """Those that cannot be context. Without a usual word, a `type` may be the item's and an `activity` the user's."""

    def is_sure(column: str) -> bool:
        words = set(map(str, columns.sample[column]))
        are_numbers = all(readings(word) or is_boolean_word(word) for word in words)
        return any(map(usual_type, words)) or not (are_numbers or fold(column) in ("type", "activity"))

    return list(filter(is_sure, type_columns(columns)))


def possible_type_columns(columns: Columns, has_orders: bool) -> list[str]:
    """Those of a few words, in any language. Beside an order's id or price, only words that H2N knows count."""

    def may_be(column: str) -> bool:
        words = Counter(map(str, columns.sample[column]))
        are_words = all(re.fullmatch(r"[^\W\d][^\d]*", word) and not is_boolean_word(word) for word in words)
        return are_words and 1 < len(words) <= min(_MOST_WORDS, words.total() / 2) and not has_orders

    return [column for column in columns.filled if holds_usual_types(columns, column) or may_be(column)]


def mixed_types(columns: Columns) -> tuple[str, str] | None:
    """A column of types and a value of it, which shows that the rows are not all one kind of success."""
    for column in sure_type_columns(columns):
        first = None
        for word in map(str, columns.all_values(column)):
            kind = usual_type(word) or word.casefold()
            if kind != (first := first or kind) or EVENT_WEIGHTS.get(kind, 1) <= 0 or kind == SKIPPED:
                return column, word
    return None


def _holds_only_types(columns: Columns, column: str) -> bool:
    """Under another name, `view` or `cart` alone could be where the user was, and `order` what a page is about."""
    kinds = set(map(usual_type, map(str, columns.sample[column])))
    weights = [abs(EVENT_WEIGHTS.get(kind or "", 0)) for kind in kinds]
    return len(kinds) > 1 and min(weights) > 0 and max(weights) == 1
