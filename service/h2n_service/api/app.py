"""The application: its routers, its probes and its OpenAPI document."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, cast

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse, RedirectResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.exceptions import HTTPException
from starlette.routing import Match, Route
from starlette.types import ASGIApp

from h2n.errors import H2NError
from h2n_service import dashboard
from h2n_service.api import bandits, console, docs, experiments, models, placements, script, stats
from h2n_service.api.access import routes as access
from h2n_service.api.access.guard import Guard
from h2n_service.api.access.scopes import ANYONE, SCOPES
from h2n_service.api.fields import ProblemDocument, Status
from h2n_service.api.gate import Gate
from h2n_service.api.items import routes as items
from h2n_service.api.log import routes as log
from h2n_service.api.loop import routes as loop
from h2n_service.api.loop.schemas import PublicRecommendation
from h2n_service.api.problems import problem_response
from h2n_service.api.shared import ThisReplica, check_query
from h2n_service.api.users import routes as users
from h2n_service.serving.replica import Replica

_DESCRIPTION = """An online recommender that learns while it serves. Add items, ask for recommendations, report rewards.

Expect new fields, `status` values and error codes. What stands under `advanced` or `debug` may change."""

probes = APIRouter(tags=["Probes"])


@probes.get("/healthz")
async def healthz() -> Status:
    """The process is alive."""
    return Status(status="ok")


@probes.get("/readyz")
async def readyz() -> Status:
    """The catalogues and models are loaded. This holds while Postgres or Redis is down, as /recommend still answers."""
    return Status(status="ok")


@probes.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(replica: ThisReplica) -> Response:
    """Prometheus metrics."""
    replica.update_gauges()
    return Response(await replica.siblings.metrics(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@probes.get("/", include_in_schema=False)
async def home() -> Response:
    return RedirectResponse("dashboard")


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        document["components"]["schemas"]["ProblemDocument"] = ProblemDocument.model_json_schema()
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        public = PublicRecommendation.model_json_schema(ref_template="#/components/schemas/{model}")
        document["components"]["schemas"] |= public.pop("$defs") | {"PublicRecommendation": public}
        for path, operations in document["paths"].items():
            for method, operation in operations.items():
                if ANYONE not in (scopes := SCOPES[f"{method.upper()} {path}"]):
                    operation |= {"security": [{"key": []}, {}], "x-scopes": sorted(scopes)}
        document["paths"]["/recommend"]["post"]["requestBody"]["required"] = False
        return document


def create_app(replica: Replica) -> ASGIApp:
    app, routes = create_api(replica.config.image_origins)
    app.state.replica = replica
    return Gate(app, replica, Guard(replica, routes), loop.HOT_ROUTES | users.HOT_ROUTES)


def create_api(image_origins: Sequence[str] = ()) -> tuple[FastAPI, list[Route]]:
    """With its routes, in the order in which they are tried."""
    app = _Api(
        title="H2N",
        version=version("h2n-bandit"),
        description=_DESCRIPTION,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    own = list(app.routes)
    keyed = (
        loop.router,
        items.router,
        users.router,
        placements.router,
        experiments.router,
        log.router,
        stats.router,
        bandits.router,
        models.router,
        access.router,
        *console.routers,
    )
    public = probes, dashboard.create_router(image_origins), docs.router, script.router
    for router in keyed:
        app.include_router(router, dependencies=[Depends(check_query)])
    for router in public:
        app.include_router(router)
    routes = cast(list[Route], own + [route for router in keyed + public for route in router.routes])

    async def on_error(request: Request, error: Exception) -> Response:
        response = problem_response(error)
        if response.status_code == 405:  # Starlette would list only the methods of the first route with this path
            matching = (route for route in routes if route.matches(request.scope)[0] != Match.NONE)
            if allowed := {method for route in matching for method in route.methods or ()}:
                response.headers["Allow"] = ", ".join(sorted(allowed))
        return response

    for kind in (H2NError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, on_error)
    return app, routes
