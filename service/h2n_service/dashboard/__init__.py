"""The dashboard's shell: static files that need no key. The page gets its data from the admin routes."""

from importlib.resources import files

from fastapi import APIRouter, HTTPException, Response

__all__ = ["router"]

_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_FILES = {file.name: file.read_bytes() for file in (files(__name__) / "static").iterdir()}
_HEADERS = {
    # Trusted Types make the browser itself refuse any string that a script would turn into markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}

router = APIRouter(include_in_schema=False)


@router.get("/dashboard")
async def page() -> Response:
    return _serve("index.html")


@router.get("/dashboard/{name}")
async def asset(name: str) -> Response:
    if name not in _FILES or name == "index.html":
        raise HTTPException(404)
    return _serve(name)


def _serve(name: str) -> Response:
    return Response(_FILES[name], media_type=_MEDIA_TYPES[name.rpartition(".")[2]], headers=_HEADERS)
