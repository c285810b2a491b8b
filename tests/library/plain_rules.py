"""The rules stated plainly and slowly, item by item, to hold the columns and the ranking to."""

import operator
from collections import Counter

ORDERINGS = {"$lt": operator.lt, "$lte": operator.le, "$gt": operator.gt, "$gte": operator.ge}


def value_of(item, key):
    if key == "$id":
        return item.id
    if key == "$category":
        levels = [path.split(" > ") for path in item.categories]
        return sorted({" > ".join(parts[: n + 1]) for parts in levels for n in range(len(parts))}) or None
    if (item.attributes or {}).get(key) is not None:
        return item.attributes[key]
    return item.features.get(key) if isinstance(item.features, dict) else None


def kind(value):
    return float if type(value) is int else type(value)


def same(left, right):
    if kind(left) is not kind(right):
        return False
    return len(left) == len(right) and all(map(same, left, right)) if isinstance(left, list) else left == right


def holds(value, name, operand):
    members = value if isinstance(value, list) else [value]
    if name == "$exists":
        return (value is not None) == operand
    if name in ORDERINGS:
        return any(kind(member) is kind(operand) and ORDERINGS[name](member, operand) for member in members)
    options = operand if name in ("$in", "$nin") else [operand]
    return any(same(each, option) for each in [value, *members] for option in options) == (name in ("$eq", "$in"))


def matches(item, where):
    def part_holds(key, given):
        if key in ("$and", "$or"):
            return (all if key == "$and" else any)(matches(item, part) for part in given)
        conditions = given if isinstance(given, dict) else {"$eq": given}
        return all(holds(value_of(item, key), name, operand) for name, operand in conditions.items())

    return all(part_holds(key, given) for key, given in (where or {}).items())


def factor_of(item, boosts):
    factor = 1.0
    for boost in boosts or ():
        factor *= boost["factor"] if matches(item, boost["where"]) else 1
    return factor


def groups_of(item, key):
    value = list(item.categories[:1]) if key == "category" else value_of(item, key)
    members = value if isinstance(value, list) else [value]
    return {(kind(member), member) for member in members if isinstance(member, str | int | float)}


def within_caps(slate, caps):
    return all(
        count <= most
        for key, most in (caps or {}).items()
        for count in Counter(group for item in slate for group in groups_of(item, key)).values()
    )


def kept_pins(eligible, pins, caps, k):
    """By slot. `eligible` maps ids to items."""
    kept = {}
    for pin in sorted(pins or (), key=lambda pin: pin["slot"]):
        if pin["slot"] < k and pin["id"] in eligible and within_caps([*kept.values(), eligible[pin["id"]]], caps):
            kept[pin["slot"]] = eligible[pin["id"]]
    return kept
