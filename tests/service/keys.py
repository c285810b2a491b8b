"""Keys and tokens, as their holders use them."""

from harness import Api

SITE = "https://shop.example.com"
ADMIN = "admin-key-for-tests"


class Holder(Api):
    """Sends its own credential and headers, over the server's connections."""

    def __init__(self, api, credential, **headers):
        super().__init__(api.http, api.name)
        self.credential, self.headers = credential, {name.replace("_", "-"): value for name, value in headers.items()}

    def request(self, method, path, body=None, **params):
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self.credential}".strip()}
        return self.http.request(
            method, path, json=body, params={"bandit": self.name, **params}, headers=headers | self.headers
        )


def new_key(api, *scopes, **fields):
    origins = {"origins": [SITE]} if "browser" in scopes else {}
    return api.call("POST", "/keys", {"name": "test", "scopes": scopes, "bandits": [api.name]} | origins | fields)


def new_visitor(api, key, **headers):
    headers = {"Origin": SITE} | headers
    made = Holder(api, key["key"], **headers).call("POST", "/visitors")
    visitor = Holder(api, made["token"], **headers)
    visitor.id = made["user_id"]
    return visitor


def signed_in(api, key, user_id, **fields):
    token = api.call("POST", "/tokens", {"user_id": user_id, "key_id": key["id"], **fields})["token"]
    return Holder(api, token, Origin=SITE)
