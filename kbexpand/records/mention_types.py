"""The types of place mentions, as the ATD-MCL paper defines them. Stored heads depend on their order."""

from typing import Any

from kbexpand.records.core import Mention

NAMES = ("LOC_NAME", "FAC_NAME", "LINE_NAME", "TRANS_NAME", "LOC_ORG", "FAC_ORG")
"""Of an area, a facility, a road or river, a vehicle, and a place that stands for its organisation."""
NOMINALS = ("LOC_NOM", "FAC_NOM", "LINE_NOM", "TRANS_NOM", "LOC_OR_FAC", "DEICTIC")
"""'The town', 'the station', 'the river', 'the bus', 'the spot', 'there'."""
TYPES = (*NAMES, *NOMINALS)
OTHER = "OTHER"
"""A labelled mention of something that is no place."""


def field(mention: Mention, name: str) -> Any:
    """Return a field that a mention need not have, such as `type` or `cluster`."""
    return (mention.model_extra or {}).get(name)


def labelled_types(mention: Mention) -> list[str]:
    """Return the types that a label allows. 'LOC_NAME|FAC_NAME' allows either, and 'LOC' its two forms."""
    labels = str(field(mention, "type") or "").upper().replace("-", "_").split("|")
    return [
        kind
        for label in filter(None, map(str.strip, labels))
        for kind in ([f"{label}_NAME", f"{label}_NOM"] if f"{label}_NAME" in NAMES else [label])
    ]


def listed_ids(mention: Mention, name: str) -> list[str]:
    """Return the ids in a field that holds one, or a list of them."""
    ids = field(mention, name)
    return [id_ for id_ in (ids if isinstance(ids, list) else [ids]) if isinstance(id_, str)]
