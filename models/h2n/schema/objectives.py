"""What a request aims at."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from h2n.errors import InvalidInput
from h2n.schema.checks import DEFAULT_LIMITS, Limits, check_id

REWARD, REVENUE = "reward", "revenue"


class Objective(NamedTuple):
    """Revenue, or else the number under an attribute."""

    attribute: str | None = None

    def as_json(self) -> Any:
        return REVENUE if self.attribute is None else {"attribute": self.attribute}


def check_objective(value: object, limits: Limits = DEFAULT_LIMITS) -> Objective | None:
    """None for the reward itself."""
    if value is None or (isinstance(value, str) and value in (REWARD, REVENUE)):
        return Objective() if value == REVENUE else None
    if not isinstance(value, Mapping) or value.keys() != {"attribute"}:
        raise InvalidInput(
            "objective", f'must be "{REWARD}", "{REVENUE}", or an object such as {{"attribute": "margin"}}'
        )
    if (key := check_id(value["attribute"], "objective.attribute", limits)).startswith("$"):
        raise InvalidInput("objective.attribute", "must not start with $")
    return Objective(key)
