"""The routes of the Reconciliation API 0.2, which OpenRefine speaks."""

import json
import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any
from urllib.parse import parse_qs

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from kbexpand.service.dispatcher import Dispatcher
from kbexpand.service.pages import render
from kbexpand.service.replies import Refusal

_PATH = "/v1/reconcile"
ANY_TYPE = {"id": "entity", "name": "Any entity"}
_LOOPBACK = r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?"
_FIELDS = 20
_BATCH = 100
"""The most queries that a client is asked to send at once, so that it does not time out."""
_ACTIONS = {"queries": "reconcile", "extend": "extend"}
"""A form's field, and the handler that answers it."""
_AUTHENTICATION = {
    "authentication": {
        "type": "apiKey",
        "in": "header",
        "name": "Authorization",
        "description": "The word Bearer, a space, and the service's token.",
    }
}


def across_origins(app: ASGIApp, origins: Sequence[str]) -> ASGIApp:
    """Return the application, open to these sites. The specification would let every site read it."""
    allowed = [origin.rstrip("/") for origin in origins]
    shared = CORSMiddleware(app, allowed, ("GET", "POST"), ["authorization"], allow_origin_regex=_LOOPBACK)

    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        await (shared if scope.get("path", "").startswith(_PATH) else app)(scope, receive, send)

    return call


def reconciliation_routes(dispatcher: Dispatcher) -> APIRouter:
    """Return the routes that take the specification's forms, and not our JSON."""
    router = APIRouter(prefix=_PATH)

    @router.api_route("", methods=["GET", "POST"])
    @router.api_route("/", methods=["GET", "POST"])
    async def reconcile(request: Request) -> Response:
        """Only the manifest needs no token, since it tells a client to send one."""
        if request.method == "GET" and not request.query_params.keys() & _ACTIONS:
            return manifest(request)
        await dispatcher.may_read(request)
        form = "Send a form whose field `queries` holds a JSON object of queries."
        body = await dispatcher.body(request)
        try:
            fields = parse_qs(body.decode(), errors="strict", max_num_fields=_FIELDS)
        except ValueError:
            raise Refusal(400, f"The body is no form in UTF-8. {form}") from None
        for name, action in _ACTIONS.items():
            asked = fields.get(name, [request.query_params.get(name)])[0]
            if asked:
                return await dispatcher.read(action, asked.encode())
        if body:
            raise Refusal(400, f"queries: is missing. {form}")
        return manifest(request)

    def manifest(request: Request) -> Response:
        described = _manifest(_public_address(request) + _PATH)
        described["batchSize"] = min(_BATCH, dispatcher.settings.max_items)
        if not dispatcher.settings.open_reads:
            described |= _AUTHENTICATION
        return JSONResponse(described, headers={"Cache-Control": "no-store"})  # It echoes request headers.

    @router.get("/preview", dependencies=[Depends(dispatcher.may_read)])
    async def preview(id: str) -> Response:
        answer = await dispatcher.read("get", id)
        shown = {"entity" if answer.status_code == 200 else "problem": json.loads(bytes(answer.body))}
        return render("preview.html", "style-src 'unsafe-inline'", answer.status_code, id=id, **shown)

    return router


def _public_address(request: Request) -> str:
    """Return the service's address as the client called it. A proxy tells that in one of two ways."""
    first_hop = request.headers.get("forwarded", "").partition(",")[0]
    forwarded = {name.lower(): value for name, value in re.findall(r'(\w+)="?([^;"]*)', first_hop)}

    def told(name: str) -> str:
        return forwarded.get(name) or request.headers.get(f"x-forwarded-{name}", "").partition(",")[0].strip()

    base = request.base_url
    scheme = "https" if told("proto").lower() == "https" else base.scheme
    return f"{scheme}://{told('host') or base.netloc}{told('prefix').rstrip('/')}{base.path.rstrip('/')}"


def _manifest(address: str) -> dict[str, Any]:
    preview = f"{address}/preview?id={{{{id}}}}"
    properties = {"service_url": address, "service_path": "/properties"}
    return {
        "versions": ["0.2"],
        "name": "kbexpand",
        "serviceVersion": version("kbexpand"),
        "identifierSpace": f"{address}/preview?id=",
        "schemaSpace": f"{address}#attributes",
        "defaultTypes": [ANY_TYPE],
        "view": {"url": preview},
        "preview": {"url": preview, "width": 400, "height": 160},
        "suggest": {"entity": {"service_url": address, "service_path": "/suggest"}, "property": properties},
        "extend": {"propose_properties": properties, "property_settings": []},
    }
