"""The HTTP routes, and which deployment answers each."""

import asyncio
from importlib.metadata import version
from inspect import Parameter, Signature
from itertools import chain
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Header, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException

from kbexpand.service.access import Tokens
from kbexpand.service.dispatcher import Backend, Dispatcher, respond
from kbexpand.service.metrics import MEDIA_TYPE, Metrics
from kbexpand.service.openapi import with_bodies
from kbexpand.service.operations import OPERATIONS, Limit, Operation
from kbexpand.service.pages import page_routes
from kbexpand.service.reconciliation_routes import across_origins, reconciliation_routes
from kbexpand.service.replies import Conditions, Refusal, problem
from kbexpand.service.settings import Settings


class _AnyText(PathConvertor):
    regex = "(?s:.+)"  # An id may hold slashes and line breaks.


def build_routes(
    settings: Settings,
    tokens: Tokens,
    linker: Backend,
    registrar: Backend,
    metrics: Metrics,
    loopback: bool,
    light: Backend | None = None,
) -> FastAPI:
    """Return the application. Light reads go to `light` if it is given, and otherwise to `linker`."""
    register_url_convertor("any_text", _AnyText())
    dispatcher = Dispatcher(settings, tokens, linker, registrar, linker if light is None else light, loopback)
    app = FastAPI(
        title="kbexpand",
        version=version("kbexpand"),
        openapi_url=None,
        redirect_slashes=False,
        dependencies=[Depends(dispatcher.may_call)],
        generate_unique_id_function=lambda route: route.name,
    )
    for name, operation in OPERATIONS.items():
        _add_route(app, dispatcher, name, operation)
    for router in (
        _monitoring(dispatcher, metrics),
        reconciliation_routes(dispatcher),
        page_routes(dispatcher),
    ):
        app.include_router(router, include_in_schema=False)

    @app.get("/openapi.json", include_in_schema=False)
    async def description() -> dict[str, Any]:
        return with_bodies(app.openapi())

    for kind in (Refusal, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(across_origins, settings.allowed_origins)
    app.add_middleware(metrics.timing)
    return app


def _add_route(app: FastAPI, dispatcher: Dispatcher, name: str, operation: Operation) -> None:
    async def answer(request: Request, **given: Any) -> Response:
        """`given` has the values of the signature below, which FastAPI has checked."""
        arguments = [given[parameter] for parameter in (*operation.path_parameters, *operation.query)]
        if operation.request:
            arguments.append(await dispatcher.body(request))
        if operation.is_conditional:
            arguments.append(Conditions(given["if_match"], given["if_none_match"]))
        if operation.depends_on_right:
            arguments.append(dispatcher.can_write(request))
        if operation.writes:
            return await dispatcher.write(name, *arguments)
        return await dispatcher.read(name, *arguments, light=operation.is_light(*arguments))

    method, path = operation.route.split()
    declared = {"request": Request} | dict.fromkeys(operation.path_parameters, str) | {**operation.query}
    if operation.is_conditional:
        declared |= dict.fromkeys(Conditions._fields, (Annotated[str | None, Header()], None))
    parameters = [_parameter(*each, dispatcher.settings.max_items) for each in declared.items()]
    answer.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    app.add_api_route(
        path.replace("{entity_id}", "{entity_id:any_text}"),
        answer,
        methods=[method],
        name=name,
        description=operation.about,
        dependencies=[Depends(dispatcher.may_write if operation.right == "write" else dispatcher.may_read)],
        include_in_schema=operation.reply is not None,
    )


def _parameter(name: str, declared: Any, most_items: int) -> Parameter:
    kind, default = declared if isinstance(declared, tuple) else (declared, Parameter.empty)
    if kind is Limit:
        kind = Annotated[int, Query(ge=1, le=most_items)]
        default = most_items if default is Parameter.empty else default
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=kind, default=default)


def _monitoring(dispatcher: Dispatcher, metrics: Metrics) -> APIRouter:
    router = APIRouter()

    @router.get("/healthz")
    async def health() -> dict[str, bool]:
        return {"alive": True}

    @router.get("/readyz")
    async def readiness() -> dict[str, bool]:
        stale = await dispatcher.light.staleness()
        if not stale:
            raise Refusal(503, "No linker answers.")
        return {"ready": True} | ({"stale": True} if any(stale) else {})

    @router.get("/metrics", dependencies=[Depends(dispatcher.may_read)])
    async def figures() -> Response:
        backends = (dispatcher.linker, dispatcher.light, dispatcher.registrar)
        states = await asyncio.gather(*(backend.states() for backend in backends))
        return Response(metrics.text(chain(*states)), media_type=MEDIA_TYPE)

    return router


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, Refusal):
        return respond(error.reply)
    if isinstance(error, RequestValidationError):
        faults = (f"the query parameter {fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
        return respond(problem(422, "; ".join(faults)))
    if isinstance(error, HTTPException):
        routes = ", ".join([*(one.route for one in OPERATIONS.values() if one.reply), "POST /v1/reconcile"])
        return respond(problem(error.status_code, f"No such route or method. Use one of: {routes}."))
    return respond(problem(500, "The request failed. The service's log has the cause."))
