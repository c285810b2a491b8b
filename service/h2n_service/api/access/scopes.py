"""Every route, under the scopes that open it. `admin` opens all, and a server does not start with a route unlisted."""

from __future__ import annotations

from h2n_service.domain.keys import ADMIN, BROWSER, ITEMS, READ, SERVE

# Not scopes of a key: the holder of a token, and a caller without any credential.
TOKEN, ANYONE = "token", "anyone"

_ROUTES = {
    (ANYONE,): """
        GET /
        GET /healthz
        GET /readyz
        GET /metrics
        GET /openapi.json
        GET /docs
        GET /docs/{name}
        GET /dashboard
        GET /dashboard/
        GET /dashboard/{name}
        GET /h2n.js
    """,
    (BROWSER,): """
        POST /visitors
    """,
    (SERVE, TOKEN): """
        POST /recommend
        POST /recommend/batch
        POST /rounds/{id}/impressions
        POST /events
    """,
    (SERVE,): """
        POST /feedback
        POST /users/merge
        POST /tokens
    """,
    (ITEMS,): """
        PUT /items
        PATCH /items
        POST /items/merge
        POST /items/delete
        DELETE /items/{id}
    """,
    (ITEMS, READ): """
        GET /items
        GET /items/{id}
        GET /bandits/{name}
    """,
    (READ,): """
        GET /bandits
        GET /stats
        GET /models
        GET /placements
        GET /placements/{name}
        GET /experiments
        GET /experiments/{name}
        GET /console/caller
        GET /console/overview
        GET /console/standing
        GET /console/closest
        GET /console/item
        GET /console/keys
        GET /console/placement
        GET /console/placements
        POST /console/cards
        POST /console/preview
    """,
    (ADMIN,): """
        GET /events
        POST /events/columns
        GET /users
        GET /users/{id}
        DELETE /users/{id}
        POST /users/delete
        GET /console/user
        GET /console/rounds
        GET /rounds/{id}
        GET /log
        POST /log
        POST /log/columns
        PUT /placements/{name}
        DELETE /placements/{name}
        PUT /console/placement
        DELETE /console/placement
        PUT /experiments/{name}
        DELETE /experiments/{name}
        POST /experiments/{name}/finish
        PUT /bandits/{name}
        DELETE /bandits/{name}
        GET /models/{version}/file
        GET /models/{version}/neighbours
        PUT /models/pin
        DELETE /models/pin
        POST /retrain
        GET /keys
        POST /keys
        DELETE /keys/{id}
    """,
}
SCOPES = {
    route.strip(): frozenset((*scopes, ADMIN))
    for scopes, routes in _ROUTES.items()
    for route in routes.strip().splitlines()
}
# These are about no one bandit, and keep to the caller's own by themselves.
ACROSS_BANDITS = frozenset({"GET /bandits", "GET /console/caller", "GET /keys", "POST /keys", "DELETE /keys/{id}"})
