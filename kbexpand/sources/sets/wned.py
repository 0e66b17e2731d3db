"""The WNED form: an XML file of annotations, with each document's text in a folder RawText beside it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from kbexpand.records.core import Document, parse
from kbexpand.records.errors import InputError
from kbexpand.sources.files import open_bytes, read_text

_SLACK = 50
"""Published offsets are off by a few characters here and there. A mention this near its offset is found."""


def read_wned(path: Path) -> Iterator[tuple[str, Document]]:
    """Yield each document, with titles of Wikipedia as its labels."""
    with open_bytes(path) as file:
        try:
            documents = ElementTree.parse(file).findall("document")
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise InputError(f"{path}: not valid XML ({error}). Get a whole copy.") from None
    if not documents:
        raise InputError(f"{path}: no <document> is here. Give the XML file that lies beside RawText.")
    for element in documents:
        name = element.get("docName", "")
        place = f"{path}, document {name!r}"
        source = path.parent / "RawText" / name
        if Path(name).name != name or not source.is_file():
            raise InputError(f"{place}: its text is missing. Put it in {source.parent}, under that name.")
        text = read_text(source)
        mentions = [_mention(annotation, text, place) for annotation in element.findall("annotation")]
        yield place, parse(Document, {"id": name, "text": text, "mentions": mentions}, place)


def _mention(annotation: ElementTree.Element, text: str, place: str) -> dict[str, Any]:
    surface, title, offset = (annotation.findtext(f, "").strip() for f in ("mention", "wikiName", "offset"))
    if not surface or not offset.isdecimal():
        raise InputError(f"{place}: an annotation lacks its <mention> or its numeric <offset>. Add it.")
    nearby = (int(offset) + sign * distance for distance in range(_SLACK) for sign in (1, -1))
    spelt = re.compile(re.escape(surface).replace("&", "&(?:amp;)?"), re.IGNORECASE)  # As some texts are.
    match = next(filter(None, (spelt.match(text, at) for at in nearby)), None)
    if not match:
        raise InputError(f"{place}: its text has no {surface!r} near offset {offset}. Correct the offset.")
    entity = None if title in ("", "NIL") else title.replace("_", " ")
    return {"start": match.start(), "end": match.end(), "entity": entity}
