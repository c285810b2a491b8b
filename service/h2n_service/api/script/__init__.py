"""/h2n.js. It is built from js/ and kept here, so that installing H2N needs no Node."""

from importlib.resources import files

from fastapi import APIRouter, Response

__all__ = ["router"]

_SCRIPT = (files(__name__) / "h2n.js").read_bytes()
_HEADERS = {
    "Cache-Control": "public, max-age=3600",
    "Cross-Origin-Resource-Policy": "cross-origin",
    "X-Content-Type-Options": "nosniff",
}

router = APIRouter(include_in_schema=False)


@router.get("/h2n.js")
async def script() -> Response:
    return Response(_SCRIPT, media_type="text/javascript", headers=_HEADERS)
