"""Linked documents as other programs get them."""

from typing import Any

from kbexpand.records.core import Document, Link, Mention
from kbexpand.records.reasons import reasons_of

_CONTEXT = 60


def load_linked(text: str | bytes, with_alternatives: bool) -> Document:
    """Return a linked document from its JSON, as `link` returned it."""
    document = Document.model_validate_json(text)
    for mention in document.mentions or ():
        extra = mention.model_extra or {}
        if with_alternatives and extra:
            extra["alternatives"] = list(map(Link.model_validate, extra["alternatives"]))
        if reasons_of(mention):
            extra["reasons"] = reasons_of(mention)
    return document


def in_context(text: str, start: int, end: int) -> str:
    """Return a span in square brackets, among its neighbours."""
    return f"{text[max(0, start - _CONTEXT) : start]}[{text[start:end]}]{text[end : end + _CONTEXT]}"


def flat_link(document: Document, mention: Mention) -> dict[str, Any]:
    """Return a mention and its link as one row of a table."""
    link = mention.link
    place = mention.link and mention.link.location
    return {
        "start": mention.start,
        "end": mention.end,
        "mention": document.text[mention.start : mention.end],
        **{name: link and getattr(link, name) for name in ("id", "name", "score")},
        **{axis: place and getattr(place, axis) for axis in ("lat", "lon")},
    }
