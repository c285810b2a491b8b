"""The rules of `exclude_history`, which leave out items that a user has already met."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from h2n.errors import InvalidInput
from h2n.schema.checks import DEFAULT_LIMITS, Limits, check_list, check_number, check_text
from h2n.schema.tuning import check_whole

# Seen; rewarded; any event, reward or imported row; and returned, seen or not. No type of event has these names.
RESERVED_EVENTS = SHOWN, REWARDED, ANY, OFFERED = "shown", "rewarded", "any", "offered"
_MOST_TIMES = 1000


class HistoryRule(NamedTuple):
    """Leaves out an item to which `event` happened `at_least` so many times, ever or `within_seconds` of now."""

    event: str
    within_seconds: float | None = None
    at_least: int = 1


def check_history_rules(
    value: object, user_id: str | None, event_types: Collection[str], limits: Limits = DEFAULT_LIMITS
) -> list[HistoryRule]:
    """One rule or a list of them, as objects. None is no rule."""
    if value is None:
        return []
    if user_id is None:
        raise InvalidInput("user_id", "is needed for exclude_history")
    if isinstance(value, Mapping):
        return [_check_rule(value, "exclude_history", event_types)]
    rules = check_list(value, "exclude_history", limits.history_rules)
    return [_check_rule(rule, f"exclude_history[{index}]", event_types) for index, rule in enumerate(rules)]


def _check_rule(rule: object, field: str, event_types: Collection[str]) -> HistoryRule:
    if not isinstance(rule, Mapping):
        raise InvalidInput(field, 'must be an object such as {"event": "shown"}')
    for key in rule:
        if key not in HistoryRule._fields:
            raise InvalidInput(field, f"has no field {key!a}; it takes {', '.join(HistoryRule._fields)}")
    event, within, at_least = rule.get("event", SHOWN), rule.get("within_seconds"), rule.get("at_least")
    if check_text(event, f"{field}.event") not in (known := [*RESERVED_EVENTS, *event_types]):
        raise InvalidInput(f"{field}.event", f"must be one of {', '.join(known)}; event_weights adds types")
    if within is not None and (within := check_number(within, f"{field}.within_seconds")) <= 0:
        raise InvalidInput(f"{field}.within_seconds", "must be above 0")
    times = 1 if at_least is None else check_whole(at_least, f"{field}.at_least", 1, _MOST_TIMES)
    return HistoryRule(str(event), within, times)
