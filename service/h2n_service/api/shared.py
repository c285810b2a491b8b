"""What the routers share."""

from __future__ import annotations

from typing import Annotated

from fastapi import Depends, Query, Request, Response
from starlette.convertors import PathConvertor, register_url_convertor

from h2n_service.api.access.callers import CALLER, Caller
from h2n_service.api.problems import refuse_unknown_parameters
from h2n_service.codec import dumps
from h2n_service.config import MIB
from h2n_service.serving.replica import Replica
from h2n_service.serving.served import ServedBandit
from h2n_service.storage.bandits import DEFAULT


class _AnyText(PathConvertor):
    regex = r"[\s\S]+"  # an id may hold slashes and line breaks


register_url_convertor("text", _AnyText())


async def _replica(request: Request) -> Replica:
    replica: Replica = request.app.state.replica
    return replica


ThisReplica = Annotated[Replica, Depends(_replica)]


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope[CALLER]
    return caller


ThisCaller = Annotated[Caller, Depends(_caller)]


async def _bandit(
    replica: ThisReplica, bandit: Annotated[str, Query(description="The bandit's name.")] = DEFAULT
) -> ServedBandit:
    return await replica.find(bandit)


async def check_query(request: Request) -> None:
    declared = (parameter.alias for parameter in request.scope["route"].dependant.query_params)
    refuse_unknown_parameters(request.query_params, "bandit", *declared)


NamedBandit = Annotated[ServedBandit, Depends(_bandit)]
Cursor = Annotated[str | None, Query(description="The `next_cursor` of the page before.")]
PageSize = Annotated[int, Query(ge=1, le=10_000)]
Search = Annotated[str, Query(max_length=512)]
PAGE_BYTES = 8 * MIB


def json_response(content: object) -> Response:
    """For large answers, which FastAPI would validate and copy once more on the event loop."""
    return Response(dumps(content), media_type="application/json")
