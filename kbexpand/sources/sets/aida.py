"""The AIDA-CoNLL TSV file: a token on each line, and on a mention's tokens its Wikipedia title."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from kbexpand.records.core import Document, parse
from kbexpand.records.errors import InputError
from kbexpand.sources.files import read_lines

_START = re.compile(r"-DOCSTART-\s*\(?(.*?)\)?\s*", re.IGNORECASE)
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_FORM = (
    "A mention's line has tab-separated columns: its token, B or I, the mention, and the entity or --NME--."
)


def read_aida(path: Path) -> Iterator[tuple[str, Document]]:
    """Yield each document. Its tokens are joined by spaces, and its sentences by line breaks."""
    document: dict[str, Any] | None = None
    began = ""
    gap = ""
    inside = False
    for place, line in read_lines(path):
        token, *columns = [column.strip() for column in line.strip().split("\t")]
        start = _START.fullmatch(token)
        if start:
            if document is not None:
                yield began, parse(Document, document, began)
            began = place
            document = {"id": start[1] or None, "text": "", "mentions": []}
            inside = False
        elif not token:
            gap = "\n"
            inside = False
        elif document is None:
            raise InputError(f"{place}: an AIDA-CoNLL file starts with a line '-DOCSTART- (name)'. Add it.")
        elif not columns and re.search(r"[ ,;][BI][ ,;]", token):
            raise InputError(f"{place}: the columns are not separated by tabs. {_FORM}")
        else:
            document["text"] += gap + token if document["text"] else token
            _mark(document, len(token), columns, inside, place)
            gap = " "
            inside = bool(columns)
    if document is not None:
        yield began, parse(Document, document, began)


def _mark(document: dict[str, Any], length: int, columns: list[str], inside: bool, place: str) -> None:
    if not columns:
        return
    if len(columns) < 3 or columns[0].upper() not in ("B", "I"):
        raise InputError(f"{place}: this is not a line of AIDA-CoNLL. {_FORM}")
    end = len(document["text"])
    if columns[0].upper() == "B":
        document["mentions"].append({"start": end - length, "end": end, "entity": _title(*columns[2:4])})
    elif inside:
        document["mentions"][-1]["end"] = end
    else:
        raise InputError(f"{place}: an I token continues no mention. Mark a mention's first token B.")


def _title(entity: str, url: str = "") -> str | None:
    if entity.upper() == "--NME--":
        return None
    title = unquote(url.partition("/wiki/")[2]) or _ESCAPE.sub(lambda code: chr(int(code[1], 16)), entity)
    return title.replace("_", " ")
