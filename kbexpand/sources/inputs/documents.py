"""Documents from texts, web pages, a table's column and JSON Lines."""

import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from kbexpand.records.core import Document, parse
from kbexpand.records.errors import InputError
from kbexpand.sources.files import JSON_LINES, is_stream, kind_of, record_files
from kbexpand.sources.inputs import cells
from kbexpand.sources.inputs.columns import ColumnMap, Layout, MissingColumns
from kbexpand.sources.inputs.grids import plain
from kbexpand.sources.inputs.items import TABLES, TEXTS, Header, Item, header_and_items, read_items
from kbexpand.sources.inputs.rows import row_fields

log = logging.getLogger(__name__)

_KINDS = (JSON_LINES, TEXTS, TABLES)
_HEADERS = {"text": ["text"], "id": ["id"], "mentions": ["mentions"], "mention": []}


class Reject(NamedTuple):
    """An item that is no document. Those after it can still be read."""

    place: str
    error: str
    input: Any


def document_files(paths: Iterable[Path], layout: Layout | None = None) -> list[Path]:
    """Return the files named, and all the documents of each folder named."""
    files = []
    for path in paths:
        found = record_files([path], JSON_LINES + TEXTS + TABLES)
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


def _columns(layout: Layout) -> ColumnMap:
    required = "mention" if any(name.lower() == "mention" for name, _ in layout.columns) else "text"
    return ColumnMap(_HEADERS, [required], layout.columns)


def read_documents(
    files: Iterable[Path], layout: Layout, on_table: Callable[[dict[str, str]], object] | None = None
) -> Iterator[Document | Reject]:
    """Yield each document. A text's id is its path, and that of a row without one is its number.

    As a table begins, `on_table` gets the header of each column that its documents carry, by their field.
    """
    columns = _columns(layout)
    for path in files:
        number = 0
        for item in header_and_items(path, layout, columns, has_texts=True):
            if isinstance(item, Header):
                if on_table:
                    on_table(_copied(item, columns))
                continue
            number += 1
            try:
                yield parse(Document, _record(item, path, number, columns), item.place)
            except InputError as error:
                yield Reject(item.place, str(error), plain(item.content))


def _copied(header: Header, columns: ColumnMap) -> dict[str, str]:
    found = {}
    for key, written in zip(header.keys, map(cells.text, header.cells), strict=False):
        fields = columns.fields_of(key)
        if key and not fields:
            found[_field_for(key)] = written
        elif "text" in fields and "mention" not in columns.given:
            found["text"] = written
    return found


def _field_for(key: str) -> str:
    """Another column may be headed like a field that the user has taken from elsewhere."""
    return f"_{key}" if key in Document.model_fields else key


def _record(item: Item, path: Path, number: int, columns: ColumnMap) -> dict[str, Any]:
    values = item.read()
    if item.kind == "text":
        return values if is_stream(path) else {"id": str(path)} | values
    if item.kind == "json" and not columns.given:
        return values
    fields, others = columns.split(columns.keyed(values), item.place)
    given_id = {"id": fields["id"]} if "id" in fields else {}
    if item.kind == "row":
        text = fields.get("text", "")
        fields = fields | {"id": cells.text(fields.get("id", number))}
        fields["text"] = text if isinstance(text, str) else cells.text(text)
    if "mention" in columns.given:
        name = fields.pop("mention", None)
        fields |= row_fields(name, given_id | others, fields.get("text") or "")
    elif "mentions" in fields:
        fields["mentions"] = cells.structured(fields["mentions"])
    return fields | {_field_for(key): cell for key, cell in others.items()}
