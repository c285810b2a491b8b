"""What a browser can do with a token, and what it cannot."""

import time
from ipaddress import ip_network

import jwt
import pytest

from h2n_service.api.access.addresses import address_of
from h2n_service.serving import allowances
from harness import wait_for
from harness.in_process import LocalServer
from harness.shop import catalogue, event, purchases
from tests.service.helpers import column, invalid, problem, shown
from tests.service.keys import ADMIN, SITE, Holder, new_key, new_visitor, signed_in

ITEMS = [{"id": name, "categories": ["Secret"], "attributes": {"title": name, "margin": 7}} for name in "abcdef"]
HOME = {"k": 2, "public": True, "return_attributes": ["title"], "objective": {"attribute": "margin"}}
VIEW = {"item_id": "a", "type": "view"}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory, stores):
    with LocalServer(tmp_path_factory.mktemp("tokens"), admin_key=ADMIN, visitors_per_minute=1000, **stores) as started:
        yield started


@pytest.fixture
def api(keyed):
    api = keyed.api().new_bandit(ITEMS)
    api.call("PUT", "/placements/home", HOME)
    api.call("PUT", "/placements/private", {"k": 2})
    return api


@pytest.fixture
def site(api):
    return new_key(api, "browser")


@pytest.fixture
def visitor(api, site):
    return new_visitor(api, site)


@pytest.mark.parametrize("path", ["/events", "/events%0A"])
@pytest.mark.parametrize("event_id", ["plain", "{" * 200], ids=["few", "like many"])
def test_a_tokens_events_are_held_to_its_rules_on_whichever_way_they_are_routed(api, visitor, path, event_id):
    own = VIEW | {"event_id": event_id}
    assert visitor.request("POST", path, {"events": [own | {"user_id": "ann"}]}).status_code in (403, 404)
    assert visitor.request("POST", "/events", {"events": [own]}).json()["recorded"] == 1
    assert [user["id"] for user in api.call("GET", "/users")["users"]] == [visitor.id]


def test_a_visitor_is_served_as_themselves_and_sees_only_what_is_published(api, visitor):
    visitor.record([VIEW])
    answer = visitor.recommend(placement="home", categories=["Secret", "Typo"], context={"page": "home"}, defer=True)
    batch = visitor.call("POST", "/recommend/batch", {"requests": [{"placement": "home"}], "distinct": True})
    for each in (answer, *batch["results"]):
        assert set(each) == {"round_id", "variant", "history_items", "items"}
        assert each["items"] == [{"id": name, "attributes": {"title": name}} for name in shown(each)]
        assert (each["history_items"], api.round(each["round_id"])["user_id"]) == (1, visitor.id)


@pytest.mark.parametrize(
    "fields",
    [
        {"placement": None},
        {"placement": "private"},
        {"placement": "unsaved"},
        {"user_id": "ann"},
        {"where": {"margin": {"$gt": 5}}},
        {"boost": []},
        {"max_per": {"margin": 1}},
        {"objective": "revenue"},
        {"return_attributes": True},
        {"only": ["a"]},
        {"candidates": [{"id": "x"}]},
        {"exclude_history": {"event": "purchase"}},
        {"strategy": "buy_again"},
        {"round_id": "r"},
        {"explain": True},
        {"debug": True},
        {"preview": True},
        {"context": [1, 2, 3]},
        {"context_vector": [1, 2, 3]},
    ],
)
def test_any_other_field_is_refused_alone_and_in_a_batch(api, visitor, fields):
    body, [name] = {"placement": "home"} | fields, fields
    problem(visitor.request("POST", "/recommend", body), 403, "forbidden", name)
    [result] = visitor.call("POST", "/recommend/batch", {"requests": [body]})["results"]
    assert (result["status"], result["field"]) == (403, name)
    assert api.stats()["rounds"] == 0


def test_a_variant_cannot_make_a_placement_public(api):
    variants = {"a": {"share": 0.5}, "b": {"share": 0.5, "public": True}}
    invalid(api.request("PUT", "/experiments/x", {"placement": "private", "variants": variants}), "variants.b.public")


@pytest.mark.parametrize(
    "fields",
    [{"user_id": "ann"}, {"type": "purchase"}, {"type": "return"}, {"time": 5}, {"value": 9}, {"basket_id": 1}],
)
def test_an_event_is_its_own_of_the_present_and_without_money(api, visitor, fields):
    response = visitor.request("POST", "/events", {"events": [VIEW, VIEW | fields]})
    problem(response, 403, "forbidden", f"events[1].{next(iter(fields))}")
    assert api.stats()["events"] == 0


def test_a_key_must_still_name_the_user_of_an_event(api):
    invalid(api.request("POST", "/events", {"events": [VIEW]}), "events[0].user_id")


def test_a_tokens_calls_are_small(visitor):
    invalid(visitor.request("POST", "/events", {"events": [VIEW] * 101}), "events")
    invalid(visitor.request("POST", "/recommend/batch", {"requests": [{}] * 21}), "requests")
    problem(visitor.request("POST", "/recommend", {"context": {"a": "x" * 70_000}}), 413, "body_too_large")


def test_only_its_own_rounds_take_impressions_or_lead_to_a_next_page(api, site, visitor):
    own = visitor.recommend(placement="home", defer=True)
    for user in ("ann", None):
        other = api.recommend(user_id=user, defer=True)
        seen = {"item_ids": shown(other)}
        problem(visitor.request("POST", f"/rounds/{other['round_id']}/impressions", seen), 404, "unknown_round")
        after = {"placement": "home", "after": other["round_id"]}
        problem(visitor.request("POST", "/recommend", after), 404, "unknown_round")
    # A page that was open during the sign-in goes on, and so does the next.
    user = signed_in(api, site, "bob", visitor_token=visitor.credential)
    for holder, item in zip((visitor, user), shown(own), strict=True):
        assert (
            holder.call("POST", f"/rounds/{own['round_id']}/impressions", {"item_ids": [item]})["status"] == "recorded"
        )
        assert set(shown(holder.recommend(placement="home", after=own["round_id"]))).isdisjoint(shown(own))


def test_a_click_is_the_reward_until_the_settings_name_another(api, site):
    def rewards():
        visitor = new_visitor(api, site)
        answer = visitor.recommend(placement="home", defer=True)
        visitor.record(
            [{"item_id": item, "type": kind} for item, kind in zip(shown(answer), ("click", "cart"), strict=True)]
        )
        return list(column(api.round(answer["round_id"]), "reward").values())

    assert rewards() == [1, None]
    api.configure(event_rewards={"cart": 0.5})
    assert rewards() == [None, 0.5]


def test_a_sign_in_takes_over_a_visitor_and_nobody_else(api, site, visitor):
    visitor.record([VIEW])
    ann = signed_in(api, site, "ann", visitor_token=visitor.credential)
    for stolen in (ann.credential, "ann", visitor.credential[:-2]):
        assert signed_in(api, site, "eve", visitor_token=stolen).recommend(placement="home")["history_items"] == 0
    assert ann.recommend(placement="home")["history_items"] == 1


def test_a_token_needs_a_browser_key_of_its_bandit(api, keyed):
    for key in (new_key(api, "serve"), new_key(keyed.api(), "browser"), {"id": "unknown"}):
        invalid(api.request("POST", "/tokens", {"user_id": "ann", "key_id": key["id"]}), "key_id")
    problem(api.request("POST", "/visitors"), 403, "forbidden")


def test_forged_and_expired_tokens_are_refused(api, site, visitor):
    header = jwt.get_unverified_header(visitor.credential)
    claims = jwt.decode(visitor.credential, options={"verify_signature": False}) | {"sub": "ann"}
    unsigned = jwt.encode(claims, None, "none", header | {"alg": "none"})
    spliced = ".".join([visitor.credential.split(".")[0], unsigned.split(".")[1], visitor.credential.split(".")[2]])
    by_another_key = jwt.encode(claims, "x" * 32, headers=header | {"kid": "0" * 12})
    for forged in (unsigned, spliced, jwt.encode(claims, site["key"], headers=header), by_another_key, "a.b.c"):
        problem(Holder(api, forged).request("POST", "/events", {"events": [VIEW]}), 401, "unauthorized")
    brief = signed_in(api, site, "ann", expires_in_seconds=0.001)
    wait_for(lambda: "expired" in brief.request("POST", "/events", {"events": []}).text, interval=0.1)


def test_only_a_keys_own_origins_may_use_it_or_read_an_answer(api, site, visitor, keyed):
    other = new_key(api, "browser", origins=["https://*.other.example"])

    def allowed(holder, path="/events", body={"events": []}):  # noqa: B006
        response = holder.request("POST", path, body)
        return response.status_code, response.headers.get("access-control-allow-origin")

    assert allowed(visitor) == (200, SITE)
    assert allowed(Holder(api, visitor.credential)) == (200, None)
    assert allowed(Holder(api, visitor.credential, Origin="https://a.other.example")) == (403, None)
    assert allowed(Holder(api, visitor.credential[:-2], Origin=SITE)) == (401, SITE)
    assert allowed(Holder(api, ADMIN, Origin=SITE)) == (200, None)
    assert allowed(Holder(api, site["key"]), "/visitors", None) == (403, None)
    origins = {"https://a.b.other.example": 200, "https://other.example": 403, "https://another.example": 403}
    for origin, status in (origins | {"http://a.other.example": 403, "null": 403}).items():
        assert allowed(Holder(api, other["key"], Origin=origin), "/visitors", None)[0] == status, origin

    def preflight(origin, path):
        response = keyed.http.options(path, headers={"Origin": origin, "Access-Control-Request-Method": "POST"})
        return response.headers.get("access-control-allow-origin")

    assert [preflight(SITE, path) for path in ("/recommend", "/feedback", "/keys")] == [SITE, None, None]
    assert preflight("https://evil.example", "/recommend") is None


@pytest.mark.parametrize(
    ("peer", "forwarded", "address"),
    [
        ("203.0.113.1", ["198.51.100.1"], "203.0.113.1"),
        ("10.0.0.1", [], "10.0.0.1"),
        ("10.0.0.1", ["1.1.1.1, 198.51.100.1"], "198.51.100.1"),
        ("::ffff:10.0.0.1", ["1.1.1.1", "198.51.100.1:443, 10.0.0.2"], "198.51.100.1"),
        ("10.0.0.1", ["1.1.1.1, unknown"], "10.0.0.1"),
        ("10.0.0.1", ["[2001:db8:0:17::9]:443"], "2001:db8::"),
    ],
)
def test_a_browsers_address_is_the_last_before_the_trusted_proxies(peer, forwarded, address):
    scope = {"client": (peer, 1), "headers": [(b"x-forwarded-for", each.encode()) for each in forwarded]}
    assert address_of(scope, [ip_network("10.0.0.0/8")]) == address


@pytest.mark.parametrize("trusted", ["", "192.0.2.0/24, 127.0.0.1"])
def test_new_visitors_are_limited_by_address_and_calls_by_visitor(tmp_path, trusted):
    with LocalServer(tmp_path, visitors_per_minute=2, token_calls_per_minute=4, trusted_proxies=trusted) as server:
        site = new_key(api := server.api(), "browser")
        first, second = (new_visitor(api, site, X_Forwarded_For="198.51.100.1") for _ in range(2))
        refused = Holder(api, site["key"], **first.headers).request("POST", "/visitors")
        assert ("H2N_TRUSTED_PROXIES" in problem(refused, 429, "rate_limited")) == (not trusted)
        assert (int(refused.headers["retry-after"]) > 1, refused.headers["access-control-allow-origin"]) == (True, SITE)
        elsewhere = Holder(api, site["key"], Origin=SITE, X_Forwarded_For="198.51.100.2")
        assert elsewhere.request("POST", "/visitors").status_code == (200 if trusted else 429)
        first.record([VIEW] * 4)
        problem(first.request("POST", "/events", {"events": [VIEW]}), 429, "rate_limited")
        assert second.record([VIEW])["recorded"] == 1


def test_an_allowance_comes_back_with_time_and_its_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(allowances, "_MOST_REMEMBERED", 10)
    rate, voices, now = allowances.Rate(1, "{}"), allowances.Voices(1), time.monotonic()
    for number in range(100):
        rate.spend(number)
        assert voices.hears(str(number), ["a"], "ann")
        assert voices.hears("persistent", ["a"], str(number)) == (number == 0)
    assert max(len(rate._full_at), len(voices._heard)) <= 10
    with monkeypatch.context() as later:
        later.setattr(allowances.time, "monotonic", lambda: now + 90_000)
        rate.spend(99)
        assert voices.hears("persistent", ["a"], "bob")


def test_many_visitors_of_one_address_count_as_one_for_others_and_fully_for_themselves(keyed):
    api = keyed.api().new_bandit([*catalogue(), {"id": "junk", "aliases": ["junk-xl"]}])
    api.call("PUT", "/placements/home", {"public": True})
    api.record(purchases())
    api.train()
    site = new_key(api, "browser")

    def users():
        return api.recommend(only=["junk"], preview=True, debug=True)["debug"]["items"][0]["users"]

    for number in range(20):
        visitor = new_visitor(api, site)
        visitor.record([{"item_id": ("junk", "junk-xl")[number % 2], "type": "cart"}])
    assert (users(), visitor.recommend(placement="home")["history_items"]) == (1, 1)
    keyed.restart()
    assert users() == 1
    api.record([event("buyer", 1)])
    api.call("POST", "/retrain", {})
    api.wait_until_learned()
    assert users() == 1
    for number in range(5):
        signed_in(api, site, number).record([{"item_id": "junk", "type": "cart"}])
    assert users() == 6


@pytest.mark.parametrize("is_signed_in", [False, True])
def test_only_the_first_rounds_that_show_a_browser_an_item_teach_whatever_their_outcome(api, site, is_signed_in):
    api.call("PUT", "/placements/home", HOME | {"reward_window_seconds": 2})
    api.configure(default_reward=0)
    for number in range(10):
        holder = signed_in(api, site, "ann") if is_signed_in else new_visitor(api, site)
        holder.recommend(placement="home", exclude=list("cdef"))
        assert holder.record([{"item_id": "ab"[number % 2], "type": "click"}])["credited"] == 1
    api.wait_until_learned(12)
    taught = [1 in column(each, "label").values() for each in api.call("GET", "/log")["rounds"]]
    assert taught == [True] * 6 + [False] * 4
    assert [not each["muted"] for each in api.call("GET", "/log")["rounds"]] == taught


def test_stats_warn_when_most_rounds_teach_nothing(api, site, visitor):
    def warnings(rounds):
        for _ in range(rounds):
            visitor.recommend(placement="home", exclude=list("cdef"))
        api.wait_until_learned()
        return [each for each in api.stats()["warnings"] if "H2N_TRUSTED_PROXIES" in each]

    assert not warnings(8)
    assert warnings(8)
