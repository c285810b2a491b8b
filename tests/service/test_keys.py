"""Stored keys: what each scope opens, within which bandits, and for how long."""

import re
import time

import pytest
from sqlalchemy import event, select

from h2n_service.api.access.scopes import SCOPES
from h2n_service.api.app import create_api
from h2n_service.client import Client, Refused
from h2n_service.storage import tables
from harness import wait_for
from harness.in_process import LocalServer, call_h2n
from tests.service.helpers import ABC, invalid, problem, sql
from tests.service.keys import ADMIN, SITE, Holder, new_key, new_visitor, signed_in

# Who gets past the guard. `admin` always does. It is written out again, so that a change of rights is made twice.
RIGHTS = {
    "anyone serve items read browser visitor user": """GET /, GET /healthz, GET /readyz, GET /metrics, GET /h2n.js,
        GET /openapi.json, GET /docs, GET /docs/{name}, GET /dashboard, GET /dashboard/, GET /dashboard/{name}""",
    "browser": "POST /visitors",
    "serve visitor user": "POST /recommend, POST /recommend/batch, POST /rounds/{id}/impressions, POST /events",
    "serve": "POST /feedback, POST /users/merge, POST /tokens",
    "items": "PUT /items, PATCH /items, POST /items/merge, POST /items/delete, DELETE /items/{id}",
    "items read": "GET /items, GET /items/{id}, GET /bandits/{name}",
    "read": """GET /bandits, GET /stats, GET /models, GET /placements, GET /placements/{name}, GET /experiments,
        GET /experiments/{name}, GET /console/overview, GET /console/item, GET /console/keys, GET /console/placement,
        GET /console/caller, GET /console/standing, GET /console/closest,
        GET /console/placements, POST /console/cards, POST /console/preview""",
}
ROUTES = {f"{method} {route.path_format}" for route in create_api()[1] for method in route.methods - {"HEAD"}}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with LocalServer(tmp_path_factory.mktemp("keyed"), admin_key=ADMIN, api_key="client") as started:
        yield started


@pytest.fixture
def api(keyed):
    return keyed.api().new_bandit(ABC)


def is_refused(holder, route, bandit):
    """An unknown parameter keeps a call that is let in from changing anything."""
    method, path = route.split()
    url = path.format(id="x", name=bandit if path.startswith("/bandits") else "x", version=1)
    return holder.request(method, url, bandit=bandit, unknown=1).status_code in (401, 403)


def test_every_route_declares_its_scopes():
    assert set(SCOPES) == ROUTES


def test_every_route_opens_to_exactly_its_scopes_and_tokens_and_only_within_their_bandit(api):
    site = new_key(api, "browser")
    holders = {scope: Holder(api, new_key(api, scope)["key"]) for scope in ("serve", "items", "read", "admin")}
    holders |= {"browser": Holder(api, site["key"], Origin=SITE), "anyone": Holder(api, "")}
    holders |= {"visitor": new_visitor(api, site), "user": signed_in(api, site, "u7")}
    rights = {route: names.split() for names, routes in RIGHTS.items() for route in re.split(r",\s+", routes)}
    of_no_bandit = {route for route in rights if "anyone" in rights[route]}
    of_no_bandit |= {"GET /bandits", "GET /console/caller", "GET /keys", "POST /keys", "DELETE /keys/{id}"}
    for name, holder in [*holders.items(), ("serve", Holder(api, "client"))]:
        allowed = {route for route in ROUTES if name in ("admin", *rights.get(route, ()))}
        assert {route for route in ROUTES if not is_refused(holder, route, api.name)} == allowed, name
        elsewhere = allowed if holder.credential == "client" else allowed & of_no_bandit
        assert {route for route in ROUTES if not is_refused(holder, route, "default")} == elsewhere, name


def test_no_spelling_of_the_address_reaches_another_bandit(api, keyed):
    staging = {"Authorization": f"Bearer {new_key(api, 'admin')['key']}"}
    own = f"bandit={api.name}"
    for url in ("/stats", f"/stats?{own}&bandit=default", f"/stats?{own}&%62andit=default", f"/bandits/default?{own}"):
        problem(keyed.http.get(url, headers=staging), 403, "forbidden", "bandit")
    problem(keyed.http.post(f"/events?{own}&bandit=default", headers=staging, json={"events": []}), 403, "forbidden")


def test_an_admin_of_one_bandit_sees_and_makes_nothing_beyond_it(api, keyed):
    other = keyed.api().new_bandit()
    wide, foreign, own = new_key(api, "read", bandits=None), new_key(other, "read"), new_key(api, "admin")
    staging = Holder(api, own["key"])
    assert [each["name"] for each in staging.call("GET", "/bandits")["bandits"]] == [api.name]
    assert [each["id"] for each in staging.call("GET", "/keys")["keys"]] == [own["id"]]
    assert new_key(staging, "admin", bandits=None)["bandits"] == [api.name]
    widened = {"name": "x", "scopes": ["read"], "bandits": [api.name, other.name]}
    problem(staging.request("POST", "/keys", widened), 403, "forbidden", "bandits")
    for key in (wide, foreign):
        problem(staging.request("DELETE", f"/keys/{key['id']}"), 404, "unknown_key")
    other.record([{"user_id": "ann", "item_id": "a", "type": "view"}])
    assert list(staging.call("POST", "/users/delete", {"ids": ["ann"], "all_bandits": True})["bandits"]) == [api.name]
    assert len(other.history("ann")) == 1


def test_a_read_key_gets_no_users_recommendations(api):
    reader = Holder(api, new_key(api, "read")["key"])
    assert reader.call("POST", "/console/preview", {"request": {}})["items"]
    problem(reader.request("POST", "/console/preview", {"request": {"user_id": "ann"}}), 403, "forbidden", "user_id")


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"scopes": []}, "scopes"),
        ({"scopes": ["write"]}, "scopes[0]"),
        ({"scopes": ["browser", "serve"], "origins": [SITE]}, "scopes"),
        ({"scopes": ["browser"]}, "origins"),
        ({"origins": [SITE]}, "origins"),
        *(({"scopes": ["browser"], "origins": [bad]}, "origins[0]") for bad in ("*", "null", "a.com", f"{SITE}/x")),
        ({"bandits": []}, "bandits"),
        ({"bandits": ["a b"]}, "bandits[0]"),
        ({"name": ""}, "name"),
    ],
)
def test_a_bad_key_is_refused_and_not_stored(api, fields, field):
    before = api.call("GET", "/keys")
    invalid(api.request("POST", "/keys", {"name": "x", "scopes": ["serve"]} | fields), field)
    assert api.call("GET", "/keys") == before


def test_a_key_is_stored_as_a_hash_and_checked_without_the_database(api, keyed):
    key = new_key(api, "serve")
    secret = key["key"].rpartition("_")[2]
    assert secret not in str(sql(keyed, select(tables.api_keys))) + api.request("GET", "/keys").text + keyed.log
    problem(Holder(api, key["key"][:-40] + "0" * 40).request("POST", "/recommend"), 401, "unauthorized")
    statements, holder, began = [], Holder(api, key["key"]), time.monotonic()

    def note(_connection, _cursor, statement, *_):
        statements.append(statement)

    event.listen(keyed.replica.sql.database.engine, "before_cursor_execute", note)
    for _ in range(50):
        holder.recommend(preview=True)
    event.remove(keyed.replica.sql.database.engine, "before_cursor_execute", note)
    assert sum("api_keys" in each for each in statements) <= 2 + 5 * (time.monotonic() - began)


def test_a_key_works_at_once_on_another_replica_and_a_deletion_ends_it_and_its_tokens(own_server):
    first, second = own_server(admin_key=ADMIN).api(), own_server(admin_key=ADMIN, trainer=False).api()
    first.put_items(ABC)
    first.call("PUT", "/placements/home", {"public": True})
    key, site = new_key(first, "serve"), new_key(first, "browser")
    holders = [Holder(second, key["key"]), Holder(second, new_visitor(first, site).credential)]
    wait_for(lambda: second.request("POST", "/console/preview", {"request": {}}).is_success)
    assert [each.record([])["recorded"] for each in holders] == [0, 0]
    for each in (key, site):
        first.call("DELETE", f"/keys/{each['id']}")
    problem(Holder(first, key["key"]).request("POST", "/recommend"), 401, "unauthorized")
    for holder in holders:
        wait_for(lambda holder=holder: holder.request("POST", "/events", {"events": []}).status_code == 401)


def test_a_server_without_variables_stays_open_to_its_own_machine_but_not_through_a_proxy(own_server):
    api = own_server().api()
    proxied = Holder(api, "a gateway's own token", X_Forwarded_For="203.0.113.9")
    assert all(proxied.request("GET", path).is_success for path in ("/stats", "/metrics"))
    site, reader = new_key(api, "browser"), new_key(api, "read", bandits=None)
    assert all(api.request("GET", path).is_success for path in ("/stats", "/metrics"))
    for path in ("/stats", "/metrics"):
        problem(proxied.request("GET", path), 401, "unauthorized")
        assert Holder(api, reader["key"], **proxied.headers).request("GET", path).is_success
    problem(Holder(api, reader["key"]).request("PUT", "/items", {"items": []}), 403, "forbidden")
    visitor = new_visitor(api, site, Host="h2n.example.com", Sec_Fetch_Site="cross-site", **proxied.headers)
    assert visitor.record([{"item_id": "a", "type": "view"}])["recorded"] == 1
    problem(visitor.request("GET", "/metrics"), 401, "unauthorized")


def test_the_commands_make_list_and_delete_a_key_that_imports_a_catalogue_and_no_more(api, keyed, tmp_path):
    def h2n(*arguments, key=ADMIN):
        return call_h2n(*arguments, url=keyed.url, admin_key=key)

    key = h2n("keys", "create", "the CMS", "--scope", "items", "--bandit", api.name).stdout.strip()
    [line] = [line for line in h2n("keys", "list").stdout.splitlines() if "the CMS" in line]
    assert line.endswith(f"items on {api.name}")
    (file := tmp_path / "items.csv").write_text("id,title\nd,Tea\n")
    assert h2n("import", "items", file, "--bandit", api.name, key=key).returncode == 0
    assert "does not open the bandit 'default'" in h2n("import", "items", file, key=key).stderr
    assert "origins" in h2n("keys", "create", "site", "--scope", "browser").stderr
    assert h2n("keys", "delete", line.split()[0]).returncode == 0
    assert "deleted" in h2n("import", "items", file, "--bandit", api.name, key=key).stderr


def test_the_client_has_keys_and_tokens(api, keyed):
    with Client(keyed.url, api_key=ADMIN, bandit=api.name) as client:
        key = client.create_key("site", ["browser"], origins=["HTTPS://Shop.example.com:443/"])
        assert (key.origins, key.bandits, key.key in repr(key)) == ([SITE], None, False)
        assert client.keys()[-1] == key.model_copy(update={"key": None})
        assert client.save_placement("home", public=True).public
        assert Holder(api, client.create_token(7, key.id).token).recommend(placement="home", user_id=7)["items"]
        client.delete_key(key.id)
        with pytest.raises(Refused, match="key_id"):
            client.create_token(7, key.id)


def test_a_move_to_postgres_takes_along_the_keys_of_that_bandit_alone(tmp_path, postgres):
    with LocalServer(tmp_path, trainer=False) as source:
        api = source.api().new_bandit(ABC)
        token = new_visitor(api, new_key(api, "browser", bandits=None)).credential
        new_key(source.api(), "admin")
    url = postgres.create_database()
    assert call_h2n("move", "--bandit", api.name, data_dir=tmp_path / "data", database_url=url).returncode == 0
    with LocalServer(tmp_path, trainer=False, database_url=url) as target:
        assert [key["bandits"] for key in target.api().call("GET", "/keys")["keys"]] == [[api.name]]
        assert Holder(target.api(api.name), token).record([{"item_id": "a", "type": "view"}])["recorded"] == 1
