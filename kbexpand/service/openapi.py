"""The bodies and examples in the OpenAPI document. FastAPI cannot infer them: the gateway parses nothing."""

from itertools import chain
from typing import Any

from pydantic.json_schema import models_json_schema

from kbexpand.service.operations import OPERATIONS, PARAMETER_EXAMPLES, Body, Problem

_PROBLEM = (Problem, {"title": "Unprocessable Entity", "status": 422, "detail": "name: is missing; add it"})


def with_bodies(document: dict[str, Any]) -> dict[str, Any]:
    """Return FastAPI's document with each operation's request, reply and examples."""
    bodies = [body for one in OPERATIONS.values() if one.reply for body in (one.request, one.reply, _PROBLEM)]
    refs, schemas = models_json_schema(
        [(body[0], "validation") for body in bodies if isinstance(body, tuple)],
        ref_template="#/components/schemas/{model}",
    )

    def content(body: Body, media_type: str = "application/json") -> dict[str, Any]:
        model, example = body
        return {"content": {media_type: {"schema": refs[model, "validation"], "example": example}}}

    for described in chain.from_iterable(path.values() for path in document["paths"].values()):
        operation = OPERATIONS[described["operationId"]]
        assert operation.reply is not None
        for parameter in described.get("parameters", ()):
            if parameter["name"] in PARAMETER_EXAMPLES:
                parameter["example"] = PARAMETER_EXAMPLES[parameter["name"]]
        if isinstance(operation.request, tuple):
            described["requestBody"] = {"required": True, **content(operation.request)}
        described["responses"] = {
            "200": {"description": "Done", **content(operation.reply)},
            "default": {"description": "Not done", **content(_PROBLEM, "application/problem+json")},
        }
    schemes = {"token": {"type": "http", "scheme": "bearer"}}
    components = {"schemas": schemas["$defs"], "securitySchemes": schemes}
    return document | {"components": components, "security": [{"token": []}]}
