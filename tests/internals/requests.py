"""Checked requests, as the policy takes them."""

from h2n.schema.records import Request
from h2n.schema.rules import check_rules


def requests_with_history(bandit):
    """One of each kind of rule, for users with long, short and no histories."""
    fields = [
        {},
        {"exclude": [f"i{n}" for n in range(0, 600, 4)], "uncounted_showings": {"i1": 5, "i4": 3, "gone": 2}},
        {"categories": ["dept 0"]},
        {"only": [f"i{n}" for n in range(0, 900, 2)]},
        {"rules": check_rules({"price": {"$lt": 50}}, None, None, None)},
        {"rules": check_rules({"price": {"$lt": 9}}, None, None, None), "categories": ["dept 1"]},
    ]
    users = ("u0", "u1", "u2", "u39", "stranger")
    return [Request(None, u, 3, history=bandit._state.histories.get(u), **each) for u in users for each in fields]


def request_of(bandit, user, **more):
    return Request(**{"user_id": user, "history": bandit._state.histories.get(user), **more})
