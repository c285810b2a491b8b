"""The catalogue's bodies."""

from __future__ import annotations

from pydantic import BaseModel, Field

from h2n_service.schemas.common import Body, Features, Id, Many, Time, example


class ItemBody(Body):
    id: Id
    categories: Many[str] | None = Field(None, description="Paths, with ` > ` between their levels.")
    features: Features = None
    active: bool | None = Field(None, description="Left out, it keeps its stored value. A new item is active.")
    expires_at: Time | None = None


class ItemsBody(Body):
    model_config = example(
        {
            "items": [
                {"id": "m1", "categories": ["Comedy"], "features": {"year": 1995}},
                {"id": "m2", "categories": ["Drama > Crime"], "features": {"year": 1972}},
            ]
        }
    )

    items: Many[ItemBody]


class ItemIdsBody(Body):
    model_config = example({"ids": ["m8", "m9"]})

    ids: Many[Id]


class StoredItem(BaseModel):
    id: str
    categories: list[str]
    features: Features
    active: bool
    expires_at: float | None


class ItemPage(BaseModel):
    items: list[StoredItem]
    next_cursor: str | None


class ItemsWritten(BaseModel):
    created: int
    updated: int
    unchanged: int
