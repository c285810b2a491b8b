"""The client and the importer behind a real nginx. The pages are in tests/dashboard."""

import json
import uuid
from urllib.parse import quote

import httpx
import pytest

from h2n_service.client import Client
from harness import Nginx, run_h2n
from harness.in_process import LocalServer
from tests.conftest import documented_locations
from tests.deploy.tools import find_tool
from tests.service.keys import SITE, new_key

# Decoding and tidying a path turns each of the last three into another.
ODD_IDS = ["a/b é", "50%41?#&", "a//b", "x/../y", ".."]


@pytest.fixture
def connect(nginx):
    clients = []

    def create(prefix):
        clients.append(Client(nginx.url + prefix, bandit=f"nginx-{uuid.uuid4().hex[:8]}", timeout=60))
        clients[-1].configure()
        return clients[-1]

    yield create
    for client in clients:
        client.delete_bandit()
        client.close()


def test_the_clients_batches_pass_the_default_limit_on_bodies(nginx, connect):
    assert httpx.put(f"{nginx.url}/h2n/items", content=b" " * (2**20 + 1), trust_env=False).status_code == 413
    client = connect("/h2n")
    client.upsert({"id": n, "attributes": {"text": "x" * 2000}} for n in range(1000))
    assert client.stats().items == 1000


def test_the_importers_batches_pass_it_too(nginx, connect, tmp_path):
    client, file = connect("/h2n"), tmp_path / "events.jsonl"
    rows = ({"user_id": f"{n % 9:0250}", "item_id": f"{n:0250}", "type": "view"} for n in range(3000))
    file.write_text("\n".join(map(json.dumps, rows)))
    done = run_h2n("import", "events", file, "--url", f"{nginx.url}/h2n", "--bandit", client.bandit)
    assert done.returncode == 0, done.stdout + done.stderr
    assert client.stats().events == 3000


@pytest.mark.parametrize("prefix", ["/h2n", "/tidying"])
def test_the_client_erases_the_user_it_names_and_no_other(connect, prefix):
    client = connect(prefix)
    client.record({"user_id": name, "item_id": "m1", "type": "view"} for name in [*ODD_IDS, "a/b", "y"])
    for name in ODD_IDS:
        client.delete_user(name)
    assert [user.id for user in client.users()] == ["a/b", "y"]


@pytest.mark.parametrize("name", ODD_IDS[:-1])
def test_the_documented_location_keeps_an_id_in_a_path(nginx, connect, name):
    client = connect("/h2n")
    client.record([{"user_id": name, "item_id": "m1", "type": "view"}])
    assert client.user(name).id == name
    url = f"{nginx.url}/h2n/users/{quote(name, safe='')}"
    assert httpx.delete(url, params={"bandit": client.bandit}, trust_env=False).is_success
    assert list(client.users()) == []


def test_browsers_behind_the_documented_proxy_are_limited_by_their_own_addresses_and_need_keys(tmp_path):
    find_tool("nginx")
    with LocalServer(tmp_path, visitors_per_minute=1, trusted_proxies="127.0.0.1") as server:
        headers = {"Authorization": f"Bearer {new_key(server.api(), 'browser')['key']}", "Origin": SITE}
        headers["Content-Type"] = "application/json"
        with Nginx(tmp_path, documented_locations(server.url)) as proxy:

            def new_visitor(address, claimed):
                with httpx.Client(transport=httpx.HTTPTransport(local_address=address), trust_env=False) as http:
                    return http.post(f"{proxy.url}/h2n/visitors", headers=headers | {"X-Forwarded-For": claimed})

            callers = [("127.0.0.2", "192.0.2.1"), ("127.0.0.2", "192.0.2.2"), ("127.0.0.3", "192.0.2.1")]
            assert [new_visitor(*each).status_code for each in callers] == [200, 429, 200]
            for path in ("/h2n/users", "/tidying/users", "/tidying/metrics"):
                assert httpx.get(proxy.url + path, trust_env=False).status_code == 401
