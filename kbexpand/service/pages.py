"""The web page, and the other HTML that the service gives."""

from importlib.resources import files
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader
from starlette.exceptions import HTTPException

from kbexpand.service.settings import Settings

_TEMPLATES = Environment(loader=PackageLoader("kbexpand.service", "page"), autoescape=True)
_MEDIA_TYPES = {"js": "text/javascript", "css": "text/css"}
_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-cache"}


def render(template: str, allowed: str, **values: Any) -> Response:
    """The browser loads and runs only what `allowed` names."""
    policy = {
        "Content-Security-Policy": f"default-src 'none'; base-uri 'none'; form-action 'none'; {allowed}"
    }
    return HTMLResponse(_TEMPLATES.get_template(template).render(values), headers=_HEADERS | policy)


def page_routes(settings: Settings) -> APIRouter:
    """They hold nothing of the knowledge base, so they need no token."""
    router, folder = APIRouter(), files("kbexpand.service") / "page"
    kinds = {file.name: _MEDIA_TYPES.get(file.name.rpartition(".")[2]) for file in folder.iterdir()}
    assets = {name: ((folder / name).read_bytes(), kind) for name, kind in kinds.items() if kind}
    tile_server = "/".join((settings.tiles or "").split("/")[:3])
    allowed = f"script-src 'self'; style-src 'self'; connect-src 'self'; img-src data: {tile_server}"

    @router.get("/")
    async def page() -> Response:
        return render("index.html", f"{allowed}; frame-ancestors 'none'", settings=settings)

    @router.get("/page/{name}")
    async def asset(name: str) -> Response:
        if name not in assets:
            raise HTTPException(404)
        return Response(assets[name][0], headers=_HEADERS, media_type=assets[name][1])

    return router
