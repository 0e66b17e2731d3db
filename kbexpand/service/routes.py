"""The HTTP routes: who may call each, how much they may send, and which deployment answers."""

import asyncio
from importlib.metadata import version
from typing import Annotated, Any, Protocol

from fastapi import APIRouter, Depends, FastAPI, Header, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from kbexpand.service.access import Tokens, check_host
from kbexpand.service.metrics import MEDIA_TYPE, Metrics, ReplicaState
from kbexpand.service.openapi import with_bodies
from kbexpand.service.replies import Conditions, Refusal, Reply, problem
from kbexpand.service.settings import Settings

_ENTITY = "/entities/{entity_id:any_text}"
_LONGEST_QUERY = 1000
_SECONDS_FOR_READINESS = 10


class Backend(Protocol):
    """The replicas of a deployment."""

    async def __call__(self, action: str, *arguments: Any) -> Reply:
        """`Handlers.handle`, on one of them."""

    async def states(self) -> list[ReplicaState]: ...


class _AnyText(PathConvertor):
    regex = "(?s:.+)"  # An id may hold slashes and line breaks.


async def _conditions(
    if_match: Annotated[str | None, Header()] = None, if_none_match: Annotated[str | None, Header()] = None
) -> Conditions:
    return Conditions(if_match, if_none_match)


Conditional = Annotated[Conditions, Depends(_conditions)]


def build_routes(
    settings: Settings, tokens: Tokens, linker: Backend, registrar: Backend, metrics: Metrics, loopback: bool
) -> FastAPI:
    register_url_convertor("any_text", _AnyText())

    async def may_call(request: Request) -> None:
        if loopback:
            check_host(request.headers.get("host", "localhost"), settings.allowed_hosts)

    async def may_read(request: Request) -> None:
        if not settings.open_reads:
            tokens.check(request.headers.get("authorization", ""), writing=False)

    async def may_write(request: Request) -> None:
        tokens.check(request.headers.get("authorization", ""), writing=True)

    async def body(request: Request) -> bytes:
        return await _read_at_most(request, settings.max_request_bytes, settings.timeout_seconds)

    async def ask(backend: Backend, *arguments: Any) -> Response:
        seconds = settings.seconds_for(sum(len(given) for given in arguments if isinstance(given, bytes)))
        late = f"There was no answer in {seconds:,} s. Send less, or raise --timeout-seconds."
        late += " The write may yet be stored, and repeating it is safe." * (backend is registrar)
        return await _within(seconds, problem(504, late), backend, *arguments)

    reads = APIRouter(prefix="/v1", dependencies=[Depends(may_read)])
    writes = APIRouter(prefix="/v1", dependencies=[Depends(may_write)])
    operations = APIRouter(include_in_schema=False)

    @reads.post("/link")
    async def link(request: Request) -> Response:
        return await ask(linker, "link", await body(request))

    @reads.get("/search")
    async def search(
        q: Annotated[str, Query(max_length=_LONGEST_QUERY)],
        limit: Annotated[int, Query(ge=1, le=settings.max_items)] = 10,
    ) -> Response:
        return await ask(linker, "search", q, limit)

    @reads.get("/changes")
    async def changes(
        since: Annotated[int, Query(ge=0)],
        limit: Annotated[int, Query(ge=1, le=settings.max_items)] = settings.max_items,
        cursor: str | None = None,
    ) -> Response:
        return await ask(linker, "changes", since, limit, cursor)

    @reads.get("/kb")
    async def info() -> Response:
        return await ask(linker, "info")

    @reads.get(_ENTITY)
    async def get(entity_id: str) -> Response:
        return await ask(linker, "get", entity_id)

    @writes.put(_ENTITY)
    async def put(entity_id: str, request: Request, conditions: Conditional) -> Response:
        return await ask(registrar, "put", entity_id, await body(request), conditions)

    @writes.post("/entities")
    async def put_many(request: Request) -> Response:
        return await ask(registrar, "put_many", await body(request))

    @writes.patch(_ENTITY)
    async def edit(entity_id: str, request: Request, conditions: Conditional) -> Response:
        return await ask(registrar, "edit", entity_id, await body(request), conditions)

    @writes.post("/merges")
    async def merge(request: Request) -> Response:
        return await ask(registrar, "merge", await body(request))

    @writes.delete(_ENTITY)
    async def delete(entity_id: str, conditions: Conditional) -> Response:
        return await ask(registrar, "delete", entity_id, conditions)

    @operations.get("/healthz")
    async def health() -> dict[str, bool]:
        return {"alive": True}

    @operations.get("/readyz")
    async def readiness() -> Response:
        return await _within(_SECONDS_FOR_READINESS, problem(503, "No linker answers."), linker, "ready")

    @operations.get("/metrics", dependencies=[Depends(may_read)])
    async def figures() -> Response:
        linkers, registrars = await asyncio.gather(linker.states(), registrar.states())
        return Response(metrics.text(linkers + registrars), media_type=MEDIA_TYPE)

    @operations.get("/openapi.json")
    async def description() -> dict[str, Any]:
        return with_bodies(app.openapi())

    app = FastAPI(
        title="kbexpand",
        version=version("kbexpand"),
        openapi_url=None,
        redirect_slashes=False,
        dependencies=[Depends(may_call)],
        generate_unique_id_function=lambda route: route.name,
    )
    for router in (reads, writes, operations):
        app.include_router(router)
    for kind in (Refusal, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(metrics.timing)
    return app


async def _within(seconds: float, late: Reply, backend: Backend, *arguments: Any) -> Response:
    try:
        return _respond(await asyncio.wait_for(backend(*arguments), seconds))
    except TimeoutError:
        return _respond(late)


async def _read_at_most(request: Request, limit: int, seconds: int) -> bytes:
    """Ray Serve has no limit of its own. A chunked body declares no length, so bytes are counted too."""
    too_large = Refusal(413, f"The body is over {limit:,} bytes. Send less, or raise --max-request-bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    content = bytearray()
    try:
        async with asyncio.timeout(seconds):
            async for chunk in request.stream():
                content += chunk
                if len(content) > limit:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, f"The body did not arrive in {seconds:,} s. Send it again.") from None
    return bytes(content)


def _respond(reply: Reply) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(reply.status, {})
    return Response(reply.body, reply.status, headers | dict(reply.headers), reply.media_type)


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, Refusal):
        return _respond(error.reply)
    if isinstance(error, RequestValidationError):
        faults = (f"the query parameter {fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
        return _respond(problem(422, "; ".join(faults)))
    if isinstance(error, HTTPException):
        routes = (
            "POST /v1/link, POST /v1/entities, PUT|PATCH|GET|DELETE /v1/entities/{id}, POST /v1/merges, "
            "GET /v1/search, GET /v1/changes, GET /v1/kb"
        )
        return _respond(problem(error.status_code, f"No such route or method. Use one of: {routes}."))
    return _respond(problem(500, "The request failed. The service's log has the cause."))
