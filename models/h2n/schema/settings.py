"""The learning settings of one bandit."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any, Self

from h2n.errors import InvalidInput
from h2n.schema.checks import DEFAULT_LIMITS, check_id, check_list, check_number, check_reward, check_text
from h2n.schema.history_rules import RESERVED_EVENTS
from h2n.schema.tuning import (
    PRESET_ALPHAS,
    PRESETS,
    Tuning,
    check_advanced,
    check_whole,
    check_within,
    resolve_tuning,
)

FEATURE_TYPES = ("number", "label", "text", "ignore")
LARGEST_ALPHA = 100
# How much each type of event says about taste. The setting is merged over these.
EVENT_WEIGHTS = {"view": 0.3, "click": 0.3, "cart": 0.6, "purchase": 1.0, "like": 1.0, "dislike": -1.0, "return": -1.0}
_MOST_EVENT_TYPES = 100
# New items get this share of slots, each until it has had this many showings or events. The setting is merged over it.
NEW_ITEMS = {"share": 0.05, "showings": 20}
_MOST_NEW_SHOWINGS = 1_000_000


@dataclass(frozen=True)
class Settings:
    """Checked when made. `alpha=None` takes the preset's, and `seed=None` a fresh one."""

    preset: str = "default"
    alpha: float | None = None
    epsilon: float = 0.02
    top_categories: int = 4
    reward_range: tuple[float, float] = (0.0, 1.0)
    default_reward: float | None = None
    feature_types: Mapping[str, str] = field(default_factory=dict)
    seed: int | None = None
    advanced: Mapping[str, Any] = field(default_factory=dict)
    event_weights: Mapping[str, float] = field(default_factory=dict)
    new_items: Mapping[str, float] = field(default_factory=dict)
    repeats: bool | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.preset, str) or self.preset not in PRESETS:
            raise InvalidInput("preset", f"must be one of {', '.join(PRESETS)}")
        if self.repeats is not None and not isinstance(self.repeats, bool):
            raise InvalidInput("repeats", "must be true, false, or null to follow the log")
        reward_range = _check_range(self.reward_range)
        clean = {
            "alpha": None if self.alpha is None else check_within(self.alpha, "alpha", 0, LARGEST_ALPHA),
            "epsilon": check_within(self.epsilon, "epsilon", 0, 1),
            "top_categories": check_whole(self.top_categories, "top_categories", 1, 1000),
            "reward_range": reward_range,
            "feature_types": _check_feature_types(self.feature_types),
            "seed": None if self.seed is None else check_whole(self.seed, "seed", 0, 2**63),
            "advanced": check_advanced(self.advanced),
            "event_weights": _check_event_weights(self.event_weights),
            "new_items": _check_new_items(self.new_items),
        }
        if self.default_reward is not None:
            clean["default_reward"] = check_reward(self.default_reward, "default_reward", reward_range)
        for name, value in clean.items():
            object.__setattr__(self, name, value)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        names = [setting.name for setting in fields(cls)]
        for name in values:
            if name not in names:
                raise InvalidInput(name, f"is not a setting; they are {', '.join(names)}")
        return cls(**values)

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "reward_range": list(self.reward_range)}

    @cached_property
    def tuning(self) -> Tuning:
        return resolve_tuning(self.preset, self.advanced)

    @cached_property
    def weights_by_type(self) -> dict[str, float]:
        return EVENT_WEIGHTS | dict(self.event_weights)

    @property
    def takes_history(self) -> bool:
        return self.tuning.inputs == "interactions"

    @property
    def silence(self) -> float:
        """The reward of an item that was seen and ignored."""
        low, high = self.reward_range
        if self.default_reward is None:
            return 0.0 if low < 0 < high else low  # below 0 lie dislikes
        return self.default_reward

    @property
    def bonus_weight(self) -> float:
        return PRESET_ALPHAS[self.preset] if self.alpha is None else self.alpha

    def needs_new_network(self, other: "Settings") -> bool:
        return any(
            getattr(self, name) != getattr(other, name) for name in ("preset", "feature_types", "reward_range", "seed")
        ) or (self.tuning.network_shape != other.tuning.network_shape)

    def needs_new_catalog(self, other: "Settings") -> bool:
        return self.feature_types != other.feature_types or self.tuning.tree_shape != other.tuning.tree_shape


def check_vector_lengths(value: object) -> tuple[int, int]:
    """Of contexts and of items; 0 is one that the first vector fixes."""
    given = {} if value is None else value
    if not isinstance(given, Mapping) or not given.keys() <= {"item", "context"}:
        raise InvalidInput("vector_lengths", "must be an object with item, context or both")
    lengths = {
        side: check_whole(length, f"vector_lengths.{side}", 1, DEFAULT_LIMITS.vector_length)
        for side, length in given.items()
        if length is not None
    }
    return lengths.get("context", 0), lengths.get("item", 0)


def _check_range(value: object) -> tuple[float, float]:
    ends = [check_number(end, "reward_range") for end in check_list(value, "reward_range")]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise InvalidInput("reward_range", "must be [low, high], with low below high")
    return ends[0], ends[1]


def _check_event_weights(value: object) -> dict[str, float]:
    if not isinstance(value, Mapping):
        raise InvalidInput("event_weights", "must be an object that maps a type of event to its weight")
    if len(value) > _MOST_EVENT_TYPES:
        raise InvalidInput("event_weights", f"has {len(value)} types; the limit is {_MOST_EVENT_TYPES}")
    weights = {}
    for key, weight in value.items():
        if (kind := check_id(key, "event_weights (a key)")) in RESERVED_EVENTS:
            raise InvalidInput(f"event_weights.{kind}", f"is reserved, as are all of {', '.join(RESERVED_EVENTS)}")
        weights[kind] = check_within(weight, f"event_weights.{kind}", -1, 1)
    return weights


def _check_new_items(value: object) -> dict[str, float]:
    if not isinstance(value, Mapping) or not value.keys() <= NEW_ITEMS.keys():
        raise InvalidInput("new_items", "must be an object with share, showings or both")
    merged = NEW_ITEMS | dict(value)
    return {
        "share": check_within(merged["share"], "new_items.share", 0, 1),
        "showings": check_whole(merged["showings"], "new_items.showings", 1, _MOST_NEW_SHOWINGS),
    }


def _check_feature_types(value: object) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise InvalidInput("feature_types", "must be an object that maps a key to its type")
    for key, kind in value.items():
        check_text(key, "feature_types (a key)")
        if kind not in FEATURE_TYPES:
            raise InvalidInput(f"feature_types.{key}", f"must be one of {', '.join(FEATURE_TYPES)}")
    return dict(value)
