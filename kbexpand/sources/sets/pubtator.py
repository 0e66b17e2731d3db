"""The PubTator form: lines of `PMID|t|title` and `PMID|a|abstract`, then one line for each mention."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kbexpand.records.core import Document, parse
from kbexpand.records.errors import InputError
from kbexpand.sources.files import read_lines

_PASSAGE = re.compile(r"([^\s|{]+)\|([a-z])\|(.*)", re.DOTALL)
_MESH = re.compile(r"[CD](?:\d{6}|\d{9})")
_VARIANT = re.compile(r"\|(?:SUB|DEL|INS|INDEL|DELINS|DUP|FS|Allele)\|", re.IGNORECASE)
"""tmVar writes one id with bars in it, such as `p|SUB|V|600|E`, and may have `+` and `,` in its position."""
_BETWEEN_VARIANTS = re.compile(r";|,\s*(?=(?:tmVar:)?[a-z]?\||rs\d)")
_NO_IDS = ("VariantGroup:", "CorrespondingGene:", "CorrespondingSpecies:")
"""PubTator lists these among a variant's ids, but they name other things."""
_FORM = "A mention's line has tab-separated columns: the document's id, start, end, text, type and entity."


def is_pubtator(start: bytes) -> bool:
    """Return whether a file that begins so is PubTator."""
    return bool(re.match(rb"\s*[^\s|{]+\|t\|", start))


def read_pubtator(path: Path) -> Iterator[tuple[str, Document]]:
    """Yield each document. Its text is its title, a space and its abstract, in which the offsets count."""
    began = ""
    document = dict[str, Any]()
    for place, line in read_lines(path):
        passage = _PASSAGE.fullmatch(line.rstrip("\r\n"))
        if passage and passage[2] == "t":
            if document:
                yield began, parse(Document, document, began)
            began = place
            document = {"id": passage[1], "text": passage[3], "mentions": []}
        elif line.strip():
            id_, *columns = [passage[1]] if passage else [column.strip() for column in line.split("\t")]
            if not passage and len(columns) < 3:
                raise InputError(f"{place}: this is not a line of PubTator. {_FORM}")
            if id_ != document.get("id"):
                raise InputError(f"{place}: the title of {id_!r} is not above it. Add the line '{id_}|t|…'.")
            if passage:
                document["text"] += " " + passage[3]
            elif columns[0].isdecimal():  # Any other line is a relation between two entities.
                document["mentions"].append(_mention(columns, document["text"], place))
    if document:
        yield began, parse(Document, document, began)


def _mention(columns: list[str], text: str, place: str) -> dict[str, Any]:
    start = int(columns[0])
    end = int(columns[1]) if columns[1].isdecimal() else 0
    surface = columns[2]
    if re.sub(r"\W", "", text[start:end]) != re.sub(r"\W", "", surface):  # Some sets drop quotation marks.
        fault = f"the text has {text[start:end][:60]!r} at these offsets, not {surface[:60]!r}"
        raise InputError(f"{place}: {fault}. Correct them: they count from the title's first character.")
    mention: dict[str, Any] = {"start": start, "end": end}
    if len(columns) > 4:
        is_variant = _VARIANT.search(columns[4]) or "HGVS:" in columns[4]
        pieces = re.split(_BETWEEN_VARIANTS if is_variant else "[|+;,]", columns[4])
        listed = (id_ for id_ in map(str.strip, pieces) if not id_.startswith(_NO_IDS))
        # Older sets leave out the prefix that PubTator itself, and vocabularies such as CTD's, give MeSH ids.
        ids = [f"MESH:{id_}" if _MESH.fullmatch(id_) else id_ for id_ in listed if id_ not in ("", "-", "-1")]
        mention |= {"entity": ids[0] if ids else None} | ({"also": ids[1:]} if ids[1:] else {})
    return mention
