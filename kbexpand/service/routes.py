"""The HTTP routes: who may call each, how much they may send, and which deployment answers."""

import hmac
from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException

from kbexpand.service.replies import Refusal, Reply, problem
from kbexpand.service.settings import TOKEN_VARIABLE, Settings, token_digest

Backend = Callable[..., Awaitable[Reply]]
"""`Handlers.handle`, wherever it runs."""

_ENTITY = "/entities/{entity_id:any_text}"
_LONGEST_QUERY = 1000


class _AnyText(PathConvertor):
    regex = "(?s:.+)"  # An id may hold slashes and line breaks.


def build_routes(settings: Settings, digest: bytes, linker: Backend, registrar: Backend) -> FastAPI:
    """`digest` is the token's, so that the token itself is never stored in the cluster."""
    register_url_convertor("any_text", _AnyText())

    async def authorise(request: Request) -> None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(
            token_digest(token.encode("latin-1")), digest
        ):
            raise Refusal(401, f"Send the service's token as 'Authorization: Bearer ${TOKEN_VARIABLE}'.")

    async def body(request: Request) -> bytes:
        return await _read_at_most(request, settings.max_request_bytes)

    reads = APIRouter(prefix="/v1", dependencies=[] if settings.open_reads else [Depends(authorise)])
    writes = APIRouter(prefix="/v1", dependencies=[Depends(authorise)])

    @reads.post("/link")
    async def link(request: Request) -> Response:
        return _respond(await linker("link", await body(request)))

    @reads.get("/search")
    async def search(
        q: Annotated[str, Query(max_length=_LONGEST_QUERY)],
        limit: Annotated[int, Query(ge=1, le=settings.max_items)] = 10,
    ) -> Response:
        return _respond(await linker("search", q, limit))

    @reads.get("/kb")
    async def info() -> Response:
        return _respond(await linker("info"))

    @reads.get(_ENTITY)
    async def get(entity_id: str) -> Response:
        return _respond(await linker("get", entity_id))

    @writes.put(_ENTITY)
    async def put(entity_id: str, request: Request) -> Response:
        return _respond(await registrar("put", entity_id, await body(request)))

    @writes.post("/entities")
    async def put_many(request: Request) -> Response:
        return _respond(await registrar("put_many", await body(request)))

    @writes.patch(_ENTITY)
    async def edit(entity_id: str, request: Request) -> Response:
        return _respond(await registrar("edit", entity_id, await body(request)))

    @writes.post("/merges")
    async def merge(request: Request) -> Response:
        return _respond(await registrar("merge", await body(request)))

    @writes.delete(_ENTITY)
    async def delete(entity_id: str) -> Response:
        return _respond(await registrar("delete", entity_id))

    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.include_router(reads)
    app.include_router(writes)
    for kind in (Refusal, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _explain)
    return app


async def _read_at_most(request: Request, limit: int) -> bytes:
    """Ray Serve has no limit of its own. A chunked body declares no length, so bytes are counted too."""
    too_large = Refusal(413, f"The body is over {limit:,} bytes. Send less, or raise --max-request-bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > limit:
            raise too_large
    return bytes(content)


def _respond(reply: Reply) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(reply.status)
    return Response(reply.body, reply.status, headers, reply.media_type)


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, Refusal):
        return _respond(error.reply)
    if isinstance(error, RequestValidationError):
        faults = (f"the query parameter {fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
        return _respond(problem(422, "; ".join(faults)))
    if isinstance(error, HTTPException):
        routes = (
            "POST /v1/link, POST /v1/entities, PUT|PATCH|GET|DELETE /v1/entities/{id}, POST /v1/merges, "
            "GET /v1/search, GET /v1/kb"
        )
        return _respond(problem(error.status_code, f"No such route or method. Use one of: {routes}."))
    return _respond(problem(500, "The request failed. The service's log has the cause."))
