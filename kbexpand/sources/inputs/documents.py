"""Documents from texts, web pages, a table's column and JSON Lines."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from kbexpand.records.core import Document, parse
from kbexpand.records.errors import InputError
from kbexpand.sources.files import JSON_LINES, is_stream, kind_of, record_files
from kbexpand.sources.inputs import cells
from kbexpand.sources.inputs.columns import Columns, Layout, MissingColumns, column_key
from kbexpand.sources.inputs.items import HTML, TABLES, TEXTS, Item, read_items

log = logging.getLogger(__name__)

_KINDS = (JSON_LINES, TEXTS, TABLES)
_HEADERS = {"text": ["text"], "id": ["id"], "mentions": ["mentions"], "mention": []}


class Reject(NamedTuple):
    """An item that is no document. Those after it can still be read."""

    place: str
    error: str
    input: Any


def document_files(paths: Iterable[Path], layout: Layout | None = None) -> list[Path]:
    """The files named, and all the documents of each folder named."""
    files = []
    for path in paths:
        found = record_files([path], _KINDS)
        is_mixed = not any(all(kind_of(file) in kinds for file in found) for kinds in _KINDS)
        if path.is_dir() and is_mixed:
            found = [file for file in found if _has_documents(file, layout or Layout())] or found
        files += found
    return files


def _has_documents(path: Path, layout: Layout) -> bool:
    """A table among documents of other kinds may be something else, such as the catalogue."""
    if kind_of(path) in JSON_LINES or not (kind_of(path) in TABLES or layout.columns):
        return True
    try:
        next(read_items(path, layout, _columns(layout), has_texts=True), None)
    except MissingColumns as error:
        log.warning("This file holds no documents, and is left out. %s", error)
        return False
    return True


def _columns(layout: Layout) -> Columns:
    required = "mention" if any(name.lower() == "mention" for name, _ in layout.columns) else "text"
    return Columns(_HEADERS, [required], layout.columns)


def read_documents(files: Iterable[Path], layout: Layout) -> Iterator[Document | Reject]:
    """A text's id is its path, and that of a row without one is its number among its file's rows."""
    columns = _columns(layout)
    for path in files:
        for number, item in enumerate(read_items(path, layout, columns, has_texts=True), 1):
            try:
                yield parse(Document, _record(item, path, number, columns), item.place)
            except InputError as error:
                yield Reject(item.place, str(error), item.content)


def _record(item: Item, path: Path, number: int, columns: Columns) -> dict[str, Any]:
    values = item.read()
    if item.kind == "text":
        named = {} if is_stream(path) else {"id": str(path)}
        return named | {"text": _prose(values["text"]) if kind_of(path) in HTML else values["text"]}
    if item.kind == "json" and not columns.given:
        return values
    fields, others = columns.split({column_key(key): cell for key, cell in values.items()}, item.place)
    if item.kind == "row":
        text = fields.get("text", "")
        fields = fields | {"id": cells.text(fields.get("id", number))}
        fields["text"] = text if isinstance(text, str) else cells.text(text)
    if "mention" in columns.given:
        fields = _whole_cell(fields, others)
    elif "mentions" in fields:
        fields["mentions"] = cells.structured(fields["mentions"])
    # Another column may be headed like a field that the user has taken from elsewhere.
    return fields | {f"_{key}" if key in Document.model_fields else key: cell for key, cell in others.items()}


def _whole_cell(fields: dict[str, Any], others: dict[str, Any]) -> dict[str, Any]:
    """A row whose one cell is the mention. Its other cells follow as the context, a line each."""
    name, *rest = (cells.text(fields.get(field, "")) for field in ("mention", "text"))
    rest += [
        f"{key}: {value}" for key, cell in others.items() if cell is not None and (value := cells.text(cell))
    ]
    made = {
        "text": "\n".join(filter(None, [name, *rest])),
        "mentions": [{"start": 0, "end": len(name)}] * bool(name),
    }
    return {key: value for key, value in fields.items() if key == "id"} | made


def _prose(page: str) -> str:
    import html_text

    return html_text.extract_text(page)
