"""The HTTP routes, and which deployment answers each."""

import asyncio
from importlib.metadata import version
from itertools import chain
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Header, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException

from kbexpand.service.access import Tokens
from kbexpand.service.cost import is_light, is_light_search
from kbexpand.service.gate import Backend, Gate, respond
from kbexpand.service.metrics import MEDIA_TYPE, Metrics
from kbexpand.service.openapi import with_bodies
from kbexpand.service.pages import page_routes
from kbexpand.service.reconciliation_routes import across_origins, reconciliation_routes
from kbexpand.service.replies import Conditions, Refusal, problem
from kbexpand.service.settings import LONGEST_QUERY, Settings

_ENTITY = "/entities/{entity_id:any_text}"


class _AnyText(PathConvertor):
    regex = "(?s:.+)"  # An id may hold slashes and line breaks.


async def _conditions(
    if_match: Annotated[str | None, Header()] = None, if_none_match: Annotated[str | None, Header()] = None
) -> Conditions:
    return Conditions(if_match, if_none_match)


Conditional = Annotated[Conditions, Depends(_conditions)]


def build_routes(
    settings: Settings,
    tokens: Tokens,
    linker: Backend,
    registrar: Backend,
    metrics: Metrics,
    loopback: bool,
    light: Backend | None = None,
) -> FastAPI:
    register_url_convertor("any_text", _AnyText())
    gate = Gate(settings, tokens, linker, registrar, linker if light is None else light, loopback)
    app = FastAPI(
        title="kbexpand",
        version=version("kbexpand"),
        openapi_url=None,
        redirect_slashes=False,
        dependencies=[Depends(gate.may_call)],
        generate_unique_id_function=lambda route: route.name,
    )
    for router in (_reads(gate), _writes(gate)):
        app.include_router(router)
    for router in (_operations(gate, metrics), reconciliation_routes(gate), page_routes(gate)):
        app.include_router(router, include_in_schema=False)

    @app.get("/openapi.json", include_in_schema=False)
    async def description() -> dict[str, Any]:
        return with_bodies(app.openapi())

    for kind in (Refusal, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(across_origins, settings.allowed_origins)
    app.add_middleware(metrics.timing)
    return app


def _reads(gate: Gate) -> APIRouter:
    router, most = APIRouter(prefix="/v1", dependencies=[Depends(gate.may_read)]), gate.settings.max_items

    @router.post("/link")
    async def link(request: Request) -> Response:
        """Link documents. Those without `mentions` get them found."""
        body = await gate.body(request)
        return await gate.read("link", body, light=is_light(body))

    @router.get("/search")
    async def search(
        q: Annotated[str, Query(max_length=LONGEST_QUERY)],
        limit: Annotated[int, Query(ge=1, le=most)] = 10,
        offset: Annotated[int, Query(ge=0)] = 0,
        similar: bool = True,
    ) -> Response:
        """The entities that match by id or name, then the `similar` ones. `next` is the next `offset`."""
        return await gate.read("search", q, limit, offset, similar, light=is_light_search(q, limit))

    @router.get("/changes")
    async def changes(
        since: Annotated[int, Query(ge=0)],
        limit: Annotated[int, Query(ge=1, le=most)] = most,
        cursor: str | None = None,
        history: str | None = None,
    ) -> Response:
        """Each id's net change after a version. While `next` is set, ask again with it as `cursor`.

        Send the `history` that came with that version. After a restore or a rebuild the answer is then 410.
        """
        return await gate.read("changes", since, limit, cursor, history)

    @router.get("/kb")
    async def info() -> Response:
        """The knowledge base's size, version, sources and model."""
        return await gate.read("info", light=True)

    @router.get(_ENTITY)
    async def get(entity_id: str) -> Response:
        """An entity with its ETag, or the one that it was merged into."""
        return await gate.read("get", entity_id, light=True)

    @router.get("/edits/{entity_id:any_text}")
    async def edits(entity_id: str) -> Response:
        """The fields of an entity that are edited, and the imported row under them."""
        return await gate.read("edits", entity_id, light=True)

    return router


def _writes(gate: Gate) -> APIRouter:
    router = APIRouter(prefix="/v1", dependencies=[Depends(gate.may_write)])
    most = gate.settings.max_items

    @router.put(_ENTITY)
    async def put(entity_id: str, request: Request, conditions: Conditional) -> Response:
        """Register or replace an entity. The next request can link to it."""
        return await gate.write("put", entity_id, await gate.body(request), conditions)

    @router.post("/entities")
    async def put_many(request: Request) -> Response:
        """Register or replace entities: all are stored, or none."""
        return await gate.write("put_many", await gate.body(request))

    @router.patch(_ENTITY)
    async def edit(entity_id: str, request: Request, conditions: Conditional) -> Response:
        """Change parts of an entity, which goes on following its file, or withdraw such changes."""
        return await gate.write("edit", entity_id, await gate.body(request), conditions)

    @router.post("/merges")
    async def merge(request: Request) -> Response:
        """Give an entity's names and evidence to another, to which its id then redirects."""
        return await gate.write("merge", await gate.body(request))

    @router.post("/labels")
    async def teach(request: Request) -> Response:
        """Learn from each mention that has `entity`: an id, or null for "none of ours"."""
        return await gate.write("teach", await gate.body(request))

    @router.get("/labels")
    async def labels(
        entity: str | None = None,
        limit: Annotated[int, Query(ge=1, le=most)] = most,
        cursor: str | None = None,
    ) -> Response:
        """The labels, or those of one entity. While `next` is set, ask again with it as `cursor`.

        They hold sentences of users' documents, so this needs the right to write.
        """
        return await gate.read("labels", entity, limit, cursor)

    @router.delete("/labels/{label_id}")
    async def forget(label_id: str) -> Response:
        """Withdraw a label."""
        return await gate.write("forget", label_id)

    @router.post("/rollbacks")
    async def rollback(request: Request) -> Response:
        """Undo the write that answered with this version, whole, or answer 409. Later writes stay."""
        return await gate.write("rollback", await gate.body(request))

    @router.delete(_ENTITY)
    async def delete(entity_id: str, conditions: Conditional) -> Response:
        """Remove an entity with its labels, and keep later jobs from adding it again."""
        return await gate.write("delete", entity_id, conditions)

    return router


def _operations(gate: Gate, metrics: Metrics) -> APIRouter:
    router = APIRouter()

    @router.get("/healthz")
    async def health() -> dict[str, bool]:
        return {"alive": True}

    @router.get("/readyz")
    async def readiness() -> dict[str, bool]:
        if not (stale := await gate.light.staleness()):
            raise Refusal(503, "No linker answers.")
        return {"ready": True} | ({"stale": True} if any(stale) else {})

    @router.get("/metrics", dependencies=[Depends(gate.may_read)])
    async def figures() -> Response:
        states = await asyncio.gather(*(own.states() for own in (gate.linker, gate.light, gate.registrar)))
        return Response(metrics.text(chain(*states)), media_type=MEDIA_TYPE)

    return router


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, Refusal):
        return respond(error.reply)
    if isinstance(error, RequestValidationError):
        faults = (f"the query parameter {fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
        return respond(problem(422, "; ".join(faults)))
    if isinstance(error, HTTPException):
        routes = (
            "POST /v1/link, POST /v1/entities, PUT|PATCH|GET|DELETE /v1/entities/{id}, POST /v1/merges, "
            "GET /v1/edits/{id}, GET|POST /v1/labels, DELETE /v1/labels/{id}, POST /v1/rollbacks, "
            "GET /v1/search, GET /v1/changes, GET /v1/kb, GET|POST /v1/reconcile"
        )
        return respond(problem(error.status_code, f"No such route or method. Use one of: {routes}."))
    return respond(problem(500, "The request failed. The service's log has the cause."))
