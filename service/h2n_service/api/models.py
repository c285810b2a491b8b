"""A bandit's models: listing, pinning and retraining."""

from __future__ import annotations

import asyncio
from typing import Annotated

from fastapi import APIRouter, Path, Response
from pydantic import BaseModel, Field

from h2n.errors import DamagedModel
from h2n.storage.archive import pack
from h2n.storage.models import MODEL
from h2n_service import clock
from h2n_service.api.fields import Body, Time, example
from h2n_service.api.parsing import ParsedRoute
from h2n_service.api.problems import documented
from h2n_service.api.shared import NamedBandit, ThisReplica
from h2n_service.errors import Problem
from h2n_service.serving.replica import Replica
from h2n_service.serving.served import ServedBandit
from h2n_service.storage import bandits, models
from h2n_service.storage.built_files import NEIGHBOURS

router = APIRouter(tags=["Models"], responses=documented("unknown_bandit"), route_class=ParsedRoute)

Version = Annotated[int, Path(ge=0, lt=2**63)]
_MODEL_FILE = {200: {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}}


class ModelInfo(BaseModel):
    version: int
    created_at: float
    learned: int = Field(description="The bandit's lifetime count of labels when this version was published.")
    trained_until: float | None = Field(description="No later round was learned.")
    rebuilt: bool = Field(description="Trained afresh from the log.")
    neighbours_version: int | None = Field(description="Of the neighbours that it is served with, if any.")
    pinned: bool
    bytes: int


class ModelList(BaseModel):
    models: list[ModelInfo] = Field(description="Newest first.")
    pinned_version: int | None


class PinBody(Body):
    model_config = example({"version": 12})

    version: int = Field(ge=0, lt=2**63)


class Pin(BaseModel):
    pinned_version: int | None


class TimeRange(Body):
    since: Time
    until: Time | None = Field(None, description="Default: now.")


class RetrainBody(Body):
    model_config = example({"exclude": [{"since": "2025-05-01T12:00:00Z", "until": "2025-05-01T15:00:00Z"}]})

    exclude: Annotated[list[TimeRange], Field(max_length=100)] | None = Field(
        None,
        description="Times of bad rewards or events. They stay excluded until another list is given.",
    )
    force: bool = Field(False, description="Also if most of what the model has learned is past retention.")


class Retraining(BaseModel):
    status: str
    exclude: list[TimeRange]


@router.get("/models")
async def list_models(replica: ThisReplica, bandit: NamedBandit) -> ModelList:
    """List the stored versions. Older ones are thinned out."""
    pinned = (await replica.sql.read(bandits.read, bandit.state.id)).pinned_version
    rows = await replica.sql.read(models.describe, bandit.state.id)
    listed = [ModelInfo(**row._asdict(), pinned=row.version == pinned) for row in rows]
    return ModelList(models=listed, pinned_version=pinned)


@router.get(
    "/models/{version}/file",
    response_class=Response,
    responses=documented("unknown_bandit", "unknown_model", "damaged_model") | _MODEL_FILE,
)
async def get_model_file(version: Version, replica: ThisReplica, bandit: NamedBandit) -> Response:
    """Download a version, as `h2n evaluate` does."""
    row = await _stored(replica, bandit, version)
    try:
        parts = await asyncio.to_thread(replica.loader.parts, bandit.state, row, is_served=False)
    except DamagedModel as error:
        raise Problem("damaged_model", f"Take another version: {error}", "version") from None
    if parts is None:
        raise bandits.unknown_model(version)
    return Response(await asyncio.to_thread(pack, MODEL, *parts), media_type="application/octet-stream")


@router.get(
    "/models/{version}/neighbours",
    response_class=Response,
    responses=documented("unknown_bandit", "unknown_model", "damaged_model") | _MODEL_FILE,
)
async def get_neighbours_file(version: Version, replica: ThisReplica, bandit: NamedBandit) -> Response:
    """Download the neighbours that a version is served with."""
    paired = (await _stored(replica, bandit, version)).neighbours_version
    if paired is None:
        raise Problem("unknown_model", f"Version {version} has no neighbours.", "version")
    try:
        data = await replica.sql.read(NEIGHBOURS.read, bandit.state.id, paired)
    except DamagedModel as error:
        raise Problem("damaged_model", f"Take another version: {error}", "version") from None
    return Response(data, media_type="application/octet-stream")


@router.put("/models/pin", responses=documented("unknown_bandit", "unknown_model", "damaged_model"))
async def pin_model(body: PinBody, replica: ThisReplica, bandit: NamedBandit) -> Pin:
    """Serve this version on every replica. Training goes on."""
    row = await _stored(replica, bandit, body.version)
    try:
        await asyncio.to_thread(replica.loader.load, bandit.state, row)
    except DamagedModel as error:
        raise Problem("damaged_model", f"Pin another version: {error}", "version") from None
    await replica.sql.write(bandits.pin, bandit.state.id, body.version)
    await replica.on_every_worker(replica.adopt_model, bandit.state.name)
    return Pin(pinned_version=body.version)


@router.delete("/models/pin")
async def unpin_model(replica: ThisReplica, bandit: NamedBandit) -> Pin:
    """Serve the newest version again."""
    await replica.sql.write(bandits.pin, bandit.state.id, None)
    await replica.on_every_worker(replica.adopt_model, bandit.state.name)
    return Pin(pinned_version=None)


@router.post("/retrain", status_code=202, responses=documented("unknown_bandit", "would_forget"))
async def retrain(replica: ThisReplica, bandit: NamedBandit, body: RetrainBody | None = None) -> Retraining:
    """Train a new model from the retained log while serving goes on. /stats shows `retraining` meanwhile."""
    ranges = None
    if body and body.exclude is not None:
        ranges = [(span.since, clock.now() if span.until is None else span.until) for span in body.exclude]
    excluded = await replica.sql.write(bandits.request_rebuild, bandit.state.id, ranges, bool(body and body.force))
    await replica.on_every_worker(replica.adopt_model, bandit.state.name)
    return Retraining(status="accepted", exclude=[TimeRange(since=a, until=b) for a, b in excluded])


async def _stored(replica: Replica, bandit: ServedBandit, version: int) -> models.ModelRow:
    found = await replica.sql.read(models.describe, bandit.state.id, version, 1)
    if not found or found[0].version != version:
        raise bandits.unknown_model(version)
    return found[0]
