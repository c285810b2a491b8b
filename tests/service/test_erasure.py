"""An erased user is a stranger wherever they were known, and stays one. Replicas and workers have their own tests."""

from sqlalchemy import select

from h2n_service.storage import tables
from harness.shop import catalogue, event, purchases
from tests.service.helpers import play, problem, scores, sql
from tests.service.test_log import read_log

USER, GUEST, SECRET = "erased-user", "erased-guest", "erased-context"
RULES = [{"event": name} for name in ("any", "shown", "offered", "rewarded", "purchase")]


def is_a_stranger(api, user):
    asked = {"only": list(map(str, range(20))), "exclude_history": RULES}
    return scores(api, user_id=user, **asked) == scores(api, user_id="stranger", **asked)


def tables_that_mention(server, api, text):
    bandit = select(tables.bandits.c.id).where(tables.bandits.c.name == api.name).scalar_subquery()
    rows = {table.name: sql(server, select(table).where(table.c.bandit_id == bandit)) for table in tables.BANDIT_DATA}
    cells = ((name, cell) for name, found in rows.items() for row in found for cell in row)
    return {name for name, cell in cells if text.encode() in (cell if type(cell) is bytes else str(cell).encode())}


def test_nothing_that_knew_a_user_brings_them_back(new_bandit, server):
    api = new_bandit(catalogue(20), epsilon=0, seed=0)
    api.record([*purchases(30, 20, each=2), event(USER, 1), event(GUEST, 2)])
    rows = [{"key": n, "user_id": user, "item_id": "3", "reward": 1} for n, user in enumerate((USER, GUEST))]
    api.call("POST", "/log", {"rows": [row | {"context": {"note": SECRET}} for row in rows]})
    for user in (USER, GUEST):
        play(api, 10, {"4": 1}, user_id=user, only=["4"], context={"note": SECRET})
    knew_them = api.wait_until_learned(22)["model_version"]
    api.call("POST", "/users/merge", {"from": GUEST, "into": USER})
    cached = api.recommend(user_id=USER, only=["5"])["round_id"]
    deferred = api.recommend(user_id=USER, only=["6"], defer=True)["round_id"]
    assert not any(is_a_stranger(api, user) for user in (USER, GUEST))
    assert {"rounds", "events", "import_details", "merges"} <= tables_that_mention(server, api, "erased-")

    api.call("PUT", "/models/pin", {"version": knew_them})
    api.call("POST", "/users/delete", {"ids": [USER]})
    assert all(is_a_stranger(api, user) for user in (USER, GUEST))

    problem(api.request("POST", "/feedback", {"round_id": cached, "reward": 1}), 404, "unknown_round")
    problem(api.request("POST", f"/rounds/{deferred}/impressions", {"item_ids": ["6"]}), 404, "unknown_round")
    assert [api.feedback(user_id=user, item_id="5") for user in (USER, GUEST)] == ["unmatched"] * 2
    assert api.call("POST", "/users/merge", {"from": GUEST, "into": "heir"}) == {"events": 0, "rounds": 0}
    api.call("DELETE", "/users/heir")
    assert (read_log(api), tables_that_mention(server, api, "erased-")) == ([], set())
    assert len(api.call("GET", "/events", limit=1000)["events"]) == 60

    api.call("POST", "/retrain", {})
    rebuilt = api.wait_until_learned()["model_version"]
    for version in (rebuilt, knew_them):
        api.call("PUT", "/models/pin", {"version": version})
        assert all(is_a_stranger(api, user) for user in (USER, GUEST))
