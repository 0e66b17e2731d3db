"""The web page with the routes that only it calls, and the other HTML that the service gives."""

import json
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader
from starlette.exceptions import HTTPException

from kbexpand.service.dispatcher import Dispatcher
from kbexpand.service.settings import ENCODINGS, TABLES, UPLOADS

_MEDIA_TYPES = {"js": "text/javascript", "css": "text/css", "json": "application/json"}
_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-cache"}


def _readable(value: Any) -> str:
    """A JSON value as a person would write it: 'a, b' for a list, and nothing for null."""
    if isinstance(value, list):
        return ", ".join(filter(None, map(_readable, value)))
    if isinstance(value, dict):
        texts = {name: _readable(member) for name, member in value.items()}
        return "; ".join(f"{name}: {text}" for name, text in texts.items() if text)
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


_TEMPLATES = Environment(loader=PackageLoader("kbexpand.service", "page"), autoescape=True)
_TEMPLATES.filters["readable"] = _readable


def render(template: str, allowed: str, status: int = 200, **values: Any) -> Response:
    """Return a page in which the browser loads and runs only what `allowed` names."""
    policy = {
        "Content-Security-Policy": f"default-src 'none'; base-uri 'none'; form-action 'none'; {allowed}"
    }
    return HTMLResponse(_TEMPLATES.get_template(template).render(values), status, _HEADERS | policy)


def page_routes(dispatcher: Dispatcher) -> APIRouter:
    """Return the routes of the page and its files. They hold no entity, so they need no token."""
    router = APIRouter()
    settings = dispatcher.settings
    assets = {}
    for prefix in ("", "vendor/"):
        for file in (files("kbexpand.service") / "page" / prefix).iterdir():
            media_type = _MEDIA_TYPES.get(file.name.rpartition(".")[2])
            if media_type:
                assets[prefix + file.name] = file.read_bytes(), media_type
    tile_server = "/".join((settings.tiles or "").split("/")[:3])
    allowed = f"script-src 'self'; style-src 'self'; connect-src 'self'; img-src data: {tile_server}"

    @router.get("/")
    async def page() -> Response:
        values: dict[str, Any] = {"uploads": UPLOADS, "tables": TABLES, "encodings": ENCODINGS}
        return render("index.html", f"{allowed}; frame-ancestors 'none'", settings=settings, **values)

    @router.get("/page/{name:path}")
    async def asset(name: str) -> Response:
        if name not in assets:
            raise HTTPException(404)
        return Response(assets[name][0], headers=_HEADERS, media_type=assets[name][1])

    @router.get("/review/token")
    async def token(request: Request, writing: bool = False) -> dict[str, bool]:
        """It checks the token even where reads need none."""
        dispatcher.tokens.check(request.headers.get("authorization", ""), writing)
        return {"accepted": True}

    return router
