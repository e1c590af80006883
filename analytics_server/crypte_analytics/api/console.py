"""Serves the console: fixed files, which use the public API like any other client."""

from pathlib import Path

from fastapi import APIRouter, Response

from crypte_common.errors import NotFound

_MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",  # or another site could have its visitor confirm a spend
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",  # so no text can be parsed as markup, even by mistake
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # modules of two releases must not meet
}


def console_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    files = {
        path.name: (path.read_bytes(), _MEDIA_TYPES[path.suffix])
        for path in (Path(__file__).parents[1] / "console").iterdir()
        if path.suffix in _MEDIA_TYPES
    }

    @router.get("/console/{name}")
    async def file(name: str) -> Response:
        if name not in files:
            raise NotFound("The console has no such file.")
        return Response(files[name][0], headers=_HEADERS, media_type=files[name][1])

    @router.get("/")
    async def page() -> Response:
        return await file("index.html")

    return router
