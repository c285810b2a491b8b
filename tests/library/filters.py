"""Generated filters, and a catalogue that keeps changing under them."""

from dataclasses import replace
from random import Random

from hypothesis import strategies as st

from h2n import Item
from tests.library.plain_rules import matches

# Few values, so that they meet, and those that Python or a float would take for one another.
SCALARS = ["a", "b", "", "é", "1", 0, 1, 1.0, -1, -2, 2.5, True, False, 2**53, 2**53 + 1]
VALUES = [*SCALARS, None, [], ["a"], ["a", "b"], ["b", "a"], [1, True], [1.0, True], [-1], [-2], [0, 2.5, "é"]]
KEYS = ["x", "y", "category"]
PATHS = ["A", "A > B", "A > B > C", "AB", "D > B"]
IDS = [f"i{n}" for n in range(150)]


def conditions(values, bounds):
    listed = st.lists(st.sampled_from(values), max_size=12)
    operands = dict.fromkeys(["$lt", "$lte", "$gt", "$gte"], st.sampled_from(bounds)) | {"$in": listed, "$nin": listed}
    operands |= {"$eq": st.sampled_from(values), "$ne": st.sampled_from(values), "$exists": st.booleans()}
    one = st.one_of([st.tuples(st.just(name), operand) for name, operand in operands.items()])
    return st.sampled_from(values) | st.lists(one, min_size=1, max_size=2).map(dict)


one_key = st.one_of(
    st.tuples(st.sampled_from([*KEYS, "unknown"]), conditions(VALUES, SCALARS[:-2])),
    st.tuples(st.sampled_from(KEYS), conditions(VALUES, SCALARS[:-2])),
    st.tuples(st.just("$id"), conditions([*IDS[:5], "gone", None], ["i3", "i50", 1])),
    st.tuples(st.just("$category"), conditions([*PATHS, "D", "B", None], ["A > B", "B"])),
)


filters = st.recursive(
    st.lists(one_key, min_size=1, max_size=2).map(dict),
    lambda inner: st.dictionaries(
        st.sampled_from(["$and", "$or"]), st.lists(inner, min_size=1, max_size=3), min_size=1
    ),
    max_leaves=3,
)


def some_fields(random):
    return {key: random.choice(VALUES) for key in KEYS if random.random() < 0.6}


def wanted(items, where):
    return {item.id for item in items.values() if item.active and matches(item, where)}


def keep_changing(catalog, matching):
    """Now and then it yields the items as they should be. `matching(where)` gives the ids that a filter finds."""
    items, random = {}, Random(0)
    for step in range(40):
        ids = random.sample(IDS[: 30 + 3 * step], 15)
        if step % 4 == 3:
            changes = {each: some_fields(random) for each in ids}
            catalog.update_attributes(changes)
            items |= {i: replace(items[i], attributes=items[i].attributes | changes[i]) for i in ids if i in items}
        elif step % 8 == 2:
            catalog.remove(ids)
            items = {key: item for key, item in items.items() if key not in ids}
        else:
            for each in ids:
                features = some_fields(random) | ({"y": {"nested": 1}} if random.random() < 0.1 else {})
                item = Item(each, random.sample(PATHS, random.randrange(3)), features, random.random() < 0.9)
                given = random.choice([None, {}, some_fields(random), some_fields(random)])
                catalog.upsert([replace(item, attributes=given)])
                kept = items[each].attributes if each in items else {}
                items[each] = replace(item, attributes=kept if given is None else given)
        # The columns are built early, so that they have to follow the writes.
        assert matching(where := {key: {"$ne": "a"} for key in KEYS}) == wanted(items, where)
        if step % 13 in (0, 1):
            yield dict(items)
