"""A web page cannot use a server without keys through its visitor's browser."""

import httpx
import pytest

from harness import Server, run_h2n
from tests.service.helpers import problem

FOREIGN = {"Host": "other.example:8000"}


class OpenServer(Server):
    def command(self):
        return [*super().command(), "--no-auth"]


@pytest.fixture
def ann(embedded_server):
    """A bandit with one user, who must outlast the test."""
    api = embedded_server.api().new_bandit()
    api.record([{"user_id": "ann", "item_id": "a", "type": "view"}])
    yield {"bandit": api.name}
    assert len(api.history("ann")) == 1
    api.call("DELETE", f"/bandits/{api.name}")


@pytest.mark.parametrize("host", ["other.example", "localhost.other.example", "127.0.0.1.other.example:80", "10.0.0.1"])
def test_another_name_can_neither_read_nor_erase(embedded_server, ann, host):
    for method, path in [("GET", "/users/ann"), ("DELETE", "/users/ann"), ("POST", "/recommend"), ("GET", "/metrics")]:
        response = embedded_server.http.request(method, path, params=ann, headers={"Host": host})
        assert "H2N_ALLOWED_HOSTS" in problem(response, 403, "unknown_host")


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST.:8000", "shop.localhost", "127.0.0.2:1", "[::1]", "[::1]:80"])
def test_loopbacks_names_are_served(embedded_server, host):
    assert embedded_server.http.get("/stats", headers={"Host": host}).is_success


@pytest.mark.slow
def test_listed_names_are_served_beside_loopbacks(tmp_path):
    with Server(tmp_path, trainer=False, allowed_hosts="Other.example, [fd00::1]") as server:
        hosts = ["other.example:8000", "[fd00::1]:8000", "localhost", "sub.other.example"]
        assert [server.http.get("/stats", headers={"Host": host}).status_code for host in hosts] == [200, 200, 200, 403]


@pytest.mark.parametrize(("kind", "settings"), [(OpenServer, {}), (Server, {"admin_key": "key-for-tests"})])
@pytest.mark.slow
def test_no_auth_or_a_key_allows_any_name(tmp_path, kind, settings):
    with kind(tmp_path, trainer=False, **settings) as server:
        assert server.http.get("/stats", headers=FOREIGN).is_success


def test_an_address_in_the_list_of_hosts_is_named(tmp_path):
    done = run_h2n("migrate", data_dir=tmp_path, allowed_hosts="https://h2n.example")
    assert "H2N_ALLOWED_HOSTS" in done.stderr
    assert "without a scheme or a port" in done.stderr


def test_the_documented_proxy_serves_any_name(nginx):
    assert httpx.get(f"{nginx.url}/h2n/stats", headers=FOREIGN, trust_env=False).is_success


@pytest.mark.parametrize("kind", ["text/plain", "application/json,text/plain", "text/plain; application/json", ""])
def test_a_form_is_refused_whatever_type_it_claims(embedded_server, ann, kind):
    headers = {"Origin": "null", "Content-Type": kind}
    response = embedded_server.http.post("/users/delete", params=ann, headers=headers, content='{"ids": ["ann"]}')
    problem(response, 403, "forbidden")


@pytest.mark.parametrize(
    ("method", "site", "destination", "status"),
    [
        ("GET", "cross-site", "script", 403),
        ("GET", "same-site", "object", 403),
        ("POST", "cross-site", "document", 403),
        ("GET", "cross-site", "document", 200),
        ("GET", "same-origin", "empty", 200),
    ],
)
def test_another_site_may_link_to_a_route_but_not_load_it(embedded_server, ann, method, site, destination, status):
    headers = {"Sec-Fetch-Site": site, "Sec-Fetch-Dest": destination}
    assert embedded_server.http.request(method, "/users/ann", params=ann, headers=headers).status_code == status


def test_another_site_cannot_frame_the_page_that_tries_routes_out(embedded_server):
    assert embedded_server.http.get("/docs").headers["x-frame-options"] == "SAMEORIGIN"
