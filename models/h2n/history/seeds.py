"""What goes with a request's seed items: the product on the page, or the cart.

    strength = the seed's links to an item * (1 + boost * agreement) + fallback * resemblance * coldness

It is summed over the seeds. docs/placements.md has what each part earns.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from h2n.catalog import CatalogView
from h2n.catalog.resemblance import Resemblance
from h2n.encoding.tokens import id_token
from h2n.history.affinity import MOST_REPELLED, HistoryModel
from h2n.history.evidence import Index, Profile
from h2n.history.links import Links, Votes, largest
from h2n.history.neighbours import NO_NEIGHBOURS, POPULARITY_OFFSET
from h2n.runtime.arrays import Array

# Of a longer list, the seeds with the fewest users are compared by their content, and the rest count by links alone.
MOST_DESCRIBED = 10
_PROPOSED = 150
_LOOKALIKES = 200

# People do buy two flavours of one thing, but with a high boost a cart would be offered nothing else.
_AGREEMENT_BOOSTS = {"similar": 6.0, "together": 1.5}
_AGREEMENT_POWERS = {"similar": 3, "together": 2}
# With this many users, an item's links have taken over half of the work from its content.
_WARM_USERS = 5
_FALLBACKS = {"similar": 0.3, "together": 0.002}
# Among items that are equally alike, the bestseller is this many times as strong as one without events.
_MOST_APPEAL = 4
# At 0 a link of `similar` would be like a cosine, and at 0.5 like the share of the seed's users who took the item.
_POPULARITY_POWER = 0.35

# `together` leans on who else took both, for a log whose visits hold one item each.
_TAKEN_BOTH_SHARE = 0.2
_LIFT_POWER = 0.5
# An item's share of all sales, times this, stands in for its links where the categories go together.
_USUAL_BASKET = 15
_PARTNER_CATEGORIES = 3
_LEAVES_OF_A_PARTNER = 2
# A seed with fewer users borrows the baskets of the items that resemble it most.
_BORROWS_BELOW = 20
_LENDERS = 10

_NO_INDEX = Index(NO_NEIGHBOURS)


class Support(NamedTuple):
    """[seeds, rows]: how strongly each seed speaks for each row, and whether baskets have a part in that."""

    strength: Array
    is_of_baskets: Array


class Related:
    """A prior over a catalogue's rows. It `is_empty` if neither the catalogue nor the neighbours know any seed."""

    def __init__(
        self,
        seed_ids: Sequence[str],
        relation: str,
        model: HistoryModel | None,
        catalog: CatalogView,
        history: Array | None,
    ) -> None:
        self.seed_ids = list(dict.fromkeys(seed_ids))
        self._relation, self._catalog, self._history = relation, catalog, None if model is None else history
        self._index = index = _NO_INDEX if model is None else model.index
        self._rows = catalog.items.rows(self.seed_ids)
        self._items = index.find(np.array(list(map(id_token, self.seed_ids)), np.int64))
        self._users = index.figures[0, self._items]
        self.is_empty = not (self._rows.any() or self._users.any())

    def proposals(self, allows: Callable[[Array], Array]) -> Array:
        """The strongest rows that `allows` lets through."""
        alike = (each.search(allows, _LOOKALIKES) for each in self._resemblances.values())
        rows = np.unique(np.concatenate([self._linked(allows), self._in_partner_categories(allows), *alike]))
        return rows[largest(self.support(rows).strength.sum(axis=0), _PROPOSED)]

    def chances(self, rows: Array) -> Array:
        """From 0 to 1. An item's does not depend on the other rows."""
        strength = self.support(rows).strength.sum(axis=0)
        if self._profile is not None:
            evidence = self._profile.evidence(rows)
            # The user's taste at most doubles it, as the page is about the seeds.
            strength *= (1 + np.maximum(evidence.similar_share, 0)) * (1 - MOST_REPELLED * evidence.repulsion)
        chances: Array = strength / (strength + 1)
        return chances

    def support(self, rows: Array) -> Support:
        items, count = self._items_of(rows), len(self._rows)
        users, most_users = self._index.figures[0, items], max(1, self._index.figures[0, 0])
        of_baskets = self._basket_votes.table(count, items)
        strength = np.maximum(self._user_votes.table(count, items), 0) + of_baskets
        if len(self._category_votes.seeds):
            lifts = self._category_votes.table(count, self._categories_of(rows))
            usual = _USUAL_BASKET * (users + 1) / self._index.total_popularity
            strength, of_baskets = strength * (1 + lifts) ** _LIFT_POWER + lifts * usual, of_baskets + lifts
        if self._resemblances:
            matched = {seed: each.of(rows) for seed, each in self._resemblances.items()}
            # With all the seeds at once: one film's genres say what the page is about, and a mixed cart's say little.
            agreement = (np.mean([*matched.values()], axis=0) ** _AGREEMENT_POWERS[self._relation]).sum(axis=0)
            strength *= 1 + _AGREEMENT_BOOSTS[self._relation] * agreement
            fallback = _FALLBACKS[self._relation] * (1 + (_MOST_APPEAL - 1) * np.sqrt(users / most_users))
            for seed, resemblance in self._resemblances.items():
                coldness = _WARM_USERS / (_WARM_USERS + np.minimum(users, self._users[seed]))
                strength[seed] += fallback * (resemblance.weights @ matched[seed]) ** 2 * coldness
        return Support(strength * (rows != 0), of_baskets > 0)

    @cached_property
    def _profile(self) -> Profile | None:
        history = self._history
        return None if history is None or not len(history) else Profile(history, self._index, self._catalog)

    @cached_property
    def _resemblances(self) -> dict[int, Resemblance]:
        known = np.flatnonzero(self._rows)
        described = known[np.argsort(self._users[known], kind="stable")[:MOST_DESCRIBED]]
        return {seed: Resemblance(self._catalog, int(self._rows[seed])) for seed in described.tolist()}

    @cached_property
    def _user_votes(self) -> Votes:
        """From the users who took a seed, at any time."""
        neighbours = self._index.neighbours
        if self._relation == "together":
            return _votes_of(neighbours.similar, self._items, _TAKEN_BOTH_SHARE)
        votes = Votes.join([_votes_of(links, self._items) for links in (neighbours.similar, neighbours.follows)])
        of_items, of_seeds = self._index.figures[0, votes.targets], self._users[votes.seeds]
        ratios = (of_items + POPULARITY_OFFSET) / (of_seeds + POPULARITY_OFFSET)
        return votes._replace(weights=votes.weights * ratios**_POPULARITY_POWER)

    @cached_property
    def _basket_votes(self) -> Votes:
        if self._relation != "together" or not len((links := self._index.neighbours.together).targets):
            return Votes.join([])
        parts = [_votes_of(links, self._items)]
        for seed, resemblance in self._resemblances.items():
            if (need := 1 - self._users[seed] / _BORROWS_BELOW) > 0:
                rows = resemblance.search(lambda rows: rows != 0, _LOOKALIKES)
                items = self._items_of(rows)
                trust = (resemblance.weights @ resemblance.of(rows)) ** 4 * self._index.figures[0, items]
                lenders = largest(trust, _LENDERS)
                shares = need * trust[lenders] / (trust[lenders].sum() + 1)
                parts.append(links.votes(np.full(len(lenders), seed), items[lenders], shares))
        return Votes.join(parts)

    @cached_property
    def _category_votes(self) -> Votes:
        if self._relation != "together":
            return Votes.join([])
        return _votes_of(self._index.neighbours.category_lifts, self._categories_of(self._rows))

    def _linked(self, allows: Callable[[Array], Array]) -> Array:
        items, sums = Votes.join([self._user_votes, self._basket_votes]).totals()
        rows = self._catalog.items.rows(map(self._index.neighbours.ids.__getitem__, items.tolist()))
        return rows[largest(sums * allows(rows), 3 * _PROPOSED)]

    def _in_partner_categories(self, allows: Callable[[Array], Array]) -> Array:
        """The only way in for a sauce without events."""
        (categories, lifts), leaves = self._category_votes.totals(), self._catalog.tree.leaves
        partners = self._index.neighbours.categories[categories[largest(lifts, _PARTNER_CATEGORIES)]]
        nodes = [leaves.nodes[leaves.token.host[leaves.nodes] == token][:_LEAVES_OF_A_PARTNER] for token in partners]
        rows = leaves.children.host[np.concatenate([partners[:0], *nodes])].ravel()
        allowed: Array = rows[allows(rows)]
        return allowed

    def _items_of(self, rows: Array) -> Array:
        return self._index.find(self._catalog.items.tokens.host[rows, 0])

    def _categories_of(self, rows: Array) -> Array:
        return self._index.find_category(self._catalog.items.first_categories(rows))


def _votes_of(links: Links, sources: Array, share: float = 1.0) -> Votes:
    """`sources` has each seed's row of `links`, or the one after the last if it has none."""
    seeds = np.flatnonzero(sources < len(links.starts) - 1)
    return links.votes(seeds, sources[seeds], np.full(len(seeds), share))
