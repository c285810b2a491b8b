"""The operator's routes: bandits, their statistics and their models."""

from __future__ import annotations

import asyncio
import re
import time
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response

from h2n.errors import DamagedModel, InvalidInput
from h2n_service.api.problems import documented
from h2n_service.api.shared import NamedBandit, ThisReplica
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.settings import DAY
from h2n_service.errors import Problem
from h2n_service.schemas import bandits as schemas
from h2n_service.schemas.common import Deleted
from h2n_service.schemas.stats import Stats
from h2n_service.storage import bandits, models, summaries

router = APIRouter(responses=documented("unknown_bandit"))

_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
_MODEL_FILE = {200: {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}}
Name = Annotated[str, Path(json_schema_extra={"pattern": f"^{_NAME}$"}, examples=["homepage"])]


@router.get("/stats", tags=["Bandits"], response_model=Stats)
async def get_stats(
    replica: ThisReplica,
    bandit: NamedBandit,
    window_seconds: Annotated[
        float | None, Query(ge=1, le=36_500 * DAY, description="Default: all that is retained.")
    ] = None,
) -> dict[str, Any]:
    """Counts, reward over time, lifts, and the state of training."""
    state = await replica.sql.read(bandits.read, bandit.state.id)
    report = await replica.sql.read(summaries.read_report, state, window_seconds)
    return report | {"serving_version": bandit.model.snapshot.version}


@router.get("/bandits", tags=["Bandits"])
async def list_bandits(replica: ThisReplica) -> schemas.BanditList:
    """List the bandits with their settings."""
    return schemas.BanditList(bandits=[_info(state) for state in await replica.sql.read(bandits.read_all)])


@router.put("/bandits/{name}", tags=["Bandits"])
async def put_bandit(name: Name, replica: ThisReplica, body: schemas.SettingsBody | None = None) -> schemas.BanditInfo:
    """Create a bandit or change its settings. A change that needs a new network trains it while the old one serves."""
    if not re.fullmatch(_NAME, name):
        raise InvalidInput(
            "name",
            "must be a letter or digit, then up to 63 of those, dots, dashes or underscores",
        )
    changes = body.model_dump(include=body.model_fields_set) if body else {}
    state = await replica.sql.write(bandits.configure, name, changes, replica.check_size)
    await replica.adopt_change(name)
    return _info(state)


@router.get("/bandits/{name}", tags=["Bandits"])
async def get_bandit(name: Name, replica: ThisReplica) -> schemas.BanditInfo:
    """Read a bandit's settings."""
    return _info(await replica.read_state(name))


@router.delete("/bandits/{name}", tags=["Bandits"], responses=documented("unknown_bandit", "default_bandit"))
async def delete_bandit(name: Name, replica: ThisReplica) -> Deleted:
    """Delete a bandit with its catalogue, log and models."""
    if name == bandits.DEFAULT:
        raise Problem("default_bandit", "It cannot be deleted. Create another bandit to start afresh.", "name")
    await replica.sql.write(bandits.delete, (await replica.read_state(name)).id)
    await replica.adopt_change(name)
    return Deleted(deleted=1)


@router.get("/models", tags=["Models"])
async def list_models(replica: ThisReplica, bandit: NamedBandit) -> schemas.ModelList:
    """List the stored versions. Older ones are thinned out."""
    pinned = (await replica.sql.read(bandits.read, bandit.state.id)).pinned_version
    rows = await replica.sql.read(models.describe, bandit.state.id)
    listed = [schemas.ModelInfo(**row._asdict(), pinned=row.version == pinned) for row in rows]
    return schemas.ModelList(models=listed, pinned_version=pinned)


@router.get(
    "/models/{version}/file",
    tags=["Models"],
    response_class=Response,
    responses=documented("unknown_bandit", "unknown_model") | _MODEL_FILE,
)
async def get_model_file(
    version: Annotated[int, Path(ge=0, lt=2**63)], replica: ThisReplica, bandit: NamedBandit
) -> Response:
    """Download a version, as `h2n evaluate` does."""
    data = await replica.sql.read(models.read_data, bandit.state.id, version)
    if data is None:
        raise bandits.unknown_model(version)
    return Response(data, media_type="application/octet-stream")


@router.put("/models/pin", tags=["Models"], responses=documented("unknown_bandit", "unknown_model", "damaged_model"))
async def pin_model(body: schemas.PinBody, replica: ThisReplica, bandit: NamedBandit) -> schemas.Pin:
    """Serve this version on every replica. Training goes on."""
    replica.sql.require_up()
    try:
        await asyncio.to_thread(replica.loader.load, bandit.state, body.version)
    except DamagedModel as error:
        raise Problem("damaged_model", f"Pin another version: {error}", "version") from None
    await replica.sql.write(bandits.pin, bandit.state.id, body.version)
    await replica.adopt_change(bandit.state.name)
    return schemas.Pin(pinned_version=body.version)


@router.delete("/models/pin", tags=["Models"])
async def unpin_model(replica: ThisReplica, bandit: NamedBandit) -> schemas.Pin:
    """Serve the newest version again."""
    await replica.sql.write(bandits.pin, bandit.state.id, None)
    await replica.adopt_change(bandit.state.name)
    return schemas.Pin(pinned_version=None)


@router.post("/retrain", tags=["Models"], status_code=202)
async def retrain(
    replica: ThisReplica, bandit: NamedBandit, body: schemas.RetrainBody | None = None
) -> schemas.Retraining:
    """Train a new model from the retained log while serving goes on. /stats shows `retraining` meanwhile."""
    ranges = None
    if body and body.exclude is not None:
        ranges = [(span.since, time.time() if span.until is None else span.until) for span in body.exclude]
    excluded = await replica.sql.write(bandits.request_rebuild, bandit.state.id, ranges)
    return schemas.Retraining(status="accepted", exclude=[schemas.TimeRange(since=a, until=b) for a, b in excluded])


def _info(state: BanditState) -> schemas.BanditInfo:
    return schemas.BanditInfo(name=state.name, created_at=state.created_at, **state.settings.to_dict())
