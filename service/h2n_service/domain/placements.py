"""A saved placement, and how it joins a call: the call's own field wins, but both sides' filters apply."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from h2n.schema.checks import Limits
from h2n.schema.history_rules import HistoryRule
from h2n.schema.objectives import check_objective
from h2n.schema.pages import TRENDING
from h2n.schema.rules import Rules, check_rules
from h2n_service.domain.calls import RecommendCall

RULE_FIELDS = "where", "boost", "max_per", "pinned_items"
_DEFAULTS = "k", "relation", "return_attributes", "strategy", "half_life_seconds"
# What is stored has passed the limits in force then, and must not fail on those of today.
_WIDEST = Limits(id_length=512, characters=sys.maxsize, path_levels=sys.maxsize, refuses_bad_times=False)


@dataclass(frozen=True, slots=True)
class Placement:
    defaults: Mapping[str, Any]  # for the fields of a request that its call leaves out
    reward_window_seconds: float | None
    only: frozenset[str] | None
    exclude: Sequence[str]
    exclude_history: Sequence[HistoryRule]
    categories: Sequence[str] | None
    rules: Rules | None
    is_public: bool

    @classmethod
    def from_stored(cls, fields: Mapping[str, Any]) -> Self:
        """They were checked when they were saved."""
        only, history = fields.get("only"), fields.get("exclude_history") or []
        return cls(
            {name: fields[name] for name in _DEFAULTS if name in fields}
            | {"objective": check_objective(fields.get("objective"), _WIDEST)},
            fields.get("reward_window_seconds"),
            None if only is None else frozenset(only),
            fields.get("exclude") or (),
            [HistoryRule(**rule) for rule in ([history] if isinstance(history, dict) else history)],
            fields.get("categories"),
            stored_rules(fields),
            fields.get("public", False),
        )

    def apply(self, call: RecommendCall) -> RecommendCall:
        request, rules = call.request, self.rules
        only, categories = request.only, request.categories
        if self.only is not None:
            only = sorted(self.only if only is None else self.only.intersection(only))
        if categories is None:
            categories = self.categories
        elif self.categories is not None:
            # An item may meet the two lists by different paths, so they cannot be made one.
            rules = _narrowed(check_rules({"$category": {"$in": list(self.categories)}}, limits=_WIDEST), rules)
        defaults = {name: value for name, value in self.defaults.items() if name not in call.given}
        if defaults.get("strategy", request.strategy) != TRENDING:
            defaults.pop("half_life_seconds", None)
        joined = request._replace(
            **defaults,
            only=only,
            exclude=[*self.exclude, *(request.exclude or ())] if self.exclude else request.exclude,
            categories=categories,
            rules=_narrowed(request.rules, rules),
        )
        # A visitor without an id has no history to leave out.
        history = [*call.exclude_history, *(() if request.user_id is None else self.exclude_history)]
        return replace(call, request=joined, exclude_history=history, window_seconds=self.reward_window_seconds)


def stored_rules(fields: Mapping[str, Any]) -> Rules | None:
    """Whatever limits the server had when it took them."""
    return check_rules(**{name: fields[name] for name in RULE_FIELDS if name in fields}, limits=_WIDEST)


def _narrowed(own: Rules | None, other: Rules | None) -> Rules | None:
    return other if own is None else own.narrowed(other)
