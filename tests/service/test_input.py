"""Bad input gets a 4xx that names the field."""

import pytest

from tests.service.helpers import invalid, problem

BAD_NUMBERS = ["NaN", "Infinity", "-Infinity", "1e999", "1e155", "1" + "0" * 400]
BAD_TEXTS = ["a\0b", "a\ud800b"]


@pytest.fixture(scope="module")
def api(server):
    return server.api().new_bandit(["a"])


@pytest.mark.parametrize("number", BAD_NUMBERS, ids=lambda number: number[:9])
def test_numbers_that_are_not_finite_or_are_huge_are_refused(api, number):
    cases = [
        ("POST", "/recommend", '{"context": [1, #]}', "context[1]"),
        ("POST", "/recommend", '{"context": {"a": {"b": #}}}', "context.a.b"),
        ("POST", "/recommend", '{"candidates": [{"id": "a", "features": [#]}]}', "candidates[0].features[0]"),
        ("PUT", "/items", '{"items": [{"id": "a", "features": {"price": #}}]}', "items[0].features.price"),
        ("PUT", "/items", '{"items": [{"id": "a", "expires_at": #}]}', "items[0].expires_at"),
        ("POST", "/feedback", '{"round_id": "r", "reward": #}', "reward"),
        ("POST", "/log", '{"rows": [{"key": "k", "item_id": "a", "reward": #}]}', "rows[0].reward"),
    ]
    for method, path, body, field in cases:
        invalid(api.request(method, path, body.replace("#", number).encode()), field)
    stats = api.stats()
    assert (stats["rounds"], stats["imported"], stats["model_version"]) == (0, 0, 0)


@pytest.mark.parametrize("text", BAD_TEXTS, ids=ascii)
def test_a_nul_or_a_lone_surrogate_is_refused_in_any_string(api, text):
    cases = [
        *(("POST", "/recommend", {name: text}, name) for name in ("user_id", "round_id")),
        *(("POST", "/recommend", {name: [text]}, f"{name}[0]") for name in ("only", "exclude", "categories")),
        ("POST", "/recommend", {"context": {"a": [text]}}, "context.a[0]"),
        ("POST", "/recommend", {"context": {text: 1}}, "context (a key)"),
        ("POST", "/recommend", {"candidates": [{"id": text}]}, "candidates[0].id"),
        ("POST", "/recommend", {text: 1}, None),
        ("POST", "/feedback", {"round_id": "r", "reward": 1, "event_id": text}, "event_id"),
        ("PUT", "/items", {"items": [{"id": "a", "categories": [text]}]}, "items[0].categories[0]"),
        ("POST", "/log", {"rows": [{"key": text, "item_id": "a", "reward": 1}]}, "rows[0].key"),
        ("PUT", f"/bandits/{api.name}", {"feature_types": {text: "label"}}, None),
        ("PUT", f"/bandits/{api.name}", {"advanced": {text: 1}}, None),
    ]
    for method, path, body, field in cases:
        invalid(api.request(method, path, body), field)


def test_a_nul_in_a_path_is_refused(api):
    for method, path in [("GET", "/items/%00"), ("GET", "/rounds/%00"), ("DELETE", "/users/%00")]:
        invalid(api.request(method, path), "id")


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"context": [1, True]}, "context[1]"),
        ({"context": "phone"}, "context"),
        ({"k": 0}, "k"),
        ({"k": "3"}, "k"),
        ({"user_id": True}, "user_id"),
        ({"user_id": ""}, "user_id"),
        ({"contxt": {}}, "contxt"),
        ({"candidates": [{"id": "a", "price": 3}]}, "candidates[0].price"),
        ({"candidates": [{}]}, "candidates[0].id"),
        ({"k": 101}, "k"),
        ({"only": ["x" * 257]}, "only[0]"),
        ({"only": ["a"] * 10_001}, "only"),
        ({"candidates": [{"id": "a"}] * 10_001}, "candidates"),
        ({"context": [0] * 4097}, "context"),
        ({"context": dict.fromkeys(map(str, range(1001)))}, "context"),
        ({"context": {"a": [[[[[[[[1]]]]]]]]}}, "context.a[0][0][0][0][0][0][0]"),
        ([], "body"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_type_an_unknown_field_or_a_limit_is_named(api, body, field):
    invalid(api.request("POST", "/recommend", body), field)


@pytest.mark.parametrize(
    ("method", "path", "field"), [("PUT", "/items", "items"), ("POST", "/recommend", "candidates")]
)
def test_a_huge_list_is_refused_by_its_length_before_its_entries_are_checked(api, method, path, field):
    detail = invalid(api.request(method, path, {field: [{"sku": "x" * 50}] * 30_000}), field)
    assert "30,000 entries" in detail


def test_an_unknown_query_parameter_is_refused_and_changes_nothing(api):
    invalid(api.http.put("/items?bandti=shop", json={"items": [{"id": "stray"}]}), "bandti")
    problem(api.http.get("/items/stray"), 404, "unknown_item")
    invalid(api.request("POST", "/recommend", {}, k=3), "k")
    assert "window_seconds" in invalid(api.request("GET", "/stats", window=60), "window")
    assert api.request("GET", "/healthz", probe=1).is_success


@pytest.mark.parametrize("body", [b"{", b"\xff\xfe{", b"[" * 100_000, b"9" * 5000], ids=lambda body: repr(body[:4]))
def test_a_body_that_is_not_json_is_refused(api, body):
    invalid(api.request("POST", "/recommend", body), "body")
    invalid(api.request("PUT", "/items", body), "body")


def test_a_vectors_length_is_fixed_by_the_first_one_accepted(new_bandit):
    api = new_bandit()
    problem(api.request("POST", "/recommend", {"context": [1]}), 409, "empty_catalog")
    api.recommend(context=[1, 2, 3], candidates=[{"id": "a", "features": [1, 2, 3, 4]}])
    detail = invalid(api.request("POST", "/recommend", {"context": [1, 2]}), "context")
    assert {"2", "3"} <= set(detail.split())
    invalid(api.request("POST", "/recommend", {"candidates": [{"id": "a", "features": [1]}]}), "candidates[0].features")
    api.put_items([{"id": "b", "features": [1, 2, 3, 4]}])
    invalid(api.request("PUT", "/items", {"items": [{"id": "a", "features": [1]}]}), "items[0].features")
    row = {"key": "k", "item_id": "a", "reward": 1, "context": [1]}
    invalid(api.request("POST", "/log", {"rows": [row]}), "rows[0].context")


def test_raw_values_of_any_shape_are_accepted_logged_and_learned(new_bandit):
    api = new_bandit(["a"])
    contexts = [{"cart_ids": [25671, 26081]}, {"cart_ids": [1, 2, 3]}, {"x": None, "y": [{"z": True}]}, [1.5], {}]
    for context in contexts:
        round_id = api.recommend(context=context)["round_id"]
        api.feedback(round_id)
        assert api.round(round_id)["context"] == context
    api.feedback(api.recommend(context={"huge": 10**25})["round_id"])
    assert api.wait_until_learned(6)["learned"] == 6


def test_curl_needs_no_content_type_but_a_web_page_cannot_post_a_form(api):
    path, form = f"/items/delete?bandit={api.name}", {"Content-Type": "application/x-www-form-urlencoded"}
    assert api.http.post(path, content='{"ids": []}', headers=form).status_code == 200
    for kind in (form, {"Content-Type": "text/plain; x=application/json"}):
        problem(api.http.post(path, content='{"ids": []}', headers=kind | {"Origin": "null"}), 403, "forbidden")


def test_an_unknown_route_or_method_is_a_problem_too(api):
    problem(api.request("GET", "/nope"), 404, "not_found")
    response = api.request("POST", "/items")
    problem(response, 405, "method_not_allowed")
    assert response.headers["allow"] == "GET, PATCH, PUT"
