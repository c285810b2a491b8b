"""The routes under /console, which only the dashboard calls. They may change.

Ids go in the query, since a browser or a proxy would rewrite one such as `..` in a path.
"""

from fastapi import APIRouter

from h2n_service.api.console import items, overview, placements

__all__ = ["routers"]

routers: tuple[APIRouter, ...] = overview.router, items.router, placements.router
