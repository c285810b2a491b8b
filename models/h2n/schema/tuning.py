"""The knobs under `advanced`, and the two presets that set them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from h2n.errors import InvalidInput
from h2n.schema.checks import check_number

MOST_LEVELS = 3  # of categories, above the items


def _number(default: float | None, low: float, high: float, *, whole: bool = False, nullable: bool = False) -> Any:
    return field(default=default, metadata={"range": (low, high), "whole": whole, "nullable": nullable})


def _choice(*choices: Any) -> Any:
    return field(default=choices[0], metadata={"choices": choices})


@dataclass(frozen=True, slots=True)
class Tuning:
    """The defaults are the `default` preset. docs/algorithm.md explains each."""

    # Networks
    inputs: str = _choice("interactions", "concatenated")
    width: int = _number(100, 2, 1024, whole=True)
    depth: int = _number(2, 2, 8, whole=True)
    category_width: int = _number(32, 2, 1024, whole=True)
    embedding_size: int = _number(12, 1, 128, whole=True)
    item_history: bool = _choice(True, False)
    pair_history: bool = _choice(True, False)
    id_rows: int = _number(32_768, 16, 1_048_576, whole=True)

    # Exploration
    covariance: str = _choice("diagonal", "full")
    ridge: float = _number(0.01, 1e-6, 1e6)
    count_bonus: float = _number(20.0, 0, 1000)
    scale_bonus: bool = _choice(True, False)
    half_life: float | None = _number(1000, 10, 1e12, nullable=True)
    exploit: bool = _choice(True, False)
    category_exploration: bool = _choice(True, False)

    # The category filter
    filter: str = _choice("auto", "always", "never")
    filter_above: int = _number(1024, 1, 1_000_000, whole=True)
    leaf_size: int | None = _number(192, 2, 100_000, whole=True, nullable=True)
    shortlist: int = _number(96, 0, 1024, whole=True)
    levels: int | None = _choice(None, 2, 3)
    groups: int | None = _number(None, 1, 4096, whole=True, nullable=True)
    top_groups: int | None = _number(None, 1, 1024, whole=True, nullable=True)

    # Training
    learning_rate: float = _number(0.003, 1e-7, 1)
    embedding_rate: float = _number(0.05, 0, 100)
    user_decay: float = _number(5.0, 0, 1000)
    user_dropout: float = _number(0.5, 0, 1)
    weight_decay: float | None = _number(3.0, 0, 1e6, nullable=True)
    batch_size: int = _number(128, 1, 65_536, whole=True)
    steps_per_reward: float = _number(0.5, 0.001, 100)
    recent_share: float = _number(0.5, 0, 1)
    replay_size: int = _number(50_000, 100, 10_000_000, whole=True)

    def filters(self, count: int) -> bool:
        """Whether a pool of so many items goes through the category filter."""
        return self.filter == "always" or (self.filter == "auto" and count > self.filter_above)

    @property
    def network_shape(self) -> dict[str, object]:
        """What a trained model cannot change."""
        names = (
            "inputs",
            "covariance",
            "item_history",
            "pair_history",
            "width",
            "depth",
            "category_width",
            "embedding_size",
        )
        return {name: getattr(self, name) for name in names}

    @property
    def tree_shape(self) -> tuple[object, ...]:
        """What a built catalogue cannot change."""
        return self.leaf_size, self.levels, self.groups


PRESETS = {
    "default": Tuning(),
    "paper": Tuning(
        inputs="concatenated",
        category_width=100,
        item_history=False,
        pair_history=False,
        ridge=0.0001,
        count_bonus=0,
        scale_bonus=False,
        half_life=None,
        filter="always",
        leaf_size=None,
        shortlist=0,
        levels=2,
        user_dropout=0,
        weight_decay=None,
        steps_per_reward=1.0,
        recent_share=0,
    ),
}
PRESET_ALPHAS = {"default": 0.15, "paper": 0.03}
# A full covariance is quadratic in the number of weights.
FULL_COVARIANCE_WIDTH = 16
KNOBS = {knob.name: knob.metadata for knob in fields(Tuning)}


def check_advanced(advanced: object) -> dict[str, Any]:
    if not isinstance(advanced, Mapping):
        raise InvalidInput("advanced", "must be an object")
    return {name: _check_knob(name, value) for name, value in advanced.items()}


def resolve_tuning(preset: str, advanced: Mapping[str, Any]) -> Tuning:
    narrow: dict[str, Any] = {"width": FULL_COVARIANCE_WIDTH} if advanced.get("covariance") == "full" else {}
    return replace(PRESETS[preset], **narrow | dict(advanced))


def check_within(value: object, name: str, low: float, high: float) -> float:
    number = check_number(value, name)
    if not low <= number <= high:
        raise InvalidInput(name, f"must be between {low:g} and {high:g}, not {number:g}")
    return number


def check_whole(value: Any, name: str, low: float, high: float) -> int:
    if not check_within(value, name, low, high).is_integer():
        raise InvalidInput(name, "must be a whole number")
    return int(value)


def _check_knob(name: str, value: object) -> Any:
    rule = KNOBS.get(name)
    if rule is None:
        raise InvalidInput("advanced", f"has no setting {name!a}; it takes {', '.join(sorted(KNOBS))}")
    label = f"advanced.{name}"
    if "choices" in rule:
        if not any(value == choice and type(value) is type(choice) for choice in rule["choices"]):
            raise InvalidInput(label, f"must be one of {', '.join(map(repr, rule['choices']))}")
        return value
    if value is None and rule["nullable"]:
        return None
    return (check_whole if rule["whole"] else check_within)(value, label, *rule["range"])
