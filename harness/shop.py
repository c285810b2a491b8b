"""A shop whose users each keep to one taste: the items whose number has the same remainder as their own."""

from random import Random

TASTES = 5


def event(user, item, kind="purchase", **more):
    return {"user_id": str(user), "item_id": str(item), "type": kind, **more}


def catalogue(items=100):
    """Categories say nothing of taste."""
    return [{"id": str(n), "categories": [f"aisle {n // 30 % 3}"]} for n in range(items)]


def purchases(users=150, items=100, each=6, tastes=TASTES, start=1.5e9):
    random = Random(0)
    return [
        event(user, tastes * n + user % tastes, time=start + moment)
        for user in range(users)
        for moment, n in enumerate(random.sample(range(items // tastes), each))
    ]


def in_taste(api, user, taste, tastes=TASTES, **body):
    """The share of the user's top ten that is in that taste."""
    return sum(int(item) % tastes == taste for item in api.ids(user_id=str(user), k=10, **body)) / 10


def items_of(api, user):
    return [entry["item_id"] for entry in api.history(user)]


def history_items(api, user):
    return api.recommend(user_id=user, preview=True)["history_items"]
