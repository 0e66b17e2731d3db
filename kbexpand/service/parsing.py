"""Reading a request's body, and holding it to the service's limits. A replica does this, not the gateway."""

import json
from codecs import BOM_UTF8
from collections.abc import Sequence, Sized
from typing import Any

from pydantic import BaseModel

from kbexpand.records.core import Document, Entity, load_json, parse, parse_all
from kbexpand.records.errors import InputError
from kbexpand.service.operations import Body
from kbexpand.service.replies import Refusal
from kbexpand.service.settings import Limits

_RECORDS: dict[str, type[BaseModel]] = {"documents": Document, "entities": Entity}
"""The lists in a request whose length is limited."""


def parse_body(content: bytes, body: Body, limits: Limits) -> BaseModel:
    """Return the request that these bytes hold."""
    model, example = body
    form = json.dumps(example)
    fields = json_object(content, form)
    for name, kind in _RECORDS.items():
        if name in model.model_fields and isinstance(fields.get(name), list):
            check_count(name, fields[name], limits)
            fields[name] = parse_all(kind, fields[name], name)
    request = parse(model, fields, f"the body, which should be like {form}")
    _check_size(getattr(request, "documents", ()), limits)
    return request


def json_object(content: bytes, form: str, allow_nan: bool = False) -> dict[str, Any]:
    """Return the JSON object in these bytes. `form` shows the caller what to send instead."""
    advice = f"Send {form} as UTF-8."
    try:
        value = load_json(content.removeprefix(BOM_UTF8), "the body", advice, allow_nan)
    except InputError as error:
        raise Refusal(400, str(error)) from None
    if not isinstance(value, dict):
        raise Refusal(400, f"the body: not a JSON object. {advice}")
    return value


def check_count(field: str, values: Sized, limits: Limits) -> None:
    """Refuse a list that is too long."""
    if len(values) > limits.max_items:
        fault = f"{field}: has {len(values):,} items, and the limit is {limits.max_items:,}."
        raise Refusal(413, f"{fault} Send several requests.")


def _check_size(documents: Sequence[Document], limits: Limits) -> None:
    for index, document in enumerate(documents):
        if len(document.text) > limits.max_document_characters:
            raise Refusal(
                413,
                f"documents[{index}].text has {len(document.text):,} characters, and the limit is "
                f"{limits.max_document_characters:,}. Split it, or raise --max-document-characters.",
            )
    mentions = [mention for document in documents for mention in document.mentions or ()]
    for noun, count, most in (
        ("mentions", len(mentions), limits.max_mentions),
        ("candidates", sum(len(mention.candidates or ()) for mention in mentions), limits.max_candidates),
    ):
        if count > most:
            advice = f"Send several requests, or raise --max-{noun}."
            raise Refusal(413, f"documents: have {count:,} {noun}, and the limit is {most:,}. {advice}")
