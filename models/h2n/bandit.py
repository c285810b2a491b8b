"""The library's front door."""

import os
import time as clock
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Self

from h2n.errors import AlreadyLearned, EmptyCatalog, InvalidInput
from h2n.history.events import check_not_ahead
from h2n.history.reading import as_reward, read_events, read_interactions
from h2n.model.snapshot import Snapshot
from h2n.runtime.device import resolve_device
from h2n.schema.aliases import refuse_clashes
from h2n.schema.checks import (
    check_attributes,
    check_base_scores,
    check_category_filter,
    check_context,
    check_context_length,
    check_id,
    check_item,
    check_item_length,
    check_list,
    check_placement,
    check_relation,
    check_reward,
    check_seed_items,
    check_time,
)
from h2n.schema.history_rules import check_history_rules
from h2n.schema.items import Item
from h2n.schema.objectives import REWARD, check_objective
from h2n.schema.pages import PERSONAL, check_distinct, check_earlier, check_half_life, check_strategy
from h2n.schema.records import Decision, Request, Shown
from h2n.schema.rules import check_return_attributes, check_rules
from h2n.schema.settings import Settings, check_vector_lengths
from h2n.schema.tuning import check_whole
from h2n.scoring.loading import has_kernel, load_compiled
from h2n.state import State, check_size
from h2n.storage.bandits import read_state, write_state

# Training on a few rewards at once costs a fraction of training on each, and earns the same.
_MOST_WAITING_LABELS = 10
_MOST_WAITING_ROUNDS = 64


class Bandit:
    """A recommender that learns from its own decisions. Use it from one thread at a time.

    docs/library.md describes the settings. The same seed and calls give the same decisions on one machine.
    """

    def __init__(
        self,
        *,
        preset: str = "default",
        alpha: float | None = None,
        epsilon: float = 0.02,
        top_categories: int = 4,
        reward_range: tuple[float, float] = (0.0, 1.0),
        default_reward: float | None = None,
        feature_types: Mapping[str, str] | None = None,
        event_weights: Mapping[str, float] | None = None,
        new_items: Mapping[str, float] | None = None,
        repeats: bool | None = None,
        seed: int | None = None,
        advanced: Mapping[str, Any] | None = None,
        vector_lengths: Mapping[str, int | None] | None = None,
        device: str = "auto",
    ) -> None:
        settings = Settings(
            preset,
            alpha,
            epsilon,
            top_categories,
            reward_range,
            default_reward,
            feature_types or {},
            seed,
            advanced or {},
            event_weights or {},
            {} if new_items is None else new_items,
            repeats,
        )
        lengths = check_vector_lengths(vector_lengths)
        check_size(settings, *lengths)
        self._state = State(Snapshot.initial(settings, resolve_device(str(device))))
        self._state.context_length, self._state.item_length = lengths
        self._state.given_item_length = self._state.item_length
        load_compiled(with_kernel=has_kernel(self._state.snapshot))

    def __len__(self) -> int:
        """The number of items that can be recommended."""
        self._state.catalog.expire(clock.time())
        return len(self._state.catalog)

    def upsert(self, items: Iterable[Item]) -> None:
        """Add or replace items, all or nothing."""
        checked, length = self._check_items(items, "items", self._state.fixed_item_length)
        store = self._state.catalog.store
        if store.aliases.owner_of or any(item.aliases for item in checked):
            refuse_clashes(((at, item.id, item.aliases) for at, item in enumerate(checked)), store.owner)
        self._state.fix_lengths(self._state.context_length, length or self._state.item_length)
        self._state.upsert(checked)

    def update_attributes(self, changes: Mapping[Any, Mapping[str, Any]]) -> None:
        """Merge attributes into the stored ones, by item id, all or nothing. It costs the model nothing.

        None deletes a key. Unknown ids are ignored.
        """
        if not isinstance(changes, Mapping):
            raise InvalidInput("changes", "must map item ids to their attributes")
        self._state.catalog.update_attributes(
            {
                check_id(key, "changes (a key)"): check_attributes(attributes, f"changes.{key}") or {}
                for key, attributes in changes.items()
            }
        )

    def remove(self, ids: Iterable[str | int]) -> None:
        """Delete items. Unknown ids are ignored, and a decision that showed one can still be learned."""
        self._state.catalog.remove(_check_ids(ids, "ids") or ())

    def recommend(
        self,
        context: Any = None,
        *,
        user_id: str | int | None = None,
        k: int = 1,
        candidates: Iterable[Item] | None = None,
        only: Iterable[str | int] | None = None,
        exclude: Iterable[str | int] | None = None,
        categories: Iterable[str] | None = None,
        exclude_history: Mapping[str, Any] | Iterable[Mapping[str, Any]] | None = None,
        context_vector: Iterable[float] | None = None,
        seed_items: Iterable[str | int] | None = None,
        relation: str = "similar",
        base_scores: Mapping[Any, float] | None = None,
        placement: str | None = None,
        where: Mapping[str, Any] | None = None,
        boost: Iterable[Mapping[str, Any]] | None = None,
        max_per: Mapping[str, int] | None = None,
        pinned_items: Iterable[Mapping[str, Any]] | None = None,
        return_attributes: Iterable[str] | bool | None = None,
        strategy: str = PERSONAL,
        half_life_seconds: float | None = None,
        objective: str | Mapping[str, str] = REWARD,
        after: Decision | None = None,
        time: float | datetime | str | None = None,
        explain: bool = False,
        debug: bool = False,
    ) -> Decision:
        """Choose up to `k` distinct items that pass every filter, from the catalogue or from `candidates`.

        `after` is the page before, whose items it leaves out along with those of the pages before that.
        With `time` it decides as at that time, for replaying a log. Its rewards then have that time too.
        """
        state, now = self._state, clock.time()
        if time is not None:
            time = now = check_not_ahead(check_time(time, "time"), "time", now)
        context = check_context(context, context_vector)
        user = None if user_id is None else check_id(user_id, "user_id")
        k = k if type(k) is int and k > 0 else check_whole(k, "k", 1, 2**63)
        allowed, excluded = _check_ids(only, "only"), _check_ids(exclude, "exclude")
        if categories is not None:
            categories = check_category_filter(categories)
        unwanted = check_history_rules(exclude_history, user, state.settings.weights_by_type)
        if unwanted and user is not None:
            excluded = [*state.excluded(user, unwanted, now), *(excluded or ())]
        rules, returned = check_rules(where, boost, max_per, pinned_items), check_return_attributes(return_attributes)
        seeds, relation = check_seed_items(seed_items), check_relation(relation)
        base_scores, placement = check_base_scores(base_scores), check_placement(placement)
        strategy, aim = check_strategy(strategy), check_objective(objective)
        half_life_seconds, earlier = check_half_life(half_life_seconds, strategy), _earlier(after)
        if explain not in (True, False):
            raise InvalidInput("explain", "must be true or false")
        context_length = check_context_length(context, state.context_length)
        item_length = state.item_length
        if candidates is not None:
            candidates, item_length = self._check_items(candidates, "candidates", item_length)
            _refuse_repeats(candidates)
        elif not state.catalog.store.row_of:
            raise EmptyCatalog("there is nothing to recommend: add items with upsert(), or pass candidates")
        state.fix_lengths(context_length, item_length)

        if len(state.shown) >= _MOST_WAITING_ROUNDS:
            state.catch_up()
        history = None
        if state.keeps_histories:
            state.refresh_neighbours()  # the catalogue may have come after the events
            history = state.histories.get(user)
            if time is not None and len(history) and history["time"][-1] > time:
                history = history[history["time"] <= time]
        request = Request(
            context,
            user,
            k,
            candidates,
            allowed,
            excluded,
            categories,
            debug,
            history=history,
            seed_items=seeds,
            relation=relation,
            base_scores=base_scores,
            placement=placement,
            explain=explain,
            uncounted_showings=None if user is None else state.uncounted.get(user),
            rules=rules,
            return_attributes=returned,
            time=now,
            strategy=strategy,
            half_life_seconds=half_life_seconds,
            earlier=earlier,
            objective=aim,
        )
        decision = state.policy.decide(state.snapshot, state.catalog.view(now), [request])[0]
        items = [choice.item for choice in decision.items]
        slots = list(range(len(items)))
        decision._shown = Shown(context, user, items, decision.trace, time, decision._evidence, placement, slots)
        if items:
            decision._waits_as = state.add_round(decision._shown)
        return decision

    def recommend_batch(self, requests: Iterable[Mapping[str, Any]], *, distinct: bool = False) -> list[Decision]:
        """Answer requests in order, each a dict of `recommend`'s arguments.

        With `distinct` no item is in two answers, and earlier requests choose first.
        """
        requests, decisions = check_list(requests, "requests"), list[Decision]()
        if distinct:
            check_distinct(len(requests))
        for index, request in enumerate(requests):
            if not isinstance(request, Mapping):
                raise InvalidInput(f"requests[{index}]", "must be a dict of the arguments of recommend()")
            if distinct:
                taken = [choice.id for decision in decisions for choice in decision.items]
                request = {**request, "exclude": taken + (_check_ids(request.get("exclude"), "exclude") or [])}
            decisions.append(self.recommend(**request))
        return decisions

    def learn(
        self, decision: Decision, reward: float | None = None, *, rewards: Mapping[Any, float] | None = None
    ) -> None:
        """Report what a decision earned: `reward` for its one item, or `rewards` by item id.

        An item left out takes `default_reward` if that is set, is a miss if only successes are reported, and otherwise
        teaches nothing.
        """
        if not isinstance(decision, Decision) or decision._shown is None:
            raise InvalidInput("decision", "must be what recommend() returned")
        if decision._learned:
            raise AlreadyLearned("this decision has been learned already; give all its rewards in one call")
        state, shown = self._state, decision._shown
        given = self._check_rewards(decision, reward, rewards)
        decision._learned = True
        state.add_labels(shown.labels(given, state.settings.default_reward), decision._waits_as)
        if len(state.labels) > min(_MOST_WAITING_LABELS - 1, state.snapshot.labels_learned // 20):
            state.catch_up()

    def record(self, events: Any) -> None:
        """Add what users did to their histories: dicts or a data frame, all or nothing.

        An event has `user_id`, `item_id` and `type`, and may have `time`, `event_id`, `basket_id` and `value`. It
        counts from the next request on. One whose `event_id` is known with the same user, item and type is skipped.
        """
        self._state.record(read_events(events, self._state.settings.weights_by_type, clock.time()))

    def fit(self, rows: Any, *, columns: Mapping[str, str] | None = None) -> None:
        """Warm-start from past interactions: dicts or a data frame, all or nothing.

        A row has `item_id`, and may have `user_id`, `context`, `reward` and `time`. `columns` maps those names to
        yours. Without rewards, or with nothing but the highest, the log is of positives and negatives are sampled.
        Rows with a user enter that user's history.
        """
        state = self._state
        labels = read_interactions(rows, columns or {}, state.settings.reward_range, state.catalog.get_learned)
        context_length = state.context_length
        for index, label in enumerate(labels):
            context_length = check_context_length(label.context, context_length, f"rows[{index}].")
        state.fix_lengths(context_length, state.item_length)
        state.fit(labels)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the settings, catalogue, model, replay and histories to one file, atomically."""
        write_state(self._state, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, device: str = "auto") -> Self:
        """Open a saved bandit. Raises `DamagedModel` if the file is not whole."""
        bandit = cls.__new__(cls)
        bandit._state = read_state(path, resolve_device(str(device)))
        load_compiled(with_kernel=has_kernel(bandit._state.snapshot))
        return bandit

    def _check_items(self, items: Iterable[Item], field: str, length: int) -> tuple[list[Item], int]:
        checked = []
        for index, item in enumerate(check_list(items, field)):
            name = f"{field}[{index}]"
            if not isinstance(item, Item):
                raise InvalidInput(name, f"must be an Item, not {type(item).__name__}")
            checked.append(check_item(item, name))
            length = check_item_length(checked[-1], length, name)
        return checked, length

    def _check_rewards(self, decision: Decision, reward: object, rewards: object) -> dict[str, float]:
        reward_range, shown = self._state.settings.reward_range, [choice.id for choice in decision.items]
        if reward is not None:
            if rewards is not None:
                raise InvalidInput("reward", "cannot be given together with rewards")
            if len(shown) != 1:
                raise InvalidInput(
                    "reward", f"is for one item, but {len(shown)} were shown; pass rewards={{id: reward}}"
                )
            return {shown[0]: check_reward(as_reward(reward), "reward", reward_range)}
        if rewards is None and self._state.settings.default_reward is None:
            raise InvalidInput("reward", "is missing; pass reward or rewards, or set default_reward")
        if not isinstance(rewards, Mapping | None):
            raise InvalidInput("rewards", "must map item ids to rewards")
        given: dict[str, float] = {}
        for key, value in (rewards or {}).items():
            name = check_id(key, "rewards (a key)")
            if (item_id := name if name in shown else self._state.catalog.store.owner(name) or name) not in shown:
                raise InvalidInput("rewards", f"names {name!r}, which this decision did not show")
            checked = check_reward(as_reward(value), f"rewards[{name!r}]", reward_range)
            given[item_id] = max(checked, given.get(item_id, checked))
        return given


def _check_ids(ids: Iterable[str | int] | None, field: str) -> list[str] | None:
    """These are only looked up, so a string needs no check: a bad one is an unknown one."""
    if ids is None:
        return None
    listed = check_list(ids, field)
    if set(map(type, listed)) <= {str}:
        return listed
    return [check_id(identifier, f"{field}[{index}]") for index, identifier in enumerate(listed)]


def _earlier(after: object) -> Sequence[str]:
    if after is None:
        return ()
    if not isinstance(after, Decision):
        raise InvalidInput("after", "must be what recommend() returned")
    return check_earlier([*after._earlier, *(choice.id for choice in after.items)])


def _refuse_repeats(candidates: Sequence[Item]) -> None:
    seen: set[str] = set()
    for index, item in enumerate(candidates):
        if item.id in seen:
            raise InvalidInput(f"candidates[{index}].id", f"{item.id!r} appears twice")
        seen.add(item.id)
