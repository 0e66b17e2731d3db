"""A file as its items: JSON objects, rows of a table, or one text."""

import json
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from kbexpand.records.core import load_object
from kbexpand.records.errors import InputError
from kbexpand.sources.files import (
    JSON_LINES,
    checked,
    is_stream,
    json_texts,
    kind_of,
    load_line,
    unchecked_lines,
)
from kbexpand.sources.inputs import cells
from kbexpand.sources.inputs.columns import ColumnMap, Layout, column_key, distinct_keys
from kbexpand.sources.inputs.delimited import delimited_rows
from kbexpand.sources.inputs.grids import TITLE_ROWS, Row, other_workbook, parquet_rows, plain, workbook
from kbexpand.sources.inputs.texts import READERS, prose
from kbexpand.sources.inputs.wrapped import unwrapped

log = logging.getLogger(__name__)

_WORKBOOKS = {".xlsx": workbook, ".xlsm": workbook, ".xls": other_workbook, ".ods": other_workbook}
TABLES = (".csv", ".tsv", ".tab", *_WORKBOOKS, ".parquet")
HTML = (".html", ".htm", ".xhtml")
TEXTS = (".txt", ".text", ".md", *HTML, *READERS)
_UNREAD = {
    ".doc": "a Word 97 document",
    ".odt": "an OpenDocument text",
    ".rtf": "a Rich Text document",
    ".pages": "a Pages document",
    ".epub": "an EPUB book",
    ".pptx": "a PowerPoint presentation",
    ".ppt": "a PowerPoint presentation",
    ".odp": "an OpenDocument presentation",
    ".msg": "an Outlook message",
    ".mbox": "a mailbox",
    ".mht": "a web archive",
    ".mhtml": "a web archive",
    ".numbers": "a Numbers workbook",
    ".xlsb": "a binary Excel workbook",
    ".zip": "a zip archive",
}
_JSON = re.compile(r'\s*\[?\s*\{\s*("|\}|$)')


class Header(NamedTuple):
    """A table's row of headers."""

    cells: Sequence[Any]
    keys: list[str]
    """The key of each column, up to the last that has a header. It is empty for one that has none."""


class Item(NamedTuple):
    """One JSON object, row or text of a file."""

    kind: Literal["json", "row", "text"]
    place: str
    content: str | Sequence[Any]
    """As the file has it."""
    read: Callable[[], dict[str, Any]]
    """Its values, by key. This raises the faults that concern no other item."""


def read_items(path: Path, layout: Layout, columns: ColumnMap, has_texts: bool) -> Iterator[Item]:
    """Yield a file's items. One whose name tells nothing is JSON if it begins so, or else a text or table."""
    return (entry for entry in header_and_items(path, layout, columns, has_texts) if isinstance(entry, Item))


def header_and_items(
    path: Path, layout: Layout, columns: ColumnMap, has_texts: bool
) -> Iterator[Header | Item]:
    """Yield what `read_items` does and, before the rows of a table, its header."""
    kind = kind_of(path)
    if kind in _UNREAD:
        wanted = ".txt, .html, .pdf, .docx, .eml, .csv or .xlsx" if has_texts else ".csv or .xlsx"
        raise InputError(f"{path} is {_UNREAD[kind]}, and {kind} files are not read. Save it as {wanted}.")
    if kind in READERS and not has_texts:
        raise InputError(f"{path}: {kind} files are read as texts, not as tables. Save it as .csv or .xlsx.")
    if kind in READERS:
        yield Item("text", str(path), str(path), partial(READERS[kind], path, layout.encoding))
    elif kind == ".parquet":
        yield from table_items(path, parquet_rows(path), columns, layout)
    elif kind in _WORKBOOKS:
        # Where the user gives the headers, the first row is below them.
        with _WORKBOOKS[kind](path, lambda row: bool(layout.headers) or _is_header(columns, row)) as sheets:
            rows = sheets[_sheet(path, sheets, layout, columns)]()
            given: list[Row] = [(f"{path}, --headers", layout.headers)] if layout.headers else []
            yield from table_items(path, chain(given, rows), columns, layout)
    else:
        yield from _of_text(path, layout, columns, has_texts)


def _of_text(path: Path, layout: Layout, columns: ColumnMap, has_texts: bool) -> Iterator[Header | Item]:
    kind = kind_of(path)
    first, lines = _first_filled(unchecked_lines(path, layout.encoding), 1)
    opening = first[-1] if first else ""
    is_table = layout.columns or layout.headers or layout.separator
    if kind in JSON_LINES or (kind not in TABLES + HTML and _JSON.match(opening)):
        yield from _objects(path, lines, layout, columns)
    elif not has_texts or kind in TABLES or (is_table and kind not in HTML):
        checked(opening, f"{path}, line {len(first)}", layout.encoding)
        rows = delimited_rows(path, lines, partial(_is_header, columns), columns, layout)
        yield from table_items(path, rows, columns, layout)
    elif first or not is_stream(path):  # An empty pipe holds no document.
        text = "".join(lines)
        shown = prose if kind in HTML else str
        yield Item(
            "text", str(path), text, lambda: {"text": shown(checked(text, str(path), layout.encoding))}
        )


def _first_filled(lines: Iterator[str], count: int) -> tuple[list[str], Iterator[str]]:
    """The lines up to so many that are not empty, and then all of the lines."""
    first = []
    for line in lines:
        first.append(line)
        if line.strip():
            count -= 1
        if not count:
            break
    return first, chain(first, lines)


def _objects(path: Path, lines: Iterator[str], layout: Layout, columns: ColumnMap) -> Iterator[Item]:
    keys: dict[str, None] = {}

    def read(line: str, place: str) -> dict[str, Any]:
        values = load_line(checked(line, place, layout.encoding), place)
        keys.update(dict.fromkeys(columns.keyed(values) if columns.given else ()))
        return values

    first, lines = _first_filled(lines, 2)
    if _is_one_object(path, [line.strip() for line in first if line.strip()]):
        text = checked("".join(lines), str(path), layout.encoding)
        whole = load_object(text, str(path), "Get a whole copy, or correct it.")
        records = unwrapped(path, whole, columns, layout.sheet).items()
        texts: Iterator[tuple[str, str]] = ((place, json.dumps(record)) for place, record in records)
    else:
        texts = json_texts(path, lines, layout.encoding)
    for place, text in texts:
        yield Item("json", place, text, partial(read, text, place))
    if keys and columns.mistyped(keys):
        raise columns.complaint(path, keys)


def _is_one_object(path: Path, first: Sequence[str]) -> bool:
    """Whether a file whose first two lines are these is a single JSON object, and no JSON Lines."""
    if not first or not first[0].startswith("{") or kind_of(path) in (".jsonl", ".ndjson"):
        return False
    if len(first) == 1:
        return kind_of(path) == ".json" or isinstance(cells.structured(first[0]), dict)
    return first[0].endswith(("{", "[", ","))


def _is_header(columns: ColumnMap, row: Sequence[Any]) -> bool:
    keys = list(map(column_key, row))
    return not columns.missing(keys + columns.paths_under(keys))


def _sheet(
    path: Path, sheets: dict[str, Callable[[], Iterator[Row]]], layout: Layout, columns: ColumnMap
) -> str:
    if layout.sheet is not None:
        found = [name for name in sheets if column_key(name) == column_key(layout.sheet)]
    else:
        tops = {name: islice(rows(), TITLE_ROWS) for name, rows in sheets.items()}
        found = [name for name, top in tops.items() if any(_is_header(columns, row) for _, row in top)]
        found = found or list(sheets)[:1]
    if len(found) != 1:
        fault = "several sheets have the header" if found else f"no sheet is named {layout.sheet!r}"
        raise InputError(
            f"{path}: {fault}. Give --sheet with one of {', '.join(map(repr, found or sheets))}."
        )
    return found[0]


def table_items(
    path: object, rows: Iterator[Row], columns: ColumnMap, layout: Layout
) -> Iterator[Header | Item]:
    """Yield the header among these rows, and each row below it that is not empty."""
    header = _find_header(path, rows, columns, layout)
    yield header
    keys = header.keys
    unheaded = [index for index, key in enumerate(keys) if not key]
    with_errors: set[str] = set()

    def read(row: Sequence[Any], place: str) -> dict[str, Any]:
        for extra in filter(cells.is_filled, row[len(keys) :]):
            raise InputError(
                f"{place}: {str(extra)[:40]!r} lies beyond the last header. Give its column a header, "
                "or put quotation marks around any cell that holds the separator."
            )
        for cell in row:
            checked(cell if isinstance(cell, str) else "", place, layout.encoding)
        values = {key: cell for key, cell in zip(keys, map(plain, row), strict=False) if key}
        values = {key: cell for key, cell in values.items() if cells.is_filled(cell)}
        for key in [key for key, cell in values.items() if cells.unless_error(cell) is None]:
            fault = f"{place}: {key}: holds the formula error {values.pop(key)}"
            if columns.is_required(key) and not layout.is_loose:
                raise InputError(f"{fault}. Correct the formula.")
            if key not in with_errors:
                with_errors.add(key)
                log.warning("%s. Such cells are read as empty.", fault)
        return values

    repeated = list(filter(cells.is_filled, header.cells))  # Joined files repeat the header.
    for place, row in rows:
        if list(filter(cells.is_filled, map(plain, row))) in ([], repeated):
            continue
        for index in [index for index in unheaded if index < len(row) and cells.is_filled(row[index])]:
            log.warning("%s: column %d has no header, and is not used.", path, index + 1)
            unheaded.remove(index)
        yield Item("row", place, row, partial(read, row, place))


def _find_header(path: object, rows: Iterator[Row], columns: ColumnMap, layout: Layout) -> Header:
    widest: list[str] = []
    for place, row in islice(rows, 1 if layout.headers else TITLE_ROWS):
        keys = [checked(column_key(cell), place, layout.encoding) for cell in row]
        if _is_header(columns, row):
            break
        widest = max(widest, list(filter(None, keys)), key=len)
    else:
        raise columns.complaint(path, widest)
    for key, count in Counter(keys).items():
        if count > 1 and columns.fields_of(key):
            raise InputError(f"{place}: two columns are headed {key!r}. Rename one.")
    while not keys[-1]:
        keys.pop()
    return Header(row, distinct_keys(keys))
